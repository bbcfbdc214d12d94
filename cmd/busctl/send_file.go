package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/busd/busd/client"
)

const (
	// sendWindow bounds the lines that wait for a result. The SDK bounds their bytes.
	sendWindow = 8192
	// stopGrace is how long the sends under way may take once a file is given up.
	stopGrace = 2 * time.Second
)

// A fileSend sends a file's lines in order, and reports on them in the same order.
type fileSend struct {
	sender *client.Sender
	out    *output // writes to buffer
	buffer *bufio.Writer
	bar    *fileProgress

	// sending ends, with the cause, when no more lines are to be sent.
	sending context.Context
	giveUp  context.CancelCauseFunc
	sends   chan lineSend
	readErr error // set before sends is closed

	sent, duplicates, failed, doubtful, lastLine int
}

// A lineSend is a line's send under way, or else its result.
type lineSend struct {
	number  int
	pending *client.Pending
	result  client.SendResult
}

func sendFile(ctx context.Context, sender *client.Sender, path string, out *output) error {
	file, err := openInput(path)
	if err != nil {
		return err
	}
	defer file.Close()
	f := &fileSend{sender: sender, buffer: bufio.NewWriter(out.stdout), bar: newFileProgress(out, "Sending messages", file), sends: make(chan lineSend, sendWindow)}
	f.out = &output{f.buffer, out.stderr, out.json}
	f.sending, f.giveUp = context.WithCancelCause(ctx)
	defer f.giveUp(nil)
	interrupted, stop := interruptible(ctx)
	defer stop()
	context.AfterFunc(interrupted, func() { f.giveUp(errInterrupted) })

	go f.send(f.bar)
	f.collect(ctx)
	return f.finish()
}

// send may be left blocked on a quiet pipe, so giving up does not wait for it.
func (f *fileSend) send(input io.Reader) {
	var starting sync.Mutex
	var ended sync.Once
	end := func(err error) {
		starting.Lock()
		defer starting.Unlock()
		ended.Do(func() {
			f.readErr = err
			close(f.sends)
		})
	}
	context.AfterFunc(f.sending, func() { end(nil) })
	start := func(line inputLine) bool {
		starting.Lock()
		defer starting.Unlock()
		if f.sending.Err() != nil {
			return false
		}
		s := lineSend{number: line.number, result: client.SendResult{ID: line.message.ID, Err: line.fault}}
		if line.fault == nil {
			s.pending = f.sender.SendAsync(f.sending, line.message)
		}
		f.sends <- s
		return true
	}
	for line, err := range readMessages(input, maxLineBytes) {
		if err != nil || !start(line) {
			end(err)
			return
		}
	}
	end(nil)
}

// collect reports each result, and flushes the output whenever it has to wait.
func (f *fileSend) collect(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(f.sending, func() { time.AfterFunc(stopGrace, cancel) })
	for s := range f.sends {
		if s.pending != nil {
			select {
			case <-s.pending.Done():
			default:
				f.flush()
			}
			s.result, _ = s.pending.Wait(ctx) // the result holds the error
		}
		if f.report(s); len(f.sends) == 0 {
			f.flush()
		}
	}
}

func (f *fileSend) flush() {
	if err := f.buffer.Flush(); err != nil {
		f.giveUp(err)
	}
}

func (f *fileSend) report(s lineSend) {
	f.lastLine = s.number
	var err error
	switch {
	case s.result.Err != nil:
		f.failed++
		err = f.out.result(f.refuse(s), "")
	case s.result.Duplicate:
		f.duplicates++
		fallthrough
	default:
		f.sent++
		f.bar.showRead()
		err = f.out.result(viewSent(s.result), "")
	}
	if err != nil {
		f.giveUp(err)
	}
}

// refuse tells of a failed line, and gives up if every other line would fail alike.
func (f *fileSend) refuse(s lineSend) refusalView {
	view, err := viewRefusal(s.result, s.number), s.result.Err
	if view.OutcomeUnknown {
		f.doubtful++
	}
	switch {
	case errors.Is(err, client.ErrUnavailable) || errors.Is(err, client.ErrNotFound):
		f.giveUp(fmt.Errorf("from line %d: %w", s.number, err)) // the first cause is kept
	case errors.Is(err, client.ErrCanceled): // by giving up, which the summary explains
	default:
		f.bar.clear()
		f.out.notef("%s", view.Error)
	}
	return view
}

func summarizeSent(sent, duplicates int) string {
	if duplicates > 0 {
		return linef("Sent %s; %s among them not stored again.", plural(sent, "message"), plural(duplicates, "duplicate"))
	}
	return linef("Sent %s.", plural(sent, "message"))
}

func (f *fileSend) finish() error {
	f.bar.clear()
	if !f.out.json {
		_ = f.out.write([]byte(summarizeSent(f.sent, f.duplicates))) // the flush reports it
	}
	flushErr := f.buffer.Flush()
	if f.doubtful > 0 {
		f.out.notef("%s that failed may have been stored", plural(f.doubtful, "message"))
	}
	if err := cmp.Or(context.Cause(f.sending), f.readErr); err != nil {
		return fmt.Errorf("stopped with %d sent, %d failed, and nothing sent after line %d: %w", f.sent, f.failed, f.lastLine, err)
	}
	if f.failed > 0 {
		return fmt.Errorf("%d of %s failed", f.failed, plural(f.sent+f.failed, "message"))
	}
	return flushErr
}
