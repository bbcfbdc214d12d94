package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/busd/busd/client"
)

const (
	// The backlog is bounded, so that a run ends soon after its sending does.
	maxBacklog      = 1 << 15
	maxBacklogBytes = 64 << 20
	flowReceivers   = 8
	flowBatch       = 512
	// Messages count as lost when none has come for lossTimeout.
	lossTimeout = 30 * time.Second
	// Bodies are cut from noise at this many offsets, a prime.
	noiseOffsets = 4_194_301
)

// A flow sends numbered messages while it receives, checks and completes them.
type flow struct {
	client  *client.Client
	queue   string
	size    int
	noise   []byte
	backlog int64
	room    *semaphore.Weighted

	mu sync.Mutex
	// awaited has the numbers that have been sent and not received.
	awaited     map[int]struct{}
	lastArrival time.Time
}

func newFlow(c *client.Client, queue string, size int) *flow {
	f := &flow{client: c, queue: queue, size: size, noise: make([]byte, noiseOffsets+size), awaited: map[int]struct{}{}}
	rand.Read(f.noise)
	f.backlog = int64(max(2, min(maxBacklog, maxBacklogBytes/max(size, 1))))
	f.room = semaphore.NewWeighted(f.backlog)
	return f
}

// body gives neighbouring messages different bytes, so that compression gains nothing.
func (f *flow) body(number int) []byte {
	return f.noise[int64(number)*int64(f.size+1)%noiseOffsets:][:f.size]
}

func (f *flow) run(ctx context.Context, duration time.Duration) (completed int, took time.Duration, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	receiving, stopReceiving := context.WithCancel(ctx)
	defer stopReceiving()
	receiver := f.client.Receiver(f.queue)
	for range flowReceivers {
		group.Go(func() error {
			if err := f.receive(receiving, receiver); receiving.Err() == nil {
				return err
			}
			return nil
		})
	}
	sends := make(chan *client.Pending, f.backlog)
	group.Go(func() error {
		for pending := range sends {
			if _, err := pending.Wait(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() (err error) {
		defer stopReceiving()
		start := time.Now()
		if completed, err = f.send(ctx, start.Add(duration), sends); err == nil {
			err = f.room.Acquire(ctx, f.backlog) // all are completed
		}
		took = time.Since(start)
		return err
	})
	err := group.Wait()
	_ = receiver.Close(ctx) // its queue is about to go
	return completed, took, err
}

func (f *flow) send(ctx context.Context, until time.Time, sends chan<- *client.Pending) (sent int, _ error) {
	defer close(sends)
	sender := f.client.Sender(f.queue)
	for ; sent == 0 || time.Now().Before(until); sent++ {
		if err := f.room.Acquire(ctx, 1); err != nil {
			return sent, err
		}
		f.mu.Lock()
		f.awaited[sent] = struct{}{}
		f.mu.Unlock()
		select {
		case sends <- sender.SendAsync(ctx, &client.Message{ID: strconv.Itoa(sent), Body: f.body(sent)}):
		case <-ctx.Done():
		}
	}
	return sent, nil
}

func (f *flow) receive(ctx context.Context, receiver *client.Receiver) error {
	for {
		waiting, cancel := context.WithTimeout(ctx, lossTimeout)
		messages, err := receiver.Receive(waiting, flowBatch)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			err = f.checkLoss()
		}
		if err != nil {
			return err
		}
		if err := f.check(messages); err != nil {
			return err
		}
		if err := receiver.Settle(ctx, client.Complete, messages...); err != nil {
			return err
		}
		f.room.Release(int64(len(messages)))
	}
}

func (f *flow) check(messages []*client.Received) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastArrival = time.Now()
	for _, m := range messages {
		number, err := strconv.Atoi(m.ID)
		if _, awaited := f.awaited[number]; err != nil || !awaited {
			return fmt.Errorf("message %q came twice, or was never sent", m.ID)
		}
		if !bytes.Equal(m.Body, f.body(number)) {
			return fmt.Errorf("message %q came with another body than was sent", m.ID)
		}
		delete(f.awaited, number)
	}
	return nil
}

func (f *flow) checkLoss() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.awaited) > 0 && time.Since(f.lastArrival) >= lossTimeout {
		return fmt.Errorf("%s did not arrive within %s", plural(len(f.awaited), "message"), lossTimeout)
	}
	return nil
}
