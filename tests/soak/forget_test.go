//go:build unix && !race

package soak

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
	"github.com/busd/busd/fragment"
)

// positions counts the records by which fragments tell a second delivery from an outbox or import.
func (r *rig) positions() (n int) {
	const kindAt, sourceKind = 1 + fragment.IDKeyBytes + 8, 'u'
	for record := range must(r.records())(r) {
		if record.store >= 0 && len(record.key) > kindAt && record.key[kindAt] == sourceKind {
			n++
		}
	}
	return n
}

func TestAPositionIsKeptWhileItsSourceCouldDeliverAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 1, *seed)
	must(r.Queues().Create(r.ctx, "sink"))(r)
	must(r.Topics().Create(r.ctx, "t"))(r)
	must(r.Subscriptions("t").Create(r.ctx, "living", client.ForwardTo("sink")))(r)
	for _, name := range []string{"living", "deleted"} {
		must(r.Queues().Create(r.ctx, name, client.ForwardTo("sink")))(r)
	}
	for _, name := range []string{"t", "living", "deleted"} {
		r.send(name, r.messages(1, 10, nil))
	}
	r.settle("sink", 3, client.Complete)
	must(r.Queues().Delete(r.ctx, "deleted"))(r)
	require.Equal(t, 3, r.positions())

	// An import that is heard of within each time for retries keeps its place too.
	importer := r.Importer()
	r.await(func() error {
		must(importer.Import(r.ctx, "sink", []*client.Stored{{State: client.StateActive}}))(r)
		r.pass(api.MaxRetryTime + time.Minute)
		if n := r.positions(); n != 3 {
			return fmt.Errorf("there are %d positions", n)
		}
		return nil
	})
	r.await(func() error {
		r.pass(time.Hour)
		if n := r.positions(); n > 2 {
			return fmt.Errorf("there are %d positions", n)
		}
		return nil
	})
	require.Equal(t, 2, r.positions())
}
