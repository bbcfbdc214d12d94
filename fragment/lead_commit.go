package fragment

import (
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// An entry takes no more once it has maxEntryBytes, or it would hold up
// raft's heartbeats and everything behind it.
const maxEntryBytes = 2 << 20

// A request is a command waiting for the log.
type request struct {
	cmd *pb.Command
	// blobs are those not yet proposed, each in pieces; bytes is the size of them all.
	blobs [][][]byte
	bytes int
	// copies is the most that applying it writes besides, for dead letters.
	copies int
	// ends are the locks that end when the command is applied, and writes the
	// sessions that are not free until then.
	ends   []ending
	writes []sessionWrite
	// seized is set if no receiver has had the messages whose locks it ends.
	seized bool
	// members are the transactions that it joins, if any.
	members []*request
	// done, if set, is called once, and must not block.
	done func(*Result)
}

func (r *request) finish(result *Result) {
	if r.done != nil {
		r.done(result)
	}
}

func fail(requests []*request, err *api.Error) {
	for _, r := range requests {
		r.finish(&Result{err: err})
	}
}

// commitLoop proposes one entry at a time, of whatever arrived during the last.
// So it batches under load, and never waits for a batch.
func (l *Leader) commitLoop() {
	for inHand := l.queue.refill(nil, 0); len(inHand) > 0; {
		e := &entry{}
		taken, bytes := 0, 0
		for _, r := range inHand {
			if e.size()+e.copies >= maxEntryBytes {
				break
			}
			if err := l.admit(r, e.size()); err != nil {
				l.refuse(r, err)
			} else if !e.add(r) {
				break
			}
			taken++
			bytes += r.bytes
		}
		// What comes apart stays in hand: the queue may have closed, or have their retries in it.
		apart := l.propose(e)
		for _, r := range apart {
			bytes -= r.bytes
		}
		clear(inHand[:taken])
		inHand = l.queue.refill(slices.Insert(inHand[taken:], 0, apart...), bytes)
	}
}

// admit refuses a request that is sure to fail or must not be stored. A sender's
// append is refused through the log instead, so that its chain stays whole.
func (l *Leader) admit(r *request, ahead int) *api.Error {
	if l.store.Err() != nil {
		return errStopped
	}
	cmd := r.cmd.GetAppend()
	// A transaction that settles may free as much as it takes, and so helps to drain a full disk.
	if r.bytes == 0 || cmd.GetStaged() > 0 || len(r.ends) > 0 {
		return nil
	}
	err := l.checkRoom(ID{r.cmd.Entity, r.cmd.Fragment}, ahead+r.bytes)
	if err != nil && cmd.GetOrigin() != nil {
		r.blobs = nil
		r.cmd.Kind = &pb.Command_Append{Append: &pb.Append{Sizes: cmd.Sizes, Origin: cmd.Origin, Generation: cmd.Generation, Refusal: err}}
		return nil
	}
	return err
}

func (l *Leader) refuse(r *request, err *api.Error) {
	if f := l.lookup(ID{r.cmd.Entity, r.cmd.Fragment}); f != nil && len(r.writes) > 0 {
		f.mu.Lock()
		l.conclude(r, true)
		f.mu.Unlock()
	}
	r.finish(&Result{err: err})
}

// An entry is a log entry in the making.
type entry struct {
	store.Proposal
	requests     []*request
	commandBytes int
	copies       int
}

func (e *entry) size() int { return e.BlobBytes() + e.commandBytes }

// add reports whether all of r fitted. If not, it has staged what did.
func (e *entry) add(r *request) bool {
	n := 0
	for ; n < len(r.blobs) && (e.size() < maxEntryBytes || r.cmd.GetAppend() == nil); n++ {
		e.AddBlob(r.blobs[n]...)
	}
	whole := n == len(r.blobs)
	if !whole {
		pending := r.cmd.GetAppend()
		stage := command(ID{r.cmd.Entity, r.cmd.Fragment})
		stage.Kind = &pb.Command_Stage{Stage: &pb.Stage{Staged: pending.Staged}}
		pending.Staged += uint32(n)
		r.blobs = r.blobs[n:]
		r = &request{cmd: stage}
	}
	r.cmd.Blobs = uint32(n)
	e.requests = append(e.requests, r)
	e.commandBytes += r.cmd.SizeVT()
	e.copies += r.copies
	return whole
}

// propose returns the joined transactions that must be proposed again, each by itself.
func (l *Leader) propose(e *entry) (apart []*request) {
	if len(e.requests) == 0 {
		return nil
	}
	began := time.Now()
	commands := &pb.Entry{Behaviour: behaviour, Commands: make([]*pb.Command, len(e.requests))}
	for i, r := range e.requests {
		commands.Commands[i] = r.cmd
	}
	e.Command, _ = commands.MarshalVT() // generated code that cannot fail
	results, err := l.store.Propose(&e.Proposal)
	if err != nil {
		fail(e.requests, api.ErrStoreUnavailable.Withf("its store failed: %v", err).Unsure())
		return nil
	}
	l.hooks.Committed(e.size(), time.Since(began))
	for i, r := range e.requests {
		if results[i].journal != nil {
			l.noteChanges(ID{r.cmd.Entity, r.cmd.Fragment}, results[i].journal)
		}
		if results[i].apart {
			apart = append(apart, r.members...)
			continue
		}
		l.absorb(r, &results[i])
		l.redriving.notice(r)
		r.finish(&results[i])
	}
	return apart
}
