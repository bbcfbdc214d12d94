package broker

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/internal/race"
	"github.com/busd/busd/internal/simdisk"
)

// A fate is where a message is found.
type fate string

const (
	absent    fate = ""
	ready     fate = "ready"
	abandoned fate = "ready, after one delivery"
	dead      fate = "dead letter"
	moved     fate = "in another entity"
)

// A ledger has the fates that each message may have: the one last acknowledged, and those
// that requests under way or in doubt would give it. A list is never changed, only replaced.
type ledger map[string][]fate

// allow adds to a message's fates.
func (l ledger) allow(id string, to fate) {
	if l[id] == nil {
		l[id] = []fate{absent}
	}
	l[id] = append(slices.Clip(l[id]), to)
}

// An outage is what the power failing at one sync would leave.
type outage struct {
	fs      *simdisk.Disk
	created bool
	ledger  ledger
}

// A recorder copies the disk and the ledger at each sync.
type recorder struct {
	mu sync.Mutex
	outage
	random  *rand.Rand // nil until recording begins
	outages []outage
}

func (r *recorder) record() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.random == nil {
		return
	}
	for _, unsyncedKept := range []int{0, 50} {
		clone := r.fs.AfterLoss(unsyncedKept, r.random)
		r.outages = append(r.outages, outage{clone, r.created, maps.Clone(r.ledger)})
	}
}

func (r *recorder) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// move runs a request that gives messages a fate, and returns once it is acknowledged.
func (r *recorder) move(to fate, ids []string, request func()) {
	r.locked(func() {
		for _, id := range ids {
			r.ledger.allow(id, to)
		}
	})
	request()
	r.locked(func() {
		for _, id := range ids {
			r.ledger[id] = []fate{to}
		}
	})
}

func (r *recorder) work(n *node) {
	n.create(deduplicated(2))
	r.locked(func() { r.created = true })
	for round := range 2 {
		var ids []string
		var batch []*api.Message
		for i := range 6 {
			ids = append(ids, fmt.Sprint("m", round, i))
			batch = append(batch, &api.Message{Id: ids[i], Body: make([]byte, 3000)})
		}
		r.move(ready, ids, func() { n.send(batch...) })

		for _, step := range []struct {
			action api.Action
			to     fate
		}{{api.Action_ACTION_COMPLETE, absent}, {api.Action_ACTION_DEAD_LETTER, dead}} {
			locked := n.receive(2)
			r.move(step.to, n.ids(locked), func() { require.Empty(n.t, n.settle(step.action, locked...)) })
		}
	}
	locked := n.receive(2)
	r.move(abandoned, n.ids(locked), func() { require.Empty(n.t, n.settle(api.Action_ACTION_ABANDON, locked...)) })
	r.record()
}

func (n *node) fates() map[string]fate {
	fates := map[string]fate{}
	for subqueue, byDeliveries := range map[api.Subqueue][]fate{
		api.Subqueue_SUBQUEUE_MAIN: {ready, abandoned}, api.Subqueue_SUBQUEUE_DEAD_LETTER: {1: dead},
	} {
		page, err := n.Peek(&api.PeekRequest{Entity: "q", Subqueue: subqueue}, 100)
		require.NoError(n.t, err)
		for _, d := range page.Deliveries {
			id := n.decode(d).Id
			require.NotContains(n.t, fates, id, "it is stored twice")
			fates[id] = byDeliveries[d.DeliveryCount]
		}
	}
	return fates
}

// atEachSync records a node's work, and checks a node started from each outage.
// The work's setup is not recorded.
func atEachSync(t *testing.T, setup func(*node), work func(*recorder, *node), check func(outage, *testing.T, *node)) {
	r := &recorder{outage: outage{fs: simdisk.New(), ledger: ledger{}}}
	watched := r.fs.Watched(func(op errorfs.Op) error {
		if simdisk.IsSync(op) {
			r.record()
		}
		return nil
	})
	opts := Options{Dir: "/data", NodeID: "test", Stores: 2, FS: watched, StallTimeout: sitePatience}
	n := foundNode(t, opts)
	setup(n)
	r.locked(func() { r.random = rand.New(rand.NewPCG(1, 2)) })
	work(r, n)
	n.Close()
	require.Greater(t, len(r.outages), 20)

	for i, o := range r.outages {
		if race.Enabled() && i%5 != 0 { // the run without the detector starts from them all
			continue
		}
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			opts.FS = o.fs
			check(o, t, openNode(t, opts))
		})
	}
}

func TestPowerLossAtEachSyncKeepsAllThatWasAcknowledged(t *testing.T) {
	atEachSync(t, func(*node) {}, (*recorder).work, outage.check)
}

// requireFates checks that each message is in one place, and one that its ledger allows.
func (o outage) requireFates(n *node, places map[fate][]*api.Delivery) {
	fates := map[string]fate{}
	for place, deliveries := range places {
		for _, id := range n.ids(deliveries) {
			require.NotContains(n.t, fates, id, "it is stored twice")
			require.Contains(n.t, o.ledger, id)
			fates[id] = place
		}
	}
	for id, allowed := range o.ledger {
		require.Contains(n.t, allowed, fates[id], id)
	}
}

func (n *node) awaitTransfers(names ...string) {
	for _, name := range names {
		n.await(name+" has passed all on", func() bool {
			e := n.get(name)
			return e.Counts.Transfer+e.Counts.DeadLetter == 0 && (e.Counts.Active+e.Counts.Locked == 0 || e.Settings.GetForwardTo() == "")
		})
	}
}

func TestPowerLossAtEachSyncForwardsExactlyOnce(t *testing.T) {
	atEachSync(t, func(n *node) {
		n.addQueue("end", &api.Settings{Fragments: new(uint32(2)), MaxMessageBytes: new(uint32(1024))})
		n.addTopic("t", nil)
		n.subscribe(subA, forwardTo("end"))
		n.addQueue("q", &api.Settings{Fragments: new(uint32(2)), ForwardTo: new("t")})
	}, func(r *recorder, n *node) {
		batch := append(scattered("m", 4), &api.Message{Id: "keyless"})
		r.move(moved, idsOf(batch), func() {
			r.move(dead, []string{"large"}, func() { n.post("q", append(batch, &api.Message{Id: "large", Body: make([]byte, 2000)})...) })
		})
		n.awaitTransfers("q", subA)
	}, func(o outage, _ *testing.T, n *node) {
		n.awaitTransfers("q", subA)
		o.requireFates(n, map[fate][]*api.Delivery{moved: n.look("end", mainQueue), dead: n.look(subA, transferDead)})
	})
}

func TestPowerLossAtEachSyncKeepsTransactionsWhole(t *testing.T) {
	batch := scattered("m", 4)
	atEachSync(t, func(n *node) {
		n.addQueue("end", fragments(3))
		n.addQueue("q", &api.Settings{Fragments: new(uint32(2)), ForwardDeadLettersTo: new("end")})
		n.post("q", batch...)
	}, func(r *recorder, n *node) {
		r.move(ready, idsOf(batch), func() {})
		for i, d := range n.receive(len(batch)) {
			m := n.decode(d)
			work := &api.Work{Settlements: completing(d), SendsVia: via("end", m)}
			if i == 0 {
				work = &api.Work{Settlements: settlements(api.Action_ACTION_DEAD_LETTER, d)}
			}
			r.move(moved, []string{m.Id}, func() { require.NoError(t, n.commit("q", work)) })
		}
		n.awaitTransfers("q")
	}, func(o outage, _ *testing.T, n *node) {
		n.awaitTransfers("q")
		if len(o.ledger) > 0 {
			o.requireFates(n, map[fate][]*api.Delivery{ready: n.look("q", mainQueue), moved: n.look("end", mainQueue)})
		}
	})
}

func (o outage) check(t *testing.T, n *node) {
	stores := n.ListStores()
	for _, s := range append(stores.Stores, stores.Catalog) {
		require.Equal(t, api.StoreState_STORE_STATE_SERVING, s.State, s.Reason)
	}
	if _, err := n.GetEntity(api.Kind_KIND_QUEUE, "q"); err != nil && !o.created {
		n.create(deduplicated(2))
	}
	fates := n.fates()
	for id := range fates {
		require.Contains(t, o.ledger, id)
	}
	for id, allowed := range o.ledger {
		require.Contains(t, allowed, fates[id], id)
		wasStored := fates[id] != absent || !slices.Equal(allowed, []fate{absent, ready})
		require.Equal(t, wasStored, n.send(&api.Message{Id: id})[0].Duplicate, id)
	}
}
