package fragment

import (
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// A redrive with a rate moves about redriveBeat's worth in a step, and never catches up on more.
const redriveBeat = 100 * time.Millisecond

// ErrRedriving refuses a second redrive of one entity.
var ErrRedriving = api.ErrAlreadyExists.Withf("a redrive is running there already; wait for it, or cancel it")

func running(r *pb.Redrive) bool {
	return r.GetTask() != nil && r.Task.State == api.RedriveState_REDRIVE_STATE_RUNNING
}

// pauseOf is how long a redrive's next step must wait. A time further off than any
// step could have set is by the clock of a store that the fragment has left.
func pauseOf(r *pb.Redrive, now int64) time.Duration {
	pause := time.Duration(r.GetDue()-now) * time.Microsecond
	if r.GetRate() == 0 || pause.Seconds() > redriveBeat.Seconds()+1/r.Rate {
		return 0
	}
	return pause
}

func (a *applier) setRedrive(cmd *pb.SetRedrive) {
	key, r := a.id.redriveKey(cmd.Consumer), &pb.Redrive{}
	a.Get(key, r)
	switch next := cmd.Redrive; {
	case running(r) && (next == nil || next.Task.Id == r.Task.Id && !running(next)):
		r.Task.State, r.Task.EndedUnixMicros = api.RedriveState_REDRIVE_STATE_CANCELED, a.Time
		a.Put(key, r)
	case !running(next) || next.Task.Id == r.Task.GetId():
	case running(r) || next.Task.Id < r.Task.GetId():
		a.result.err = ErrRedriving
	default:
		next.Task.StartedUnixMicros, next.Due, next.PostedBefore = a.Time, a.Time, a.header.OutboxCounter
		a.saveRedrive(key, next)
	}
}

// redriveStep moves dead letters, unless their redrive has been canceled meanwhile.
func (a *applier) redriveStep(cmd *pb.Revive) {
	key, r := a.id.redriveKey(cmd.Messages.List.Consumer), &pb.Redrive{}
	if a.Get(key, r); !running(r) || r.Task.Id != cmd.Step.Id {
		a.result.undone = true
		return
	}
	r.OldTargets = slices.Compact(slices.Sorted(slices.Values(append(r.OldTargets, a.revive(cmd, nil)...))))
	var moved uint64
	for _, change := range cmd.Messages.Changes {
		moved += count(change.Mask)
	}
	if r.Rate > 0 {
		r.Due = max(min(r.Due, a.Time), a.Time-redriveBeat.Microseconds()) + int64(float64(moved*1e6)/r.Rate)
	}
	r.Task.Moved, r.Position.From, r.Posted = r.Task.Moved+moved, cmd.Step.Next, a.header.OutboxCounter
	a.saveRedrive(key, r)
}

// noteRefusal takes messages that their target has refused out of what their redrive has moved.
func (a *applier) noteRefusal(run *openRun, mask uint64) {
	key, r := a.id.redriveKey(run.list.Consumer), &pb.Redrive{}
	if !run.History.GetRedriven() || !a.Get(key, r) {
		return
	}
	for m := range each(run.Run, mask) {
		if r.PostedBefore < m.counter() && m.counter() <= r.Posted && r.Task.Moved > 0 {
			r.Task.Moved, r.Task.Refused = r.Task.Moved-1, r.Task.Refused+1
		}
	}
	a.Put(key, r)
}

func (a *applier) saveRedrive(key []byte, r *pb.Redrive) {
	if Finished(r.Position) {
		r.Task.State, r.Task.EndedUnixMicros = api.RedriveState_REDRIVE_STATE_DONE, a.Time
	}
	a.Put(key, r)
}
