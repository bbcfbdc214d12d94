package main

import (
	"cmp"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
)

const (
	// Work is long, and gets a bar, after progressDelay.
	progressDelay    = 500 * time.Millisecond
	progressInterval = 100 * time.Millisecond
)

// A progress shows on a terminal how far long work has come, and elsewhere does nothing:
//
//	bar := newProgress(out, "Moving", inItems)
//	defer bar.clear()
//	bar.show(done, total) // as often as is handy
type progress struct {
	// options is nil where a bar would be in the way.
	options []progressbar.Option
	bar     *progressbar.ProgressBar
	total   int64
	next    time.Time
	shown   bool
}

type progressUnit bool

const inItems, inBytes progressUnit = false, true

func newProgress(out *output, label string, unit progressUnit) *progress {
	p := &progress{next: time.Now().Add(progressDelay)}
	if isTerminal(os.Stderr) && (!out.json || !isTerminal(os.Stdout)) {
		p.options = []progressbar.Option{
			progressbar.OptionSetWriter(out.stderr), progressbar.OptionSetDescription(printable(label)),
			progressbar.OptionShowBytes(unit == inBytes), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(20), progressbar.OptionSetSpinnerChangeInterval(0),
		}
	}
	return p
}

// show draws the bar, unless it has just been drawn. A total of 0 is unknown, and gets a spinner.
func (p *progress) show(done, total int64) {
	if p.options == nil || time.Now().Before(p.next) {
		return
	}
	if p.bar == nil || total != p.total {
		p.clear()
		p.bar, p.total = progressbar.NewOptions64(cmp.Or(total, -1), p.options...), total
	}
	if total > 0 {
		done = min(done, total-1) // a bar that is full can be neither drawn again nor cleared
	}
	p.next, p.shown = time.Now().Add(progressInterval), true
	_ = p.bar.Set64(done) // work does not fail for its bar
}

// clear makes way for a line of text. The next call to show draws the bar again.
func (p *progress) clear() {
	if p.shown {
		p.shown = false
		_ = p.bar.Clear()
	}
}

// A fileProgress reads a file, and shows how much of it has been read.
type fileProgress struct {
	*progress
	file io.Reader
	size int64
	read atomic.Int64
}

func newFileProgress(out *output, label string, file *os.File) *fileProgress {
	p := &fileProgress{progress: newProgress(out, label, inBytes), file: file}
	if isTerminal(file) {
		p.options = nil
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		p.size = info.Size()
	}
	return p
}

func (p *fileProgress) Read(into []byte) (int, error) {
	n, err := p.file.Read(into)
	p.read.Add(int64(n))
	return n, err
}

func (p *fileProgress) showRead() { p.show(p.read.Load(), p.size) }
