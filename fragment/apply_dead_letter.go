package fragment

import (
	"math/bits"

	"github.com/busd/busd/meter"
)

// dying are neighbours in a run that are dead-lettered for one reason, and so stay one run.
type dying struct {
	mask                uint64
	reason, description string
}

// deadLetter moves a message out under its own number, by the time that its run is saved.
func (a *applier) deadLetter(r *openRun, m message, reason, description string) {
	if d := r.dying; bits.Len64(d.mask) != m.position || d.reason != reason || d.description != description {
		a.bury(r)
	}
	r.dying = dying{r.dying.mask | m.bit(), reason, description}
	r.Live &^= m.bit()
}

// bury stores a run's dying messages. They take a copy of their bytes, unless those
// are most of the blob, so as not to pin their neighbours' for as long as they lie there.
func (a *applier) bury(r *openRun) {
	d := r.dying
	if r.dying = (dying{}); d.mask == 0 {
		return
	}
	list := r.list.sibling(DeadLetters)
	if r.list.Kind == Outbox {
		list.Kind = TransferDeadLetters
	}
	a.noteIn(r.list, meter.DeadLettered, count(d.mask))
	s := spreader{applier: a, source: r.Run}
	for m := range each(r.Run, d.mask) {
		to := s.place(m, list, m.counter())
		extend(&to.run.Deliveries, to.position, m.deliveries())
	}
	dead := s.last(list).Run
	dead.History, dead.DeadLettered, dead.Target = withReason(r.History, d.reason, d.description), a.Time, r.list.Target
	if 2*total(dead.Sizes) >= int(r.Blobs[0].Size) {
		s.finish()
		return
	}
	dead.Blobs, dead.Offset = blobRecords(a.NewBlob(a.read(r.Run, d.mask, nil))), 0
	a.insert(list, dead)
}
