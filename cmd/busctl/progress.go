package main

import (
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
)

const (
	// A send is long, and gets a bar, after progressDelay.
	progressDelay    = 500 * time.Millisecond
	progressInterval = 100 * time.Millisecond
)

// A progress reads a file, and shows on a terminal how far its sending has come.
type progress struct {
	file  *os.File
	read  atomic.Int64
	bar   *progressbar.ProgressBar // nil where a bar would be in the way
	next  time.Time
	shown bool
}

func newProgress(file *os.File, out *output) *progress {
	p := &progress{file: file, next: time.Now().Add(progressDelay)}
	if !isTerminal(os.Stderr) || isTerminal(file) || out.json && isTerminal(os.Stdout) {
		return p
	}
	total := int64(-1) // a pipe gets a spinner
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		total = info.Size()
	}
	p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(out.stderr), progressbar.OptionShowBytes(true),
		progressbar.OptionUseIECUnits(true), progressbar.OptionSetWidth(20), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish())
	return p
}

func (p *progress) Read(into []byte) (int, error) {
	n, err := p.file.Read(into)
	p.read.Add(int64(n))
	return n, err
}

func (p *progress) show(sent int) {
	if p.bar == nil || time.Now().Before(p.next) {
		return
	}
	p.next, p.shown = time.Now().Add(progressInterval), true
	p.bar.Describe(plural(sent, "message"))
	_ = p.bar.Set64(p.read.Load()) // a send does not fail for its bar
}

// clear makes way for a line of text. The next call to show draws the bar again.
func (p *progress) clear() {
	if p.shown {
		p.shown = false
		_ = p.bar.Clear()
	}
}
