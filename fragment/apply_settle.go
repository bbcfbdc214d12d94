package fragment

import (
	"fmt"
	"math"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/meter"
)

// settle acts on messages that the leader holds locked.
func (a *applier) settle(cmd *pb.Settle) {
	list := listOf(cmd.List)
	var r *openRun
	for i, change := range cmd.Changes {
		if r == nil {
			run := &pb.Run{}
			if !a.Get(a.id.runKey(list, change.Run), run) {
				a.Failf("fragment %v has lost run %d, whose messages were locked", a.id, change.Run)
			}
			r = a.open(list, run)
		}
		if change.Mask&^r.Live != 0 {
			a.Failf("fragment %v has lost locked messages of run %d", a.id, change.Run)
		}
		if cmd.Forward != nil {
			a.forward(r, change.Mask, listOf(cmd.Forward))
			a.noteIn(list, meter.Completed, count(change.Mask))
		} else {
			a.change(r, change.Mask, change.How)
		}
		if i+1 == len(cmd.Changes) || cmd.Changes[i+1].Run != change.Run {
			a.save(r)
			r = nil
		}
	}
}

func (a *applier) change(r *openRun, mask uint64, how *api.Settlement) {
	if how.GetAction() == api.Action_ACTION_COMPLETE {
		r.Live &^= mask
		a.noteIn(r.list, meter.Completed, count(mask))
		return
	}
	if how.Action == api.Action_ACTION_RELEASE { // within a transaction
		r.returned |= mask
		return
	}
	if r.list.Kind == Outbox && how.Action == api.Action_ACTION_DEAD_LETTER {
		a.noteRefusal(r, mask)
	}
	for m := range each(r.Run, mask) {
		m.setProperties(how.Properties)
		switch how.Action {
		case api.Action_ACTION_ABANDON:
			a.abandon(r, m, how)
		case api.Action_ACTION_DEFER:
			r.Deferred |= m.bit()
		case api.Action_ACTION_DEAD_LETTER:
			if r.list.Kind == Main {
				m.countDelivery()
			}
			a.deadLetter(r, m, how.DeadLetterReason, how.DeadLetterDescription)
		}
	}
}

func (m message) countDelivery() {
	setCell(&m.run.Deliveries, len(m.run.Sizes), m.position, m.deliveries()+1)
}

func (a *applier) abandon(r *openRun, m message, how *api.Settlement) {
	r.returned |= m.bit()
	if r.list.Kind != Main {
		return
	}
	m.countDelivery()
	a.noteIn(r.list, meter.Abandoned, 1)
	settings := a.settings(r.list.Consumer)
	if m.deliveries() >= settings.GetMaxDeliveries() {
		a.deadLetter(r, m, reasonMaxDeliveries, fmt.Sprintf("not completed in %d deliveries", m.deliveries()))
		return
	}
	delay := how.Delay.AsDuration()
	if how.Delay == nil {
		delay = backoff(settings, m.deliveries(), a.noise(m.counter()))
	}
	if delay > 0 && !m.in(r.Deferred) {
		r.Retrying |= m.bit()
		setCell(&r.Due, len(r.Sizes), m.position, a.Time+delay.Microseconds())
	}
}

// backoff is the wait after a message's n-th failed delivery. It is worked out in
// steps that every processor rounds alike.
func backoff(settings *api.Settings, n uint32, noise uint64) time.Duration {
	first := settings.GetRetryDelay().AsDuration()
	if first == 0 {
		return 0
	}
	limit := float64(max(settings.GetRetryMaxDelay().AsDuration(), first))
	delay, factor := float64(first), settings.GetRetryFactor()
	for n--; n > 0 && delay < limit; n, factor = n/2, factor*factor {
		if n%2 == 1 {
			delay *= factor
		}
	}
	delay = min(delay, limit)
	jitter := float64(delay * settings.GetRetryJitter() * (float64(noise>>32) / math.MaxUint32))
	return time.Duration(delay + jitter)
}

// cancel removes scheduled messages.
func (a *applier) cancel(cmd *pb.Cancel) {
	list := List{Kind: Scheduled}
	a.result.outcomes = make([]Outcome, len(cmd.Counters))
	for i, counter := range cmd.Counters {
		m, found := findMessage(a.Reader, a.id, list, counter)
		if !found {
			a.result.outcomes[i].Err = api.ErrMessageNotFound.Withf(
				"no message %d is scheduled; it may have become active, or been canceled", api.Sequence(a.id.Index, counter))
			continue
		}
		r := a.open(list, m.run)
		r.Live &^= m.bit()
		a.save(r)
	}
}
