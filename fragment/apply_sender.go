package fragment

import (
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// A fragment remembers a sender or transaction for long enough to answer any retry.
const retryMemory = 3 * api.MaxRetryTime

var (
	// ErrBrokenChain refuses an append whose predecessor did not arrive, or whose
	// stream has been replaced. The sender mends it by resending in order.
	ErrBrokenChain = api.ErrOutOfOrder.Withf("an earlier frame was not stored; resend from the oldest unanswered one")

	// ErrOvertaken refuses a resend that would be stored out of order.
	ErrOvertaken = api.ErrOutOfOrder.Withf("not stored: it failed, and this sender's later messages were stored before its retry")
)

// follow checks an append's place in its sender's stream, and fills in the
// outcomes of the messages that an earlier attempt has decided.
func (a *applier) follow(origin *pb.Origin, outcomes []Outcome) (*pb.Sender, *api.Error) {
	sender := &pb.Sender{}
	a.Get(a.id.senderKey(origin.Sender), sender)
	if origin.Epoch < sender.Epoch {
		return nil, ErrBrokenChain
	}
	if origin.Epoch > sender.Epoch {
		sender.Epoch, sender.Chain = origin.Epoch, 0
	}
	if generation := a.entity().Routing.GetGeneration(); sender.Generation != generation {
		// A key that has just come here may have earlier frames yet to store. Its router checks those.
		sender.Generation, sender.Newest, sender.NewestBefore = generation, 0, max(sender.Newest, sender.NewestBefore)
	}
	// A predecessor that has been answered, even with an error, holds nothing up.
	if origin.Ordered && origin.Previous >= origin.OldestUnanswered && origin.Previous != sender.Chain {
		return nil, ErrBrokenChain
	}

	for _, receipt := range sender.Receipts {
		if receipt.Frame != origin.Frame {
			continue
		}
		for i, position := range receipt.Positions {
			if at, found := slices.BinarySearch(origin.Positions, position); found {
				outcomes[at] = a.id.outcomeOf(receipt.Results[i])
			}
		}
	}
	if origin.Ordered && origin.Frame < sender.Newest {
		for i := range outcomes {
			if !outcomes[i].decided() {
				outcomes[i].Err = ErrOvertaken
			}
		}
	}
	return sender, nil
}

// remember records an append's outcomes until its sender has seen them.
func (a *applier) remember(sender *pb.Sender, origin *pb.Origin, outcomes []Outcome) {
	receipt := &pb.Receipt{
		Frame: origin.Frame, Positions: make([]uint32, 0, len(outcomes)), Results: make([]uint64, 0, len(outcomes)),
	}
	for i, o := range outcomes {
		if o.Err != nil {
			continue
		}
		result := (o.Sequence ^ api.Sequence(a.id.Index, 0)) << 1
		if o.Duplicate {
			result |= 1
		}
		receipt.Positions, receipt.Results = append(receipt.Positions, origin.Positions[i]), append(receipt.Results, result)
	}
	sender.Receipts = append(slices.DeleteFunc(sender.Receipts, func(r *pb.Receipt) bool {
		return r.Frame < origin.OldestUnanswered || r.Frame == receipt.Frame && slices.Equal(r.Positions, receipt.Positions)
	}), receipt)
	sender.Receipts = sender.Receipts[max(len(sender.Receipts)-4*api.MaxUnansweredFrames, 0):] // a frame may have two by each routing
	if origin.Ordered {
		sender.Chain, sender.Newest = origin.Frame, max(sender.Newest, origin.Frame)
	}
	if sender.LastSeen == 0 {
		a.watchSender(origin.Sender, a.Time)
	}
	sender.LastSeen = a.Time
	a.PutHot(a.id.senderKey(origin.Sender), sender)
}

func (a *applier) watchSender(id []byte, lastSeen int64) {
	a.setTimer(lastSeen+retryMemory.Microseconds(), &pb.Timer{Kind: &pb.Timer_ForgetSender{ForgetSender: id}})
}

func (a *applier) forgetSender(id []byte) {
	var sender pb.Sender
	if a.Get(a.id.senderKey(id), &sender) && a.Time < sender.LastSeen+retryMemory.Microseconds() {
		a.watchSender(id, sender.LastSeen)
		return
	}
	a.Delete(a.id.senderKey(id))
}

func (id ID) senderKey(sender []byte) []byte { return id.key(dataSpace, 0, senderKind, sender...) }

func (id ID) outcomeOf(result uint64) Outcome {
	return Outcome{Sequence: result>>1 ^ api.Sequence(id.Index, 0), Duplicate: result&1 != 0}
}
