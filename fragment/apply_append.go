package fragment

import (
	"github.com/busd/busd/api"
	"github.com/busd/busd/dedup"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/meter"
	"github.com/busd/busd/routing"
)

// An Outcome is what became of one message that was sent.
type Outcome struct {
	// Sequence is that of the first copy, for a duplicate.
	Sequence  uint64
	Duplicate bool
	Err       *api.Error
}

func (o Outcome) decided() bool { return o != Outcome{} }

func (a *applier) append(cmd *pb.Append, blobs []*pb.Blob) {
	if cmd.Staged > 0 {
		blobs = append(a.unstage(cmd.Staged), blobs...)
	}
	if cmd.Outbox == nil && !takes(a.entity(), cmd.Generation) {
		a.free(blobs)
		a.result.err = errRerouted
		return
	}
	outcomes := make([]Outcome, len(cmd.Sizes))
	var sender *pb.Sender
	if cmd.Origin != nil {
		if sender, a.result.err = a.follow(cmd.Origin, outcomes); a.result.err != nil {
			a.free(blobs)
			return
		}
	}
	if cmd.Refusal != nil {
		for i := range outcomes {
			if !outcomes[i].decided() {
				a.result.err = cmd.Refusal.CloneVT()
				outcomes[i].Err = a.result.err
			}
		}
	}
	if cmd.Transfer != nil {
		a.acceptTransfer(cmd.Transfer, outcomes)
	}
	a.store(cmd, blobs, outcomes)
	if sender != nil {
		a.remember(sender, cmd.Origin, outcomes)
	}
	if cmd.Outbox == nil {
		a.result.outcomes = outcomes
	}
}

// store numbers and stores the messages that have no outcome yet and are no duplicates.
func (a *applier) store(cmd *pb.Append, blobs []*pb.Blob, outcomes []Outcome) {
	history, past := a.history(), cmd.Transfer.GetHistory().CloneVT()
	history.Expect(cmd.Identities)
	start, admitted := 0, false
	for _, length := range cmd.RunLengths {
		end := start + int(length)
		source := &pb.Run{
			Sizes: cmd.Sizes[start:end], Enqueued: a.Time, History: past,
			Hashes: part(cmd.Hashes, start, end), Origins: part(cmd.Transfer.GetOrigins(), start, end),
		}
		source.Blobs, blobs = cutBlobs(blobs, total(source.Sizes))
		e := a.enqueuer(source, cmd.Timed)
		for m := range each(source, allOf(int(length))) {
			i := start + m.position
			o := &outcomes[i]
			switch {
			case o.decided():
				continue
			case cmd.Outbox != nil:
				e.post(m, listOf(cmd.Outbox))
				continue
			case cmd.Transfer.GetReturning() != nil:
				e.welcome(m, cmd.Transfer.Returning.Consumer)
				continue
			}
			if imported := cmd.Transfer.GetImport(); imported != nil {
				o.Err = e.restore(m, listOf(imported.List), imported.As[i])
				continue
			}
			o.Sequence = api.Sequence(a.id.Index, a.header.Counter+1)
			if len(cmd.Identities) > 0 && !e.revived() {
				if o.Sequence, o.Duplicate = history.Admit(cmd.Identities[i], o.Sequence); o.Duplicate {
					continue
				}
				admitted = true
			}
			e.enqueue(m)
			a.note(0, meter.Sent, 1)
		}
		e.finish()
		a.release(source)
		start = end
	}
	if admitted {
		a.header.DedupPass = history.Plan(a.header.DedupPass)
	}
}

// part cuts a list that may be left empty.
func part[T uint32 | uint64](items []T, start, end int) []T {
	if len(items) == 0 {
		return nil
	}
	return items[start:end]
}

// cutBlobs takes the blobs that hold the next so many bytes.
func cutBlobs(blobs []*pb.Blob, bytes int) (taken, rest []*pb.Blob) {
	n := 0
	for ; bytes > 0; n++ {
		bytes -= int(blobs[n].Size)
	}
	return blobs[:n:n], blobs[n:]
}

func (a *applier) history() dedup.History {
	return dedup.History{
		Stretch: &a.stretch, Tx: a.Tx, Prefix: a.id.key(dataSpace, 0, dedupKind), Window: a.settings(0).GetDedupWindow().AsDuration(),
		Plain: routing.IsPlain(a.entity().Routing), AnyKeyTime: a.header.AnyKeyTime,
	}
}
