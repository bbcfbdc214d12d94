package fragment

import (
	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/session/sessionpb"
	"github.com/busd/busd/store"
	"github.com/busd/busd/txn/txnpb"
)

// transact applies a transaction's steps, none of which can fail by now, and keeps
// the verdict. Even a refusal is kept, so that a late first attempt cannot commit
// after its retry has been refused.
func (a *applier) transact(cmd *pb.Transact, blobs []*pb.Blob) {
	key, verdict := a.verdictKey(cmd.Id), &txnpb.Verdict{}
	if a.Get(key, verdict) {
		a.free(blobs)
		a.result.undone, a.result.err = true, verdict.Refusal
		for _, sent := range verdict.Sends {
			a.result.outcomes = append(a.result.outcomes, Outcome{Sequence: sent.Sequence, Duplicate: sent.Duplicate})
		}
		return
	}
	for _, step := range cmd.Steps {
		a.apply(step, blobs[:step.Blobs:step.Blobs])
		blobs = blobs[step.Blobs:]
	}
	verdict.Refusal, a.result.err = cmd.Refusal, cmd.Refusal.CloneVT()
	for _, o := range a.result.outcomes {
		verdict.Sends = append(verdict.Sends, &api.SendResult{Sequence: o.Sequence, Duplicate: o.Duplicate})
	}
	a.Put(key, verdict)
	a.setTimer(a.Time+retryMemory.Microseconds(), &pb.Timer{Kind: &pb.Timer_ForgetTransaction{ForgetTransaction: cmd.Id}})
}

func (a *applier) verdictKey(id []byte) []byte { return a.id.key(dataSpace, 0, verdictKind, id...) }

func (a *applier) setState(cmd *pb.SetState, blobs []*pb.Blob) {
	var state *sessionpb.State
	if len(blobs) > 0 {
		state = &sessionpb.State{Blob: blobs[0].Id, Size: blobs[0].Size, Updated: a.Time}
	}
	old := a.id.sessions(cmd.Consumer).SetState(a.Tx, cmd.Session, state)
	a.freeState(old)
	a.tally(List{Consumer: cmd.Consumer, Kind: sessionStates}).Bytes += uint64(state.GetSize()) - uint64(old.GetSize())
}

func (a *applier) freeState(state *sessionpb.State) {
	if state != nil {
		a.Free(store.Blob{ID: store.BlobID(state.Blob), Size: state.Size})
	}
}
