package store

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"
)

// A fence cuts a store off at its first fault. Its context ends with the cause.
type fence struct {
	ctx  context.Context
	trip context.CancelCauseFunc
}

func newFence() *fence {
	f := &fence{}
	f.ctx, f.trip = context.WithCancelCause(context.Background())
	return f
}

func (f *fence) err() error { return context.Cause(f.ctx) }

// guard runs fn, which may never return if it touches the disk, and waits for
// it or for the fence. After an error, fn may still be running.
func (f *fence) guard(fn func()) error {
	if err := f.err(); err != nil {
		return err
	}
	done := make(chan struct{})
	go func() {
		defer f.contain()
		growStack()
		fn()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-f.ctx.Done():
		return f.err()
	}
}

// growStack makes room for a read from Pebble, in one step and while there is little to move.
//
//go:noinline
func growStack() {
	var room [10 << 10]byte
	runtime.KeepAlive(&room)
}

// contain, when deferred, makes a panic cost the store and not the process.
func (f *fence) contain() {
	if p := recover(); p != nil {
		f.trip(fmt.Errorf("panic: %v\n%s", p, debug.Stack()))
	}
}

// check ends the calling goroutine at an error. It is for our own code and
// raft's, which unwind safely.
func (f *fence) check(err error) {
	if err != nil {
		f.trip(err)
		runtime.Goexit()
	}
}

// strand holds one of Pebble's goroutines for good. Unwinding it would release
// locks on half-done work, and returning would report a success or cause a panic.
func (f *fence) strand(err error) {
	f.trip(err)
	for {
		time.Sleep(time.Hour) // unlike select{}, never reported as a deadlock
	}
}
