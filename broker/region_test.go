package broker

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
)

// The stores of a regional node: 0 has no region, 1 and 2 are in eu, and 3 and 4 in us.
var storeRegions = []string{"", "eu", "eu", "us", "us"}

// newRegionalNode ends its test by searching every store's files for other regions' messages.
func newRegionalNode(t *testing.T) *node {
	t.Parallel()
	n := foundNode(t, Options{Stores: 1, FS: vfs.NewMem(), Clock: clockwork.NewFakeClock(), Cluster: cluster.New(cluster.Options{
		Node: &catalogpb.Node{Id: "test", Name: "test", Regions: []string{"eu", "us"}},
	})})
	n.width = 2
	t.Cleanup(func() {
		found := 0
		for id, own := range storeRegions {
			files := n.storeFiles(id)
			for _, region := range []string{"eu", "us"} {
				if bytes.Contains(files, []byte(secretOf(region))) {
					require.Equal(t, own, region, "store %d has held a message of %s", id, region)
					found++
				}
			}
		}
		require.NotZero(t, found, "the search finds nothing")
	})
	return n
}

func (n *node) storeFiles(id int) (all []byte) {
	disk, dir := n.opts.FS, n.opts.Store(id).Dir
	names, err := disk.List(dir)
	require.NoError(n.t, err)
	for _, name := range names {
		file, err := disk.Open(disk.PathJoin(dir, name))
		if err != nil {
			require.ErrorIs(n.t, err, fs.ErrNotExist)
			continue
		}
		data, _ := io.ReadAll(file) // a directory has none
		all = append(all, data...)
		require.NoError(n.t, file.Close())
	}
	return all
}

func secretOf(region string) string { return "secret-of-" + strings.ToLower(region) }

// from makes a message of a region, which its id, body and any key all give away.
func from(region, key string) *api.Message {
	m := withProperty("region", api.ValueOf(region))
	m.Id, m.Body = secretOf(region)+api.NewMessageID(), []byte(secretOf(region))
	m.PartitionKey = key
	return m
}

func inRegions(names ...string) *api.Settings {
	return &api.Settings{RegionBy: new("region"), Regions: &api.Regions{Items: names}}
}

func (n *node) regionOfSent(m *api.Message) string {
	n.t.Helper()
	sequence := n.post("q", m)[0]
	f := n.queue().Fragments[api.FragmentOf(sequence)]
	require.Equal(n.t, storeRegions[f.Store], f.Region)
	return f.Region
}

func (n *node) createError(name string, settings *api.Settings) error {
	_, err := n.CreateEntity(&api.CreateEntityRequest{Name: name, Settings: settings})
	return err
}

func (n *node) updateError(name string, settings *api.Settings) error {
	_, err := n.UpdateEntity(&api.UpdateEntityRequest{Name: name, Settings: settings})
	return err
}

func TestMessagesStayInTheirRegionThroughFailures(t *testing.T) {
	n := newRegionalNode(t)
	n.addQueue("q", inRegions("US", "eu"))
	for _, f := range n.addQueue("anywhere", nil).Fragments {
		require.Zero(t, f.Store)
	}
	for i := range 8 {
		require.Equal(t, "eu", n.regionOfSent(from("EU", fmt.Sprint("key", i))))
		require.Equal(t, "us", n.regionOfSent(from("us", "")))
	}
	requireError(t, n.refusal("q", &api.Message{}), api.ErrInvalidArgument, "names no region", "eu, us")
	requireError(t, n.refusal("q", from("asia", "")), api.ErrInvalidArgument, `unknown region: region is "asia"`)
	astray := from("us", "")
	astray.Fragment = new(uint32(0))
	requireError(t, n.refusal("q", astray), api.ErrNotAllowed, `its region "us" has fragments 2, 3`)

	n.setEnabled(1, false)
	for range 4 {
		require.Equal(t, "eu", n.regionOfSent(from("eu", "")))
	}
	n.setEnabled(2, false)
	results := n.try(from("us", ""), from("eu", ""), from("us", ""))
	require.Nil(t, results[0].Error)
	require.ErrorIs(t, results[1].Error, api.ErrStoreUnavailable)
	require.Nil(t, results[2].Error)
}

func TestRegionsGrowWithTheirKeysAndRecords(t *testing.T) {
	n := newRegionalNode(t)
	settings := inRegions("eu")
	settings.DedupWindow = durationpb.New(time.Hour)
	n.addQueue("q", settings)
	var sent []*api.Message
	send := func(region string) {
		for i := range 16 {
			sent = append(sent, from(region, fmt.Sprint("key", i)))
			require.Equal(t, region, n.regionOfSent(sent[len(sent)-1]))
		}
	}
	send("eu")
	n.update("q", inRegions("eu", "us"))
	n.awaitHandedOver("q")
	send("us")
	n.resize("q", 5)
	for _, result := range n.send(sent...) {
		require.True(t, result.Duplicate)
	}
	n.update("q", &api.Settings{Pins: &api.Pins{Items: []*api.Pin{{Key: "key1"}}}})
	n.await("the routing changes", func() bool { return n.entityByName("q").definition().Handover == nil })
	send("eu")
	send("us")
	require.Len(t, n.queue().Fragments, 12)

	byKey := func(messages []*api.Message) map[string][]string {
		ids := map[string][]string{}
		for _, m := range messages {
			key := string(m.Body) + m.PartitionKey
			ids[key] = append(ids[key], m.Id)
		}
		return ids
	}
	var received []*api.Message
	for len(received) < len(sent) {
		var taken []*api.Delivery
		n.await("a message comes", func() bool { taken = n.receive(100); return len(taken) > 0 })
		for _, d := range taken {
			received = append(received, n.decode(d))
		}
		n.end("q", api.Action_ACTION_COMPLETE, taken...)
	}
	require.Equal(t, byKey(sent), byKey(received))
	requireError(t, n.updateError("q", inRegions("us")), api.ErrInvalidArgument, "can only be added")
}

func TestForwardingNeverLeavesTheRegion(t *testing.T) {
	n := newRegionalNode(t)
	n.addQueue("anywhere", nil)
	n.addQueue("only-eu", inRegions("eu"))
	n.addQueue("both", inRegions("eu", "us"))
	n.addQueue("q", inRegions("eu", "us"))
	n.addTopic("t", inRegions("eu"))
	requireError(t, n.updateError("q", forwardTo("anywhere")), api.ErrNotAllowed, `"anywhere" has no fragments in region "eu"`)
	requireError(t, n.updateError("q", &api.Settings{ForwardDeadLettersTo: new("only-eu")}), api.ErrNotAllowed, `region "us"`)
	requireError(t, n.createError("t/subscriptions/s", forwardTo("anywhere")), api.ErrNotAllowed, "cannot forward there")
	n.subscribe("t/subscriptions/s", forwardTo("only-eu"))
	requireError(t, n.updateError("t", inRegions("eu", "us")), api.ErrNotAllowed, `"only-eu" has no fragments in region "us"`)

	n.update("q", forwardTo("both"))
	n.post("q", from("eu", ""), from("us", "key"))
	n.awaitCounts("both", &api.Counts{Active: 2})

	// What cannot be known when it is set up: a target that is made anew, and a rule that changes the region.
	n.remove("both")
	n.addQueue("both", nil)
	n.post("q", from("eu", ""), from("us", "key"))
	n.awaitCounts("q", &api.Counts{TransferDeadLetter: 2})
	require.Equal(t, reasonOtherRegion, n.look("q", api.Subqueue_SUBQUEUE_TRANSFER_DEAD_LETTER)[0].DeadLetterReason)
	n.addQueue("far", inRegions("eu", "us"))
	n.must(n.CreateEntity(&api.CreateEntityRequest{
		Name: "t/subscriptions/moving", Settings: forwardTo("far"), Rules: []*api.Rule{{Name: "r", Action: "SET region = 'us'"}},
	}))
	n.post("t", from("eu", ""))
	n.awaitCounts("t/subscriptions/moving", &api.Counts{TransferDeadLetter: 1})
}

func TestTransactionKeepsToOneRegion(t *testing.T) {
	n := newRegionalNode(t)
	n.addQueue("anywhere", nil)
	n.addQueue("q", inRegions("eu", "us"))
	n.addQueue("next", inRegions("eu", "us"))
	n.resize("q", 3) // after which a send for another fragment would go through the outbox
	n.awaitHandedOver("q")
	n.post("q", from("eu", "key"))
	taken := completing(n.receive(1)...)
	for _, work := range []*api.Work{
		{Settlements: taken, Sends: []*api.Message{from("us", "key")}},
		{Settlements: taken, SendsVia: via("next", from("us", ""))},
		{Settlements: taken, SendsVia: via("anywhere", from("eu", ""))},
		{SendsVia: via("next", from("eu", ""), from("us", ""))},
	} {
		requireError(t, n.commit("q", work), api.ErrNotAllowed, "this one belongs to region eu")
	}
	requireError(t, n.commit("anywhere", &api.Work{SendsVia: via("next", from("eu", ""))}), api.ErrNotAllowed, "belongs to no region")

	require.NoError(t, n.commit("q", &api.Work{Settlements: taken, Sends: []*api.Message{from("eu", "key")}, SendsVia: via("next", from("eu", ""))}))
	for range 8 {
		require.NoError(t, n.commit("q", &api.Work{SendsVia: via("next", from("us", ""))}))
	}
	n.awaitCounts("next", &api.Counts{Active: 9})
}

func TestSessionIDMustGiveTheRegion(t *testing.T) {
	n := newRegionalNode(t)
	settings := inRegions("eu", "us")
	n.addTopic("t", settings.CloneVT())
	requireError(t, n.createError("t/subscriptions/s", withSessions()), api.ErrInvalidArgument, "region-by reads")
	settings.Sessions = new(true)
	requireError(t, n.createError("q", settings), api.ErrInvalidArgument, "region-by reads")

	settings.RegionBy = new("split(key, '-', 1)")
	n.addQueue("q", settings)
	m := from("us", "")
	m.SessionId = new("us-7")
	require.Equal(t, "us", n.regionOfSent(m))
	require.Equal(t, []string{m.Id}, n.ids(n.take("q", mainQueue, n.accept("q", m.SessionId), 1)))
	_, err := n.AcceptSession(t.Context(), "q", new("asia-7"), "")
	requireError(t, err, api.ErrInvalidArgument, "unknown region")
}

func TestRegionalSettingsAreChecked(t *testing.T) {
	n := newRegionalNode(t)
	n.addQueue("q", &api.Settings{Regions: &api.Regions{Items: []string{"us"}}})
	unnamed := from("us", "")
	unnamed.Properties = nil
	require.Equal(t, "us", n.regionOfSent(unnamed))

	pinned := func(s *api.Settings, store uint32) *api.Settings {
		s.Fragments, s.Pins = new(uint32(2)), &api.Pins{Items: []*api.Pin{{Key: "big", Store: &store}}}
		return s
	}
	for says, settings := range map[string]*api.Settings{
		`region "asia" has no stores`:     inRegions("eu", "asia"),
		`bad region "e u"`:                inRegions("e u"),
		"region-by needs regions":         inRegions(),
		"several regions need region-by":  {Regions: inRegions("eu", "us").Regions},
		"cannot name one store":           pinned(inRegions("eu", "us"), 1),
		"that can take it are [1 2]":      pinned(inRegions("eu"), 3),
		"stores that can take it are [0]": pinned(&api.Settings{}, 3),
	} {
		requireError(t, n.createError("other", settings), api.ErrInvalidArgument, says)
	}
	n.addQueue("anywhere", nil)
	requireError(t, n.updateError("anywhere", inRegions("eu")), api.ErrInvalidArgument, "fixed at creation")
}

func TestOperatorCannotTakeAMessageOutOfItsRegion(t *testing.T) {
	n := newRegionalNode(t)
	n.addQueue("anywhere", nil)
	n.addQueue("q", inRegions("eu", "us"))
	n.post("q", from("eu", ""))
	n.end("q", api.Action_ACTION_DEAD_LETTER, n.receive(1)...)
	const dead = api.Subqueue_SUBQUEUE_DEAD_LETTER
	_, err := n.StartRedrive(t.Context(), &api.StartRedriveRequest{Entity: "q", Subqueue: dead, Target: "anywhere"})
	requireError(t, err, api.ErrNotAllowed, `no fragments in region "eu"`)
	_, err = n.FixMessage(&api.FixMessageRequest{
		Entity: "q", Subqueue: dead, Sequence: n.look("q", dead)[0].Sequence, Fix: api.Fix_FIX_RESEND, Replacement: from("us", ""),
	})
	requireError(t, err, api.ErrNotAllowed, "must belong to region eu")

	for _, store := range []uint32{0, 3} {
		_, err = n.MoveFragment(&api.MoveFragmentRequest{Entity: "q", Store: store})
		requireError(t, err, api.ErrNotAllowed, "not of one region")
	}
	n.beginMove("q", 0, n.storesOf("q")[1])
	n.awaitMoves()
	begun, err := n.RebalanceStores(&api.RebalanceStoresRequest{})
	require.NoError(t, err)
	require.Len(t, begun.Moves, 1)
	n.awaitMoves()
	require.ElementsMatch(t, []uint32{1, 2}, n.storesOf("q")[:2])
}
