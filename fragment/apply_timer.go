package fragment

import (
	"cmp"

	pb "github.com/busd/busd/fragment/fragmentpb"
)

// sweepBudget bounds the records that one sweep touches. The leader sweeps again
// while anything is due.
const sweepBudget = 2048

func (a *applier) setTimer(due int64, timer *pb.Timer) {
	a.header.Timers++
	a.header.NextDue, a.headerChanged = earliest(a.header.NextDue, due), true
	a.Put(a.id.timerKey(due, a.header.Timers), timer)
}

// earliest is the earlier of two times, where 0 is never.
func earliest(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func (a *applier) sweep() {
	a.headerChanged = true
	if a.entity.Deleted {
		a.dropStep()
		return
	}
	// Starting at NextDue passes over the tombstones of the timers that have fired.
	from := a.id.timerKey(a.header.NextDue, 0)
	a.header.NextDue = 0
	budget := sweepBudget
	for key, value := range a.Scan(from, a.id.key(dataSpace, timerKind+1)) {
		if due := int64(firstNumber(key)); due > a.Time || budget <= 0 {
			a.header.NextDue = earliest(a.header.NextDue, due)
			return
		}
		timer := &pb.Timer{}
		a.Decode(value, timer)
		a.Delete(key)
		budget -= 1 + len(timer.GetForgetDuplicates().GetIdentities())
		a.fire(timer)
	}
}

func (a *applier) fire(timer *pb.Timer) {
	switch kind := timer.Kind.(type) {
	case *pb.Timer_ForgetSender:
		a.forgetSender(kind.ForgetSender)
	case *pb.Timer_DropStaged:
		a.dropStaged(kind.DropStaged)
	case *pb.Timer_ForgetDuplicates:
		history, batch := a.history(), kind.ForgetDuplicates
		if due := history.Expiry(batch.Recorded); due > a.Time { // the window has been widened
			a.setTimer(due, timer)
			return
		}
		for _, identity := range batch.Identities {
			history.Forget(identity, batch.Recorded)
		}
	}
}
