package fragment

import (
	"context"
	"slices"
)

// FireTimers returns once all that is due has been applied, where the leader
// would otherwise get to it in its own time.
func (l *Leader) FireTimers(ctx context.Context) error {
	for ctx.Err() == nil {
		// What is no longer overdue may still be on its way to the log, and may make more due.
		idle := !l.overdue()
		l.tick()
		if l.commit(&request{cmd: command(ID{})})[0].err != errDeleted { // no fragment has this id
			return errStopped
		}
		if idle && !l.overdue() {
			break
		}
	}
	return ctx.Err()
}

func (l *Leader) overdue() bool {
	return slices.ContainsFunc(l.all(), func(f *fragment) bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		due := earliest(f.lockDue, f.timerDue)
		return due != 0 && due <= l.store.Now()
	})
}
