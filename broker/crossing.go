package broker

import (
	"context"
	"math"
)

// allCrossings is the weight of a backup's hold, which so excludes every step.
const allCrossings = math.MaxInt32

// crossing admits one step that moves data between fragments, or records such a
// move in the catalog. A backup views the stores only while no step is under way,
// so it sees each as done or not begun; or, if the step failed with an unknown
// outcome, as a crash would have left it. The only error is that of ctx.
//
// The caller must lead a store or the catalog, since only those nodes are held.
// It takes this before Broker.admin, never within another step on any node, and
// for well under a second: steps queue behind a backup that is waiting.
func (b *Broker) crossing(ctx context.Context) (release func(), _ error) {
	if err := b.crossings.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { b.crossings.Release(1) }, nil
}
