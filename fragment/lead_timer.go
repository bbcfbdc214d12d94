package fragment

import (
	"cmp"
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// tickEvery is how late a lock may expire or a timer fire. A tick with nothing
// due costs one comparison.
const tickEvery = 50 * time.Millisecond

var abandon = &api.Settlement{Action: api.Action_ACTION_ABANDON}

// wakeAt has the leader look at its fragments no later than a time, unless that is 0.
func (l *Leader) wakeAt(due int64) {
	for {
		old := l.due.Load()
		if earliest(old, due) == old || l.due.CompareAndSwap(old, due) {
			return
		}
	}
}

func (l *Leader) tick() {
	now := l.store.Now()
	if due := l.due.Load(); due == 0 || due > now {
		return
	}
	l.due.Store(0)
	for _, f := range l.all() {
		f.mu.Lock()
		if f.lockDue != 0 && f.lockDue <= now {
			l.expireLocks(f, now)
		}
		l.sweepIfDue(f, now)
		l.wakeAt(earliest(f.lockDue, f.timerDue))
		f.mu.Unlock()
	}
}

func (l *Leader) sweepIfDue(f *fragment, now int64) {
	if f.timerDue != 0 && f.timerDue <= now && !f.sweeping {
		f.sweeping = true
		cmd := command(f.id)
		cmd.Kind = &pb.Command_Sweep{Sweep: &pb.Sweep{}}
		l.queue.push(&request{cmd: cmd})
	}
}

// expireLocks abandons the messages whose locks have run out, through the log,
// so that their delivery counts survive a restart.
func (l *Leader) expireLocks(f *fragment, now int64) {
	f.lockDue = 0
	for name, s := range f.lists {
		var expired []lock
		for _, k := range s.locks {
			if !k.settling() && k.until <= now {
				expired = append(expired, k)
			} else {
				f.lockDue = earliest(f.lockDue, k.until)
			}
		}
		slices.SortFunc(expired, func(a, b lock) int { return cmp.Compare(a.counter(), b.counter()) })
		for chunk := range slices.Chunk(expired, maxChanges) {
			r := newSettle(f.id, name)
			for _, k := range chunk {
				l.locks.lapse(k.nonce)
				r.end(s, k, abandon)
			}
			l.queue.push(r)
		}
	}
}
