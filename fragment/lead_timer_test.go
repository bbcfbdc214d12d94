package fragment

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
)

func TestTicksVisitOnlyFragmentsWithSomethingToCome(t *testing.T) {
	r := newRig(t)
	requireAgenda := func(want ...ID) {
		t.Helper()
		r.tick()
		r.agenda.mu.Lock()
		defer r.agenda.mu.Unlock()
		var ids []ID
		for _, f := range r.agenda.fragments {
			ids = append(ids, f.id)
		}
		require.Equal(t, want, ids)
	}
	schedule := func(after time.Duration) site {
		s := r.createQueue(nil)
		b := &Batch{Fragment: s.id}
		r.add(b, &api.Message{Id: "m", ScheduledAt: timestamppb.New(r.clock.Now().Add(after))}, 1)
		_, err := r.append(b)
		require.Nil(t, err)
		return s
	}
	r.createQueue(nil)
	soon := schedule(time.Minute)
	requireAgenda(soon.id)

	later := schedule(time.Hour)
	r.advance(2 * time.Minute)
	require.EqualValues(t, 1, r.Counts(soon.id, 0).Active)

	r.change(soon, func(e *catalogpb.Entity) { e.Deleted = true })
	r.advance(time.Second)
	r.advance(time.Hour)
	require.EqualValues(t, 1, r.Counts(later.id, 0).Active)
	r.agenda.due.Store(longAgo)
	requireAgenda()
}
