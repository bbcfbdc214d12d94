package client

import (
	"context"
	"errors"
	"io"

	"github.com/busd/busd/api"
)

// run keeps a stream open while the receiver is in use.
func (r *Receiver) run() {
	defer r.stop()
	var o outage
	for loss := false; r.awaitDemand(&o); {
		reached, err := r.converse(r.choiceAfter(loss))
		r.mu.Lock()
		if reached { // only a delivery shows that the fragment has heard of the last loss
			o, loss = outage{}, err != nil || loss && !r.delivered
		}
		// What is still buffered goes back before any new stream, so that order holds.
		buffered := r.buffer
		r.prefetcher = prefetcher{demand: r.demand, settling: r.settling}
		r.mu.Unlock()
		if r.closing.Err() != nil {
			return // stop releases it
		}
		_ = r.release(r.closing, buffered) // or the locks expire

		if err == nil {
			continue
		}
		if !errors.Is(err, ErrUnavailable) || o.lasted(r.client.retryFor) {
			r.fail(withOutcome(err, false))
			o = outage{}
		}
		o.pause(r.closing, r.client, err)
	}
}

func (r *Receiver) awaitDemand(o *outage) bool {
	for r.closing.Err() == nil {
		r.mu.Lock()
		demand := r.demand
		r.mu.Unlock()
		if demand > 0 {
			return true
		}
		*o = outage{} // the next caller gets the whole retry time
		select {
		case <-r.changed:
		case <-r.closing.Done():
		}
	}
	return false
}

func (r *Receiver) fail(err *Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure.err = err
	close(r.failure.happened)
	r.failure = &failure{happened: make(chan struct{})}
}

// converse uses one stream until it breaks, or the receiver closes, goes stale or should move.
// Then it reads on to the stream's end, so that no delivery is left in transit.
func (r *Receiver) converse(from *api.FragmentChoice) (reached bool, _ *Error) {
	ctx, cancel := context.WithCancel(r.client.open)
	defer cancel()
	stopWatching := context.AfterFunc(r.closing, cancel) // only while connecting
	ctx, way := r.client.router.setCourse(ctx, r.destination())
	stream, err := r.client.messaging.ReceiveStream(ctx)
	if stopWatching(); err != nil {
		return false, r.client.explain(err, false)
	}

	ended := make(chan error, 1)
	go func() { ended <- r.read(stream) }()
	credit := &api.Credit{Entity: r.entity, Subqueue: r.subqueue, Bytes: maxPrefetchBytes, From: from}
	for closing := r.closing.Done(); ; credit = new(api.Credit) {
		if !way.to.known {
			way.to = r.destination()
		}
		rerouted := r.client.router.view.Load().replaced
		ending := closing != nil && (way.outdated() || !r.fill(credit))
		if credit.Messages > 0 || credit.Bytes > 0 { // the first goes even so, or the broker would refuse the stream
			_ = stream.Send(credit) // the reader gets any error
		}
		if ending {
			closing = nil
			_ = stream.CloseSend() // likewise
		}
		select {
		case <-r.changed:
		case <-rerouted:
		case <-closing:
		case err := <-ended:
			if errors.Is(err, io.EOF) {
				return true, nil
			}
			return true, r.client.explain(err, true)
		}
	}
}

// destination spreads receivers over the leaders of their entity's fragments.
func (s *source) destination() destination { return s.client.router.toward(s.entity, s.home) }

// fill adds the credit that is due, or reports that the stream should end.
func (r *Receiver) fill(credit *api.Credit) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stale || r.closing.Err() != nil {
		return false
	}
	if r.wantsCredit() {
		short := r.shortfall()
		credit.Messages, credit.Bytes = uint32(short), credit.Bytes+uint64(r.takenBytes)
		r.credit, r.takenBytes = r.credit+short, 0
	}
	return true
}

func (r *Receiver) read(stream api.Messaging_ReceiveStreamClient) error {
	for response := new(api.ReceiveResponse); ; response.ResetVT() {
		frame := api.Borrowed{Into: response}
		if err := stream.RecvMsg(&frame); err != nil {
			return err
		}
		messages, failure := r.decode(response)
		if frame.Return(); failure != nil {
			return failure
		}
		r.put(messages)
	}
}
