package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/busd/busd/client"
)

func launchBusd(s *server) error {
	admin := loopback(s.ports.admin)
	s.readyURL = "http://" + admin + "/readyz"
	return s.spawn(nil, "bin/busd", "--listen", loopback(s.ports.client), "--http", admin)
}

// busdQueue uses the public SDK with its defaults.
type busdQueue struct {
	target
	pub, sub *client.Client // a connection each
	sender   *client.Sender
}

func busdOpener(settings ...client.Setting) opener {
	return func(ctx context.Context, t target) (queue, error) {
		pub, err := client.New(t.address)
		if err != nil {
			return nil, err
		}
		sub, err := client.New(t.address)
		if err != nil {
			pub.Close()
			return nil, err
		}
		q := &busdQueue{t, pub, sub, pub.Sender(t.name)}
		if _, err := pub.Queues().Create(ctx, t.name, settings...); err != nil && !errors.Is(err, client.ErrAlreadyExists) {
			q.Close()
			return nil, err
		}
		return q, nil
	}
}

func (q *busdQueue) Send(ctx context.Context, body []byte) error {
	_, err := q.sender.Send(ctx, &client.Message{Body: body})
	return err
}

func (q *busdQueue) Pump(ctx context.Context, next source) error {
	return pumpWindow(q.window, next,
		func(body []byte) (*client.Pending, error) {
			return q.sender.SendAsync(ctx, &client.Message{Body: body}), nil
		},
		func(p *client.Pending) error {
			_, err := p.Wait(ctx)
			return err
		})
}

// Receive fails on any error that Process would carry on after, such as a refused complete.
func (q *busdQueue) Receive(ctx context.Context, got func([]byte)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	first := make(chan error, 1)
	err := q.sub.Process(ctx, q.name,
		func(_ context.Context, m *client.Received) error {
			got(m.Body)
			return nil
		},
		client.OnError(func(_ *client.Received, err error) {
			select {
			case first <- err:
				stop()
			default:
			}
		}))
	if len(first) > 0 {
		return <-first
	}
	return err
}

func (q *busdQueue) Depth(ctx context.Context) (int, error) {
	info, err := q.pub.Queues().Get(ctx, q.name)
	if err != nil {
		return 0, err
	}
	for _, f := range info.GetFragments() {
		if !f.GetAvailable() {
			return 0, fmt.Errorf("fragment %d is down, and left out of the counts", f.GetId())
		}
	}
	n := info.GetCounts()
	return int(n.GetActive() + n.GetLocked() + n.GetScheduled() + n.GetDeferred() + n.GetDeadLetter()), nil
}

func (q *busdQueue) Close() {
	q.pub.Close()
	q.sub.Close()
}
