package fragment

import (
	"fmt"
	"strings"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

const reasonMaxDeliveries = "MaxDeliveryCountExceeded"

// settle acts on messages that the leader holds locked.
func (a *applier) settle(cmd *pb.Settle) {
	list := List(cmd.List)
	for _, change := range cmd.Changes {
		key, run := a.id.runKey(list, change.Run), &pb.Run{}
		if !a.Get(key, run) || change.Mask&^run.Live != 0 {
			a.Failf("fragment %v has lost locked messages of run %d", a.id, change.Run)
		}
		switch change.Action {
		case api.Action_ACTION_COMPLETE:
			a.remove(list, run, change.Mask)
		case api.Action_ACTION_ABANDON:
			a.abandon(list, run, change.Mask)
		case api.Action_ACTION_DEAD_LETTER:
			countDeliveries(run, change.Mask)
			a.deadLetter(list, run, change.Mask, change.DeadLetterReason, change.DeadLetterDescription)
		case api.Action_ACTION_RELEASE: // never logged
		}
		if run.Live == 0 {
			a.Delete(key)
			a.free(run.Blobs)
		} else {
			a.Put(key, run)
		}
	}
}

func (a *applier) remove(list List, run *pb.Run, mask uint64) {
	tally := a.tally(list)
	for position := range members(mask) {
		tally.Messages--
		tally.Bytes -= uint64(run.Sizes[position])
	}
	run.Live &^= mask
}

func countDeliveries(run *pb.Run, mask uint64) {
	if len(run.Deliveries) == 0 {
		run.Deliveries = make([]uint32, len(run.Sizes))
	}
	for position := range members(mask) {
		run.Deliveries[position]++
	}
}

func (a *applier) abandon(list List, run *pb.Run, mask uint64) {
	if list != DeadLetters {
		countDeliveries(run, mask)
		limit := a.entity.Settings.GetMaxDeliveries()
		for position := range members(mask) {
			if run.Deliveries[position] >= limit {
				a.deadLetter(list, run, 1<<position, reasonMaxDeliveries,
					fmt.Sprintf("not completed in %d deliveries", run.Deliveries[position]))
			}
		}
	}
	a.result.arrivals = append(a.result.arrivals, arrival{list, run, mask & run.Live})
}

// deadLetter moves messages out one by one, each under its own number and with
// its own blob, so that it does not pin its neighbours for as long as it lies there.
func (a *applier) deadLetter(list List, run *pb.Run, mask uint64, reason, description string) {
	for position := range members(mask) {
		m := message{run, position}
		dead := &pb.Run{
			First: m.counter(), Enqueued: run.Enqueued,
			Sizes: pick(run.Sizes, m.bit()), Slots: pick(run.Slots, m.bit()), Deliveries: pick(run.Deliveries, m.bit()),
			DeadLetterReason: strings.Clone(reason), DeadLetterDescription: strings.Clone(description),
		}
		if len(run.Sizes) == 1 {
			dead.Blobs, run.Blobs = run.Blobs, nil
		} else {
			dead.Blobs = a.copyOut(run, m.bit())
		}
		a.insert(DeadLetters, dead)
	}
	a.remove(list, run, mask)
}
