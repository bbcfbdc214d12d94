package fragment

import (
	"github.com/busd/busd/api"
	"github.com/busd/busd/dedup"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// An Outcome is what became of one message that was sent.
type Outcome struct {
	// Sequence is that of the first copy, for a duplicate.
	Sequence  uint64
	Duplicate bool
	Err       *api.Error
}

func (o Outcome) decided() bool { return o.Sequence != 0 || o.Err != nil }

func (a *applier) append(cmd *pb.Append, blobs []*pb.Blob) {
	if cmd.Staged > 0 {
		blobs = append(a.unstage(cmd.Staged), blobs...)
	}
	outcomes := make([]Outcome, len(cmd.Sizes))
	if cmd.Origin == nil {
		a.store(cmd, blobs, outcomes)
	} else if sender, err := a.follow(cmd.Origin, outcomes); err != nil {
		a.free(blobs)
		a.result.err = err
		return
	} else {
		a.store(cmd, blobs, outcomes)
		a.remember(sender, cmd.Origin, outcomes)
	}
	a.result.outcomes = outcomes
}

// store numbers and stores the messages that have no outcome yet and are no duplicates.
func (a *applier) store(cmd *pb.Append, blobs []*pb.Blob, outcomes []Outcome) {
	a.headerChanged = true
	history := a.history()
	var admitted [][]byte
	start := 0
	for _, length := range cmd.RunLengths {
		end := start + int(length)
		run := &pb.Run{First: a.header.Counter + 1, Sizes: cmd.Sizes[start:end], Enqueued: a.Time}
		if len(cmd.Slots) > 0 {
			run.Slots = cmd.Slots[start:end]
		}
		run.Blobs, blobs = cutBlobs(blobs, total(run.Sizes))

		var fresh uint64
		for i := start; i < end; i++ {
			o := &outcomes[i]
			if o.decided() {
				continue
			}
			o.Sequence = api.Sequence(a.id.Index, a.header.Counter+1)
			if len(cmd.Identities) > 0 {
				if o.Sequence, o.Duplicate = history.Admit(cmd.Identities[i], o.Sequence); o.Duplicate {
					continue
				}
				admitted = append(admitted, cmd.Identities[i])
			}
			a.header.Counter++
			fresh |= 1 << (i - start)
		}
		a.insertOnly(run, fresh)
		start = end
	}
	if len(admitted) > 0 {
		batch := &pb.DedupBatch{Recorded: a.Time, Identities: admitted}
		a.setTimer(history.Expiry(a.Time), &pb.Timer{Kind: &pb.Timer_ForgetDuplicates{ForgetDuplicates: batch}})
	}
}

// cutBlobs takes the blobs that hold the next so many bytes.
func cutBlobs(blobs []*pb.Blob, bytes int) (taken, rest []*pb.Blob) {
	n := 0
	for ; bytes > 0; n++ {
		bytes -= int(blobs[n].Size)
	}
	return blobs[:n:n], blobs[n:]
}

// insertOnly stores the messages of a run that are in mask, numbered without gaps.
func (a *applier) insertOnly(run *pb.Run, mask uint64) {
	if mask == allOf(len(run.Sizes)) {
		a.insert(Main, run)
		return
	}
	if mask != 0 {
		a.insert(Main, &pb.Run{
			First: run.First, Enqueued: run.Enqueued, Blobs: a.copyOut(run, mask),
			Sizes: pick(run.Sizes, mask), Slots: pick(run.Slots, mask),
		})
	}
	a.free(run.Blobs)
}

// pick returns the items at the positions in mask, of a list that may be left empty.
func pick(items []uint32, mask uint64) (picked []uint32) {
	if len(items) > 0 {
		for position := range members(mask) {
			picked = append(picked, items[position])
		}
	}
	return picked
}

func (a *applier) history() dedup.History {
	return dedup.History{Tx: a.Tx, Prefix: a.id.key(dataSpace, dedupKind), Window: a.entity.Settings.DedupWindow.AsDuration()}
}

// A leader stages one append at a time, so a fragment needs only one list of
// staged blobs. Those of an earlier leader will never be published.
func (a *applier) stage(cmd *pb.Stage, blobs []*pb.Blob) {
	a.header.Staged = append(a.unstage(cmd.Staged), blobs...)
	if a.header.StagedTerm = a.Term; cmd.Staged == 0 {
		a.watchStaged()
	}
}

// unstage hands over the staged blobs of an append that has staged so many.
func (a *applier) unstage(count uint32) []*pb.Blob {
	staged := a.header.Staged
	a.header.Staged, a.headerChanged = nil, true
	if count == 0 {
		a.free(staged)
		return nil
	}
	if len(staged) != int(count) {
		a.Failf("fragment %v has %d staged blobs, not %d", a.id, len(staged), count)
	}
	return staged
}

func (a *applier) watchStaged() {
	a.setTimer(a.Time+stagedCheckMicros, &pb.Timer{Kind: &pb.Timer_DropStaged{DropStaged: a.Term}})
}

const stagedCheckMicros = 60e6

func (a *applier) dropStaged(term uint64) {
	switch {
	case len(a.header.Staged) == 0 || a.header.StagedTerm != term:
	case term == a.Term:
		a.watchStaged()
	default:
		a.unstage(0)
	}
}
