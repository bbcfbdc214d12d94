package client

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

// Order rests on this, and a real cluster would break it only now and then.
func TestLanesFollowTheLayout(t *testing.T) {
	c, err := New("127.0.0.1:1") // which is never called
	require.NoError(t, err)
	defer c.Close()
	c.router.view.Store(&view{clustered: true})
	s := c.Sender("q")
	stores := func(layout *api.LocateResponse, message func(i int) *Message) map[destination]bool {
		s.lanes.layout.learn(layout)
		used := map[destination]bool{}
		s.lanes.use(t.Context(), func(lanes *sendSplit) {
			for i := range 40 {
				used[s.laneOf(message(i), "id", lanes, new(-1)).to] = true
			}
		})
		return used
	}
	keyed := func(i int) *Message { return &Message{PartitionKey: fmt.Sprint(i)} }
	keyless := func(int) *Message { return &Message{} }
	naming := func(i int) *Message { return &Message{ToFragment: new(uint32(2 + i))} }
	slots := func(owners ...byte) (all []byte) {
		for slot := range api.Slots {
			all = append(all, owners[slot%len(owners)])
		}
		return all
	}
	type among = map[destination]bool
	common, five, six, seven := destination{}, destination{5, true}, destination{6, true}, destination{7, true}

	first := &api.LocateResponse{Layout: 1, Stores: []uint32{5, 6, 7}, Shared: []uint32{0, 1}, Slots: slots(0, 1)}
	require.Equal(t, among{five: true, six: true}, stores(first, keyed))
	require.Equal(t, among{five: true, six: true}, stores(first, keyless))
	require.Equal(t, among{seven: true, common: true}, stores(first, naming))

	moved := &api.LocateResponse{Layout: 2, Stores: []uint32{7, 6}, Shared: []uint32{0, 1}, Slots: slots(0, 1)}
	require.Equal(t, among{seven: true, six: true}, stores(moved, keyed))
	require.Equal(t, among{common: true}, stores(&api.LocateResponse{Layout: 3, Stores: moved.Stores, Shared: moved.Shared}, keyed))
	computed := &api.LocateResponse{Layout: 4, Stores: moved.Stores, Shared: moved.Shared, Slots: moved.Slots, HasKeyExpr: true}
	require.Equal(t, among{common: true}, stores(computed, keyed))
	require.Equal(t, among{common: true}, stores(computed, keyless))

	s.lanes.layout.check(4)
	require.NotNil(t, s.lanes.layout.known.Load())
	s.lanes.layout.check(5)
	require.Nil(t, s.lanes.layout.known.Load())
}

// A watchedContext reports when something begins to wait on it.
type watchedContext struct {
	context.Context
	waiting func()
}

func (c watchedContext) Done() <-chan struct{} {
	c.waiting()
	return c.Context.Done()
}

func TestCallerThatGivesUpIsNotHeldByAnotherThatWaitsForTheLanes(t *testing.T) {
	c, err := New("127.0.0.1:1") // which is never called
	require.NoError(t, err)
	defer c.Close()
	c.router.view.Store(&view{clustered: true})
	lanes := c.Sender("q").lanes
	common := lanes.split.Load().common
	common.added++ // a send that is under way
	defer func() { common.added-- }()
	lanes.layout.learn(&api.LocateResponse{Layout: 1, Stores: []uint32{5}})

	var patient sync.WaitGroup
	defer patient.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	waiting := make(chan struct{})
	patient.Go(func() { lanes.use(watchedContext{ctx, sync.OnceFunc(func() { close(waiting) })}, func(*sendSplit) {}) })
	<-waiting

	ended, end := context.WithCancel(t.Context())
	end()
	lanes.use(ended, func(s *sendSplit) { require.Nil(t, s.layout, "the lanes changed with a send under way") })
}
