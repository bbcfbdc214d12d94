package fragment

import "github.com/busd/busd/meter"

// A flow is what a command did to one consumer's messages. It is reported, and never stored.
type flow struct {
	consumer uint64
	counts   meter.Counts
}

func (a *applier) note(consumer uint64, event meter.Event, n uint64) {
	r := a.result
	if len(r.flows) == 0 || r.flows[len(r.flows)-1].consumer != consumer {
		r.flows = append(r.flows, flow{consumer: consumer})
	}
	r.flows[len(r.flows)-1].counts[event] += n
}

// noteIn leaves out what happens to dead letters and in outboxes.
func (a *applier) noteIn(list List, event meter.Event, n uint64) {
	if list.Kind == Main {
		a.note(list.Consumer, event, n)
	}
}

// finish counts subscriptions' copies by the run, which is cheaper than as they are made.
func (e *enqueuer) finish() {
	for _, v := range e.cuttings {
		if v.list.Consumer != 0 {
			e.note(v.list.Consumer, meter.Sent, count(v.Live))
		}
		if v.list.Kind == DeadLetters {
			e.note(v.list.Consumer, meter.DeadLettered, count(v.Live))
		}
	}
	e.spreader.finish()
}
