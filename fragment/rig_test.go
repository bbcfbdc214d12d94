package fragment

import (
	"bytes"
	"cmp"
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
	"github.com/busd/busd/meter"
	"github.com/busd/busd/routing"
	"github.com/busd/busd/store"
)

// A rig is a leader on a real store, with a clock that moves only when told.
type rig struct {
	*Leader
	t        *testing.T
	opts     store.Options
	clock    *clockwork.FakeClock
	stop     func()
	stepDown func()
	entities uint64
	// ticks drives the leader's own ticker. It is apart from clock, or a late tick could do in one step what is meant for a later.
	ticks *clockwork.FakeClock

	// awaited has the lists that a receiver has found empty, until they are announced.
	awaited sync.Map

	// These change only while the test waits for the log.
	entries, ruleErrors int
	blobs               map[store.BlobID]bool // those that the machine has been seen to own
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, clock: clockwork.NewFakeClockAt(time.Unix(1e9, 0)), ticks: clockwork.NewFakeClock(), blobs: map[store.BlobID]bool{}}
	r.opts = store.Options{Dir: "/store", Identity: "store", FS: vfs.NewMem(), Clock: r.clock, StallTimeout: time.Minute}
	require.NoError(t, store.Create(r.opts))
	r.open()
	t.Cleanup(func() { r.stop() })
	return r
}

// open starts a leader, and gives it definitions as a catalog would.
func (r *rig) open(placements ...Placement) {
	machine := NewMachine()
	s, err := store.Open(r.opts, func(tx *store.Tx) []Result {
		r.entries++
		for _, blob := range tx.Blobs {
			r.blobs[blob.ID] = true
		}
		return machine(tx)
	})
	require.NoError(r.t, err)
	r.lead(s, placements...)
}

func (r *rig) lead(s *Store, placements ...Placement) {
	leader, err := NewLeader(s, Hooks{
		Flowed:    func(ID, uint64, meter.Counts) {},
		Announce:  func(id ID, list List) { r.awaited.Delete(listID{id, list}) },
		Committed: func(int, time.Duration) {}, RuleErrors: func(n int) { r.ruleErrors += n },
	})
	require.NoError(r.t, err)

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- leader.Run(ctx, r.ticks) }()
	r.Leader, r.stepDown = leader, sync.OnceFunc(func() {
		cancel()
		require.NoError(r.t, <-stopped)
	})
	r.stop = sync.OnceFunc(func() {
		r.stepDown()
		require.NoError(r.t, s.Close())
	})
	require.NoError(r.t, r.ticks.BlockUntilContext(ctx, 1))
	r.tick() // a tick may come first
	require.NoError(r.t, r.Configure(placements))
}

func (r *rig) restart() {
	r.stop()
	r.open()
}

// handOver starts a new leader, which has only the old one's note to go by.
func (r *rig) handOver() {
	r.stepDown()
	require.Error(r.t, r.store.HandOver(r.store.ID(), r.Handover()), "there is no other to take over")
	s, err := store.Replica[[]Result]{Member: r.store.Member}.Lead(r.t.Context())
	require.NoError(r.t, err)
	r.lead(s)
}

// advance moves the clock, and waits until nothing is due.
func (r *rig) advance(d time.Duration) {
	r.clock.Advance(d)
	require.Eventually(r.t, r.idle, 20*time.Second, time.Millisecond)
}

func (r *rig) idle() bool {
	r.tick() // what one tick does can make work for the next
	idle, now := true, r.store.Now()
	for _, f := range r.all() {
		f.mu.Lock()
		idle = idle && !f.sweeping && (f.timerDue == 0 || f.timerDue > now)
		for s := range f.locking {
			for k := range s.locks.all() {
				idle = idle && !k.settling() && k.expiry() > now
			}
			if s.hasSessions() {
				for h := range s.sessions.Holds() {
					idle = idle && h.Active(now)
				}
			}
		}
		f.mu.Unlock()
	}
	return idle
}

// stall keeps requests from the log until resume is called.
func (r *rig) stall() (resume func()) {
	stalled, resumed := make(chan struct{}), make(chan struct{})
	r.queue.push(&request{cmd: command(ID{}), done: func(*Result) {
		close(stalled)
		<-resumed
	}})
	<-stalled
	resume = sync.OnceFunc(func() { close(resumed) })
	r.t.Cleanup(resume)
	return resume
}

// A site is a queue, topic or subscription, on one fragment.
type site struct {
	*catalogpb.Entity
	id       ID
	consumer uint64
}

func (s site) list(kind Kind) List { return List{Consumer: s.consumer, Kind: kind} }

// create gives an entity its id and its default settings, and places it.
func (r *rig) create(index uint32, entity *catalogpb.Entity) site {
	if entity.Topic != 0 {
		entity.Kind = api.Kind_KIND_SUBSCRIPTION
	}
	settings, err := catalog.NewSettings(entity.Kind, cmp.Or(entity.Settings, &api.Settings{}))
	require.NoError(r.t, err)
	r.entities++
	entity.Id, entity.Settings, entity.Stores = r.entities, settings, make([]uint32, max(settings.GetFragments(), 1))
	if entity.Topic == 0 {
		entity.Routing, err = routing.Plan(nil, settings, 0)
		require.NoError(r.t, err)
	}
	id, consumer := Locate(entity, index)
	return r.change(site{entity, id, consumer}, func(*catalogpb.Entity) {})
}

func (r *rig) createQueue(settings *api.Settings) site {
	return r.create(0, &catalogpb.Entity{Kind: api.Kind_KIND_QUEUE, Settings: settings})
}

// change gives the fragment the next version of an entity.
func (r *rig) change(s site, edit func(*catalogpb.Entity)) site {
	s.Entity = s.CloneVT()
	s.Version++
	edit(s.Entity)
	require.NoError(r.t, r.Configure([]Placement{{Entity: s.Entity, Index: s.id.Index}}))
	return s
}

func sqlRule(name, sql, action string) *api.Rule {
	return &api.Rule{Name: name, Filter: &api.Rule_Sql{Sql: sql}, Action: action}
}

func (r *rig) append(b *Batch) ([]Outcome, *api.Error) {
	return await(&b.Done, func() { r.Append([]*Batch{b}) })
}

func (r *rig) transact(t *Transaction) ([]Outcome, *api.Error) {
	return await(&t.Done, func() { r.Commit([]*Transaction{t}) })
}

func await(callback *func([]Outcome, *api.Error), start func()) (outcomes []Outcome, err *api.Error) {
	done := make(chan struct{})
	*callback = func(o []Outcome, e *api.Error) {
		outcomes, err = o, e
		close(done)
	}
	start()
	<-done
	return outcomes, err
}

func newHaul() *Haul { return &Haul{Bytes: api.MaxFrameBytes} }

func (r *rig) take(id ID, name List, n int) []*api.Delivery {
	haul := newHaul()
	for more := true; more && len(haul.Found) < n && haul.Bytes > 0; {
		more = r.Take(id, name, n-len(haul.Found), haul)
	}
	return r.loadAll(haul.Found)
}

func (r *rig) peek(id ID, name List, from uint64, n int) []*api.Delivery {
	found, err := r.Peek(id, name, from, n, nil)
	require.Nil(r.t, err)
	return r.loadAll(found)
}

func (r *rig) loadAll(found []Found) []*api.Delivery {
	deliveries, whole := Load(found)
	require.True(r.t, whole, r.store.Err())
	require.Len(r.t, deliveries, len(found))
	return deliveries
}

func settlementsOf(how *api.Settlement, tokens ...Token) []Settlement {
	settlements := make([]Settlement, len(tokens))
	for i, token := range tokens {
		settlements[i] = Settlement{Settlement: how, Token: token}
	}
	return settlements
}

var complete = &api.Settlement{Action: api.Action_ACTION_COMPLETE}

func (r *rig) settle(s site, how *api.Settlement, retry bool, tokens ...Token) []Settlement {
	return r.settleEach(s, settlementsOf(how, tokens...), retry)
}

func (r *rig) settleEach(s site, settlements []Settlement, retry bool) []Settlement {
	var pending sync.WaitGroup
	r.Settle(s.id.Entity, s.consumer, settlements, retry, &pending)
	pending.Wait()
	return settlements
}

// bodyOf makes a body whose every byte follows from a name.
func bodyOf(name string, size int) []byte {
	var seed [32]byte
	copy(seed[:], name)
	block := make([]byte, 251) // a prime, so that no two blobs of a message are alike
	_, _ = rand.NewChaCha8(seed).Read(block)
	return bytes.Repeat(block, size/len(block)+1)[:size]
}

// add encodes a message into a batch, with a body of a size.
func (r *rig) add(b *Batch, m *api.Message, size int) {
	m.Body = bodyOf(m.Id, size)
	encoded, err := m.MarshalVT()
	require.NoError(r.t, err)
	b.Messages, b.Timed = append(b.Messages, encoded), b.Timed || m.TimeToLive != nil || m.ScheduledAt != nil
}

// messageOf decodes a delivery, and checks its body.
func (r *rig) messageOf(d *api.Delivery) *api.Message {
	m := &api.Message{}
	require.NoError(r.t, m.UnmarshalVT(d.EncodedMessage))
	require.True(r.t, bytes.Equal(bodyOf(m.Id, len(m.Body)), m.Body), "message %d has changed", d.Sequence)
	return m
}

func integer(n int) *api.Value { return &api.Value{Kind: &api.Value_Int64{Int64: int64(n)}} }
