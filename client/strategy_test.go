package client_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

func ofUser(tenant string, user int, id string) *client.Message {
	return &client.Message{ID: id, Properties: client.Properties{"tenant": client.ValueOf(tenant), "user": client.ValueOf(user)}}
}

func (r *rig) changeKeys(settings ...client.Setting) *client.Entity {
	r.t.Helper()
	r.update(settings...)
	e, err := r.Queues().AwaitHandover(r.ctx, "q", func(h *client.Handover) bool { return h.Stage == api.Handover_STAGE_DRAINING })
	require.NoError(r.t, err)
	return e
}

// throughPinsAndSpreads calls send after each change to where the tenant "acme" goes, and checks the fragments that it used.
func (r *rig) throughPinsAndSpreads(by string, send func(step int) (used map[int]bool)) {
	for step, c := range []struct {
		change    client.Setting
		fragments int
	}{
		{client.Metadata("as it was made"), 1},
		{client.AddHotKey(&client.HotKey{Key: "acme", Fragments: 2, By: by}), 2},
		{client.AddPin(&client.Pin{Key: "ac", Prefix: true, Fragments: 2}), 2},
		{client.RemoveHotKey("acme"), 1},
		{client.RemovePin(&client.Pin{Key: "ac", Prefix: true}), 1},
	} {
		e := r.changeKeys(c.change)
		used := send(step)
		assert.Len(r.t, used, c.fragments, step)
		for index := range used {
			assert.Equal(r.t, len(e.Settings.Pins.Items) > 0, e.Fragments[index].Pin != nil)
		}
	}
}

const acmeUsers = 8

func (r *rig) sendForEachUser(step int) (sent []*client.Message, used map[int]bool) {
	used = map[int]bool{}
	for user := range acmeUsers {
		sent = append(sent, ofUser("acme", user, fmt.Sprint(user, "/", step)))
		result, err := r.sender.Send(r.ctx, sent[user])
		require.NoError(r.t, err)
		used[result.Fragment()] = true
	}
	return sent, used
}

func TestOrderFollowsAKeyThroughPinsAndSpreads(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(4), client.KeyExpr("tenant"))
	total := 0
	r.throughPinsAndSpreads("user", func(step int) map[int]bool {
		sent, used := r.sendForEachUser(step)
		total += len(sent)
		return used
	})
	receiver, next := r.Receiver("q"), make([]int, acmeUsers)
	for range total {
		m := r.receiveOne(receiver)
		user := m.Properties["user"].GetInt64()
		require.Equal(t, fmt.Sprint(user, "/", next[user]), m.ID)
		next[user]++
		require.NoError(t, m.Complete(r.ctx))
	}
}

func TestDuplicatesFollowAKeyThroughPinsAndSpreads(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(4), client.KeyExpr("tenant"), client.DedupWindow(time.Hour))
	_, err := r.Queues().Update(r.ctx, "q", client.AddHotKey(&client.HotKey{Key: "acme", Fragments: 2, By: "user"}))
	requireError(t, err, client.ErrInvalidArgument, surelyFailed, "a duplicate with another value of user")
	var earlier []*client.Message
	r.throughPinsAndSpreads("", func(step int) map[int]bool {
		again, err := r.sender.SendBatch(r.ctx, earlier)
		require.NoError(t, err)
		for _, result := range again {
			require.True(t, result.Duplicate, "%s in step %d", result.ID, step)
		}
		sent, used := r.sendForEachUser(step)
		earlier = append(earlier, sent...)
		return used
	})
}

func TestConcurrentKeyChangesAreAllKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(2))
	var changes errgroup.Group
	for _, key := range numbered(3) {
		changes.Go(func() error {
			for {
				_, err := r.Queues().Update(r.ctx, "q", client.AddHotKey(&client.HotKey{Key: key, Fragments: 2}))
				if !errors.Is(err, client.ErrNotAllowed) { // another's handover has been slow
					return err
				}
			}
		})
	}
	require.NoError(t, changes.Wait())
	e, err := r.Queues().Get(r.ctx, "q")
	require.NoError(t, err)
	assert.Len(t, e.Settings.HotKeys.Items, 3)
}

func TestPinGetsTheStoreThatItAsksFor(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(2), client.Pins(&client.Pin{Key: "a", Store: new(uint32(0))}))
	var stores []uint32
	for _, f := range r.changeKeys(client.Fragments(3), client.AddPin(&client.Pin{Key: "b", Store: new(uint32(0))})).Fragments {
		stores = append(stores, f.Store)
	}
	assert.Equal(t, []uint32{1, 1, 0, 1, 0}, stores)
	_, err := r.Queues().Update(r.ctx, "q", client.AddPin(&client.Pin{Key: "c", Store: new(uint32(2))}))
	requireError(t, err, client.ErrInvalidArgument, surelyFailed, "asks for store 2")
}

func TestTransactionOnASpreadKeyIsRefusedByRuleAndNotByLuck(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(2), client.KeyExpr("tenant"),
		client.HotKeys(&client.HotKey{Key: "by", Fragments: 2, By: "user"}, &client.HotKey{Key: "any", Fragments: 2}))
	receiver := r.Receiver("q")
	take := func(tenant string, user int) *client.Received {
		r.send(ofUser(tenant, user, ""))
		return r.receiveOne(receiver)
	}
	commit := func(transaction *client.Transaction) error {
		_, err := transaction.Commit(r.ctx)
		return err
	}
	by, loose := take("by", 0), take("any", 0)
	for user := 1; user < 8; user++ {
		requireError(t, commit(r.Begin("q").Complete(by).Send(ofUser("by", user, ""))), client.ErrNotAllowed, surelyFailed, "spread by an expression")
		requireError(t, commit(r.Begin("q").Complete(loose).Send(ofUser("any", user, ""))), client.ErrNotAllowed, surelyFailed, "spread without order")
	}
	require.NoError(t, commit(r.Begin("q").Complete(by).Send(ofUser("by", 0, ""))))
	require.NoError(t, commit(r.Begin("q").Complete(loose).SendVia("q", ofUser("any", 0, ""))))
	requireError(t, commit(r.Begin("q").SendVia("q", &client.Message{ToFragment: new(uint32(0))})), client.ErrNotAllowed, surelyFailed, "cannot name")
}

func TestSessionsUnderAKeyExpression(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(8), client.Sessions(), client.KeyExpr("prefix(key, 4)"), client.Pins(&client.Pin{Key: "1001"}))
	for _, id := range []string{"1001_a", "1001_b", "2002_a"} {
		r.send(&client.Message{ID: id, SessionID: id})
		session, err := r.AcceptSession(r.ctx, "q", id)
		require.NoError(t, err)
		assert.Equal(t, id != "2002_a", r.fetch(session, id)[0].Fragment() == 8)
	}
}

func TestTopicAndItsSessionsAreCheckedWhicheverComesFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.create(r.Topics(), "computed", client.Fragments(2), client.KeyExpr("tenant"))
	_, err := r.Subscriptions("computed").Create(r.ctx, "s", client.Sessions())
	requireError(t, err, client.ErrInvalidArgument, surelyFailed, "the key expression reads tenant")

	r.create(r.Topics(), "t", client.Fragments(2), client.KeyExpr("prefix(sys.SessionId, 1)"))
	r.create(r.Subscriptions("t"), "s", client.Sessions(), client.Rules(&client.Rule{Name: "r", Action: "SET sys.SessionId = sys.PartitionKey"}))
	_, err = r.Topics().Update(r.ctx, "t", client.AddHotKey(&client.HotKey{Key: "a", Fragments: 2}))
	requireError(t, err, client.ErrInvalidArgument, surelyFailed, `"t/subscriptions/s" rules that out: sessions need`)

	r.create(r.Topics(), "keyed", client.Fragments(2))
	r.create(r.Subscriptions("keyed"), "plain")
	r.create(r.Subscriptions("keyed"), "s", client.OrderedByKey())
	_, err = r.Topics().Update(r.ctx, "keyed", client.AddHotKey(&client.HotKey{Key: "a", Fragments: 2}))
	requireError(t, err, client.ErrInvalidArgument, surelyFailed, `"keyed/subscriptions/s" rules that out: ordering by key`)

	// It goes by "ab", and the session of that id by "a".
	_, err = r.Sender("t").Send(r.ctx, &client.Message{ID: "stray", PartitionKey: "ab"})
	require.NoError(t, err)
	assert.Equal(t, []string{"stray"}, idsOf(r.storedIn("t/subscriptions/s", client.DeadLetters())))
}

func TestForwardingGoesByTheTargetsStrategy(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Fragments(2), client.KeyExpr("number(sys.Label)"), client.PartitionBy("number(key) % fragments"))
	r.create(r.Queues(), "source", client.Fragments(4), client.ForwardTo("q"))
	_, err := r.Sender("source").SendBatch(r.ctx, []*client.Message{{ID: "bad", Subject: "tea"}, {ID: "good", Subject: "7", ToFragment: new(uint32(3))}})
	require.NoError(t, err)
	assert.Equal(t, 1, r.fetch(r.Receiver("q"), "good")[0].Fragment())
	assert.Contains(t, r.fetch(r.Receiver("source", client.TransferDeadLetters()), "bad")[0].DeadLetterDescription, "'tea' is not a number")
}
