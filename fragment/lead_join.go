package fragment

import (
	"cmp"
	"slices"

	pb "github.com/busd/busd/fragment/fragmentpb"
)

// Most transactions complete a message and send one. Those that arrive together are
// joined in one command, so that their messages share a run as a batch's do.

// A plainTransaction is a first attempt that only completes and sends, and is small.
type plainTransaction struct {
	*request
	// Either may be nil.
	settle *pb.Settle
	send   *pb.Append
}

func asPlain(r *request) (_ plainTransaction, ok bool) {
	t, transact := plainTransaction{request: r}, r.cmd.GetTransact()
	steps := transact.Steps
	if len(steps) > 0 && steps[0].GetSettle() != nil {
		t.settle, steps = steps[0].GetSettle(), steps[1:]
	}
	if len(steps) > 0 && steps[0].GetAppend() != nil {
		t.send, steps = steps[0].GetAppend(), steps[1:]
	}
	return t, len(steps) == 0 && transact.FirstAttempt && transact.Refusal == nil && t.send.GetOutbox() == nil &&
		!slices.ContainsFunc(t.settle.GetChanges(), func(c *pb.Change) bool { return c.How != nil })
}

// A joint is transactions of one fragment whose sends fit in one run.
type joint struct {
	members                  []plainTransaction
	messages, bytes, changes int
	// place is that of its first member among the requests.
	place int
}

// add reports whether a transaction is like the others, and fits.
func (j *joint) add(t plainTransaction) bool {
	j.messages, j.bytes, j.changes = j.messages+len(t.send.GetSizes()), j.bytes+t.bytes, j.changes+len(t.settle.GetChanges())
	if j.messages > maxRunMessages || j.bytes > maxRunBytes || j.changes > maxChanges {
		return false
	}
	if len(j.members) > 0 && j.members[0].list() != t.list() {
		return false
	}
	j.members = append(j.members, t)
	return true
}

// list is the one that the transaction settles in, or nil.
func (t plainTransaction) list() *list {
	if t.settle == nil {
		return nil
	}
	return t.ends[0].list
}

// joinTransactions joins those that it can, and keeps each fragment's in order.
func joinTransactions(requests []*request) (joined []*request) {
	var joints []*joint
	open := map[ID]*joint{}
	for _, r := range requests {
		id := ID{r.cmd.Entity, r.cmd.Fragment}
		t, plain := asPlain(r)
		if plain && open[id] != nil && open[id].add(t) {
			continue
		}
		delete(open, id)
		if j := (&joint{place: len(joined)}); plain && j.add(t) {
			open[id], joints = j, append(joints, j)
		}
		joined = append(joined, r)
	}
	for _, j := range joints {
		if len(j.members) > 1 {
			joined[j.place] = j.request()
		}
	}
	return joined
}

// request leaves the members as they are, since they may yet be proposed apart.
func (j *joint) request() *request {
	first := j.members[0]
	id, transact := ID{first.cmd.Entity, first.cmd.Fragment}, &pb.Transact{FirstAttempt: true}
	r := &request{cmd: command(id), done: j.finish}
	r.cmd.Kind = &pb.Command_Transact{Transact: transact}
	var changes []*pb.Change
	sends := &Batch{Fragment: id}
	for _, t := range j.members {
		transact.Members = append(transact.Members, t.cmd.GetTransact().Members...)
		r.members, r.ends, r.writes = append(r.members, t.request), append(r.ends, t.ends...), append(r.writes, t.writes...)
		changes = append(changes, t.settle.GetChanges()...)
		if len(t.blobs) == 0 {
			continue
		}
		if len(t.send.Hashes) > 0 {
			sends.Hashes = append(padded(sends.Hashes, len(sends.Messages)), t.send.Hashes...)
		}
		sends.Messages = append(sends.Messages, t.blobs[0]...) // one run is one blob, in a piece for each message
		sends.Identities, sends.Timed = append(sends.Identities, t.send.Identities...), sends.Timed || t.send.Timed
	}
	if len(changes) > 0 {
		step, settle := newSettle(first.list())
		slices.SortFunc(changes, func(a, b *pb.Change) int { return cmp.Compare(a.Run, b.Run) })
		settle.Changes = changes
		r.addStep(step)
	}
	if len(sends.Hashes) > 0 {
		sends.Hashes = padded(sends.Hashes, len(sends.Messages))
	}
	if len(sends.Messages) > 0 {
		r.addStep(sends.request())
	}
	return r
}

// padded gives the hash of no key to those of n messages that have none yet.
func padded(hashes []uint32, n int) []uint32 { return append(hashes, make([]uint32, n-len(hashes))...) }

func (j *joint) finish(result *Result) {
	own, rest := Result{err: result.err}, result.outcomes
	for _, t := range j.members {
		if n := len(t.send.GetSizes()); result.err == nil {
			own.outcomes, rest = rest[:n:n], rest[n:]
		}
		t.finish(&own)
	}
}
