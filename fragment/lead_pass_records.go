package fragment

import (
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/dedup"
	"github.com/busd/busd/dedup/deduppb"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// Dedup records are copied to their keys' next fragments ahead of a change of routing.

const (
	// RecordsPerCopy is how many records a step of the copy scans.
	RecordsPerCopy = 8192
	// With more than maxFresh identities waiting, whoever was copying has gone, or cannot keep up.
	maxFresh = 1 << 20
)

// A recordCopy is one attempt's progress: a scan of the records, and the identities sent since it began.
type recordCopy struct {
	attempt uint64
	from    []byte
	scanned bool
	fresh   [][]byte
}

// noteSent keeps the identities of an applied command.
func (f *fragment) noteSent(cmd *pb.Command) {
	for _, step := range cmd.GetTransact().GetSteps() {
		f.noteSent(step)
	}
	c := f.copying
	if c == nil {
		return
	}
	for _, identity := range cmd.GetAppend().GetIdentities() {
		// The scan comes to the rest. A step of it that is under way has left from at nil.
		if c.scanned || c.from == nil || slices.Compare(identity, c.from) < 0 {
			c.fresh = append(c.fresh, slices.Clone(identity))
		}
	}
	if len(f.copying.fresh) > maxFresh {
		f.copying = nil
	}
}

// A CopyStep asks for the next records of an attempt to copy them.
type CopyStep struct {
	Attempt uint64
	First   bool
	// Sealed asks for the last, and for a fragment whose messages are all in their lists.
	Sealed bool
}

// NextRecords returns the records of a step, and whether there are more to come even if nothing more is sent.
func (l *Leader) NextRecords(id ID, step CopyStep) (entries []*deduppb.Entry, more bool, _ *api.Error) {
	c, err := l.acquire(id, 0)
	if err != nil {
		return nil, false, err
	}
	f := c.fragment
	if step.First && c.entity.Handover != nil {
		f.copying = &recordCopy{attempt: step.Attempt, from: []byte{}}
	}
	progress := f.copying
	if progress == nil || progress.attempt != step.Attempt || step.Sealed && !c.entity.Handover.GetSealed() {
		c.release()
		return nil, false, errRerouted
	}
	n := min(len(progress.fresh), 2*RecordsPerCopy)
	fresh, from, scan := progress.fresh[:n], progress.from, !progress.scanned
	progress.fresh, progress.from = progress.fresh[n:], nil
	more = len(progress.fresh) > 0 || step.Sealed && c.list(List{Kind: overflow}).messages > 0
	c.release()

	prefix := id.key(dataSpace, 0, dedupKind)
	var scanned []*deduppb.Entry
	if scan {
		scanned, err = view(l, func(r store.Reader) (scanned []*deduppb.Entry) {
			for entry := range dedup.Entries(r, prefix, from) {
				if scanned = append(scanned, entry); len(scanned) == RecordsPerCopy {
					break
				}
			}
			return scanned
		})
	}
	if err == nil {
		entries, err = view(l, func(r store.Reader) []*deduppb.Entry { return dedup.Find(r, prefix, fresh) })
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if progress.scanned = len(scanned) < RecordsPerCopy; !progress.scanned {
		progress.from = append(slices.Clone(scanned[len(scanned)-1].Identity), 0)
	}
	return append(entries, scanned...), more || !progress.scanned, err
}

// AdoptRecords stores the records of keys that are about to move here.
func (l *Leader) AdoptRecords(id ID, entries []*deduppb.Entry) *api.Error {
	cmd := command(id)
	cmd.Kind = &pb.Command_AdoptRecords{AdoptRecords: &pb.AdoptRecords{Entries: entries}}
	return l.commit(&request{cmd: cmd})[0].err
}
