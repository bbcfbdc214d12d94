package fragment

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/store"
)

// A rig is a leader on a real store, with a clock that moves only when told.
type rig struct {
	*Leader
	t     *testing.T
	opts  store.Options
	clock *clockwork.FakeClock
	stop  func()

	// These change only while the test waits for the log.
	entries int
	blobs   map[store.BlobID]bool // those that the machine has been seen to own
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, clock: clockwork.NewFakeClockAt(time.Unix(1e9, 0)), blobs: map[store.BlobID]bool{}}
	r.opts = store.Options{Dir: "/store", Identity: "store", FS: vfs.NewMem(), Clock: r.clock}
	require.NoError(t, store.Create(r.opts))
	r.open()
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *rig) open() {
	machine := NewMachine()
	s, err := store.Open(r.opts, func(tx *store.Tx) []Result {
		r.entries++
		for _, blob := range tx.Blobs {
			r.blobs[blob.ID] = true
		}
		return machine(tx)
	})
	require.NoError(r.t, err)
	leader, err := NewLeader(s, Hooks{Announce: func(ID, List) {}, Committed: func(int, time.Duration) {}})
	require.NoError(r.t, err)

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- leader.Run(ctx, r.clock) }()
	r.Leader, r.stop = leader, sync.OnceFunc(func() {
		cancel()
		require.NoError(r.t, <-stopped)
		require.NoError(r.t, s.Close())
	})
	require.NoError(r.t, r.clock.BlockUntilContext(ctx, 1))
}

func (r *rig) restart() {
	r.stop()
	r.open()
}

// advance moves the clock by at least a tick, and waits until nothing is due.
func (r *rig) advance(d time.Duration) {
	r.clock.Advance(d)
	require.Eventually(r.t, r.idle, 20*time.Second, time.Millisecond)
}

func (r *rig) idle() bool {
	idle, now := true, r.store.Now()
	for _, f := range r.all() {
		f.mu.Lock()
		idle = idle && (f.timerDue == 0 || f.timerDue > now)
		for _, s := range f.lists {
			for _, k := range s.locks {
				idle = idle && k.until > now
			}
		}
		f.mu.Unlock()
	}
	return idle
}

func (r *rig) create(id ID, chosen *api.Settings) *catalogpb.Entity {
	settings, err := catalog.NewSettings(chosen)
	require.NoError(r.t, err)
	entity := &catalogpb.Entity{Id: id.Entity, Version: 1, Settings: settings}
	r.configure(id, entity)
	return entity
}

func (r *rig) configure(id ID, entity *catalogpb.Entity) {
	require.NoError(r.t, r.Configure(map[ID]*catalogpb.Entity{id: entity}))
}

func (r *rig) append(b *Batch) (outcomes []Outcome, err *api.Error) {
	done := make(chan struct{})
	b.Done = func(o []Outcome, e *api.Error) {
		outcomes, err = o, e
		close(done)
	}
	r.Append([]*Batch{b})
	<-done
	return outcomes, err
}

func (r *rig) take(id ID, name List, n int) []*api.Delivery {
	haul := &Haul{Bytes: api.MaxFrameBytes}
	r.Take(id, name, n, haul)
	return r.loadAll(haul.Found)
}

func (r *rig) peek(id ID, name List, from uint64, n int) []*api.Delivery {
	found, err := r.Peek(id, name, from, n)
	require.Nil(r.t, err)
	return r.loadAll(found)
}

func (r *rig) loadAll(found []Found) []*api.Delivery {
	deliveries, whole := Load(found)
	require.True(r.t, whole, r.store.Err())
	require.Len(r.t, deliveries, len(found))
	return deliveries
}

func (r *rig) settle(id ID, how *api.Settlement, retry bool, tokens ...Token) []Settlement {
	settlements := make([]Settlement, len(tokens))
	for i, token := range tokens {
		settlements[i] = Settlement{Settlement: how, Token: token}
	}
	var pending sync.WaitGroup
	r.Settle(id.Entity, settlements, retry, &pending)
	pending.Wait()
	return settlements
}

// encode makes a message of at least a size, whose every byte follows from its name.
func encode(name string, size int) []byte {
	var seed [32]byte
	copy(seed[:], name)
	block := make([]byte, 251) // a prime, so that no two blobs of a message are alike
	_, _ = rand.NewChaCha8(seed).Read(block)
	filler := bytes.Repeat(block, size/len(block)+1)
	return append([]byte(name+":"), filler...)[:max(size, len(name)+1)]
}

// nameOf checks a delivery's bytes, and returns the name in them.
func (r *rig) nameOf(d *api.Delivery) string {
	name, _, _ := bytes.Cut(d.EncodedMessage, []byte(":"))
	require.True(r.t, bytes.Equal(encode(string(name), len(d.EncodedMessage)), d.EncodedMessage), "message %d has changed", d.Sequence)
	return string(name)
}
