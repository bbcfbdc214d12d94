package broker

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func transaction(name string, work *api.Work) *api.CommitRequest {
	return &api.CommitRequest{Transaction: &api.CommitRequest_Id{Id: []byte(rand.Text()[:16])}, Entity: name, Work: work}
}

func (n *node) commit(name string, work *api.Work) error {
	_, err := n.Commit(transaction(name, work))
	return err
}

func completing(deliveries ...*api.Delivery) []*api.Settlement {
	return settlements(api.Action_ACTION_COMPLETE, deliveries...)
}

func via(name string, messages ...*api.Message) []*api.SendRequest {
	return []*api.SendRequest{{Entity: name, Messages: messages}}
}

func keyed(keys ...string) (messages []*api.Message) {
	for _, key := range keys {
		messages = append(messages, &api.Message{PartitionKey: key})
	}
	return messages
}

func TestTransactionHasOneKeyWhereverKeysLie(t *testing.T) {
	a, near, far := keyIn(1, 0), keyIn(1, 1), keyIn(2, 0)
	inEachShape(t, func(t *testing.T, n *node) {
		for _, c := range []struct {
			settles, sends []string
			allowed        bool
		}{
			{nil, nil, true},
			{[]string{""}, nil, true},
			{[]string{a, a}, []string{a, a}, true},
			{nil, []string{a, a}, true},
			{nil, []string{""}, false},
			{nil, []string{a, near}, false},
			{nil, []string{a, far}, false},
			{[]string{"", ""}, nil, false},
			{[]string{a, near}, nil, false},
			{[]string{a, far}, nil, false},
			{[]string{a}, []string{near}, false},
			{[]string{a}, []string{far}, false},
			{[]string{a}, []string{""}, false},
			{[]string{""}, []string{a}, false},
		} {
			n.addQueue("q", nil)
			if c.settles != nil {
				n.post("q", keyed(c.settles...)...)
			}
			err := n.commit("q", &api.Work{Settlements: completing(n.receive(9)...), Sends: keyed(c.sends...), SendsVia: via("q", keyed(far, "")...)})
			if c.allowed || n.width == 1 {
				require.NoError(t, err, c)
				n.awaitCounts("q", &api.Counts{Active: uint64(len(c.sends) + 2)})
			} else {
				require.ErrorIs(t, err, api.ErrNotAllowed, c)
				n.awaitCounts("q", &api.Counts{Locked: uint64(len(c.settles))})
			}
			n.remove("q")
		}
	})
}

func TestKeyThatARuleSetsDoesNotDecideATransaction(t *testing.T) {
	sent := keyIn(1, 0)
	for _, set := range []string{keyIn(1, 1), keyIn(2, 0)} {
		n := newNode(t, 1)
		n.addTopic("t", fragments(4))
		n.subscribe(subA, nil, &api.Rule{Name: "r", Action: "SET sys.PartitionKey = '" + set + "'"})
		n.post("t", keyed(sent)...)
		done := completing(n.take(subA, mainQueue, nil, 1)...)
		require.ErrorIs(t, n.commit(subA, &api.Work{Settlements: done, Sends: keyed(set)}), api.ErrNotAllowed)
		require.NoError(t, n.commit(subA, &api.Work{Settlements: done, Sends: keyed(sent)}))
	}
}

func TestTransactionIsAllOrNothing(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", withSessions())
		n.addQueue("out", nil)
		n.post("q", inSession("s", 2)...)
		s := n.accept("q", nil)
		locked := n.take("q", mainQueue, s, 2)
		n.end("q", api.Action_ACTION_COMPLETE, locked[1])
		good := &api.Work{
			Settlements: completing(locked[0]), Sends: append(inSession("s", 1), n.scheduled(time.Hour, inSession("s", 1)...)...),
			SendsVia:     via("out", scattered("v", 4)...),
			SessionState: &api.SetSessionStateRequest{SessionToken: s.Token, State: &api.SessionState{Data: []byte("done")}},
		}
		for kind, spoil := range map[*api.Error]func(*api.Work){
			api.ErrLockLost:        func(w *api.Work) { w.Settlements = completing(locked...) },
			api.ErrInvalidArgument: func(w *api.Work) { w.Settlements = completing(locked[0], locked[0]) },
			api.ErrTooLarge:        func(w *api.Work) { w.Sends[1].Body = make([]byte, 2<<20) },
			api.ErrNotFound:        func(w *api.Work) { w.SendsVia[0].Entity = "missing" },
			api.ErrSessionLockLost: func(w *api.Work) { w.SessionState.SessionToken[15]++ },
		} {
			bad := good.CloneVT()
			spoil(bad)
			require.ErrorIs(t, n.commit("q", bad), kind)
			n.awaitCounts("q", &api.Counts{Locked: 1})
		}
		require.NoError(t, n.commit("q", good))
		n.awaitCounts("q", &api.Counts{Active: 1, Scheduled: 1})
		n.awaitCounts("out", &api.Counts{Active: 4})
		state, err := n.held("q", s).State()
		require.NoError(t, err)
		require.Equal(t, "done", string(state.Data))
	})
}

func (n *node) begin(work *api.Work) *api.CommitRequest {
	n.t.Helper()
	open, err := n.BeginTransaction("q")
	require.NoError(n.t, err)
	open, err = n.AddToTransaction(open.Token, work)
	require.NoError(n.t, err)
	return &api.CommitRequest{Transaction: &api.CommitRequest_Token{Token: open.Token}}
}

func TestRetriedCommitGetsItsFirstResult(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		store := n.addQueue("q", nil).Fragments[n.width-1].Store
		key := keyIn(3, 0)
		n.post("q", keyed(key, key)...)
		locked := n.receive(2)
		work := func(d *api.Delivery) *api.Work {
			return &api.Work{Settlements: completing(d), Sends: keyed(key), SendsVia: via("q", keyed("")...)}
		}
		requests := []*api.CommitRequest{transaction("q", work(locked[0])), n.begin(work(locked[1]))}
		refused, lost := n.begin(work(locked[0])), n.begin(&api.Work{Sends: keyed(key)})
		var numbers []uint64
		for attempt := range 3 {
			if attempt == 2 {
				n.restart()
				n.setEnabled(store, false)
				_, err := n.Commit(requests[1])
				require.ErrorIs(t, err, api.ErrStoreUnavailable)
				require.True(t, api.AsError(err).OutcomeUnknown)
				n.setEnabled(store, true)
			}
			for i, request := range requests {
				response, err := n.Commit(request.CloneVT())
				require.NoError(t, err)
				numbers = append(numbers, response.Results[0].Sequence)
				require.Equal(t, numbers[i], response.Results[0].Sequence)
			}
			_, err := n.Commit(refused)
			require.ErrorIs(t, err, api.ErrLockLost)
		}
		require.ErrorIs(t, n.Rollback(requests[1].GetToken()), api.ErrNotAllowed)
		require.NoError(t, n.Rollback(lost.GetToken()))
		_, err := n.Commit(lost)
		requireError(t, err, api.ErrOutcomeUnknown, "rolled back")
		n.awaitCounts("q", &api.Counts{Active: 4})
	})
}

func TestOpenTransactionIsBounded(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", &api.Settings{MaxMessageBytes: new(uint32(api.MaxTransactionBytes))})
		n.post("q", keyed("k")...)
		work := &api.Work{Settlements: completing(n.receive(1)...), Sends: keyed("k")}

		dropped := n.begin(work)
		require.NoError(t, n.Rollback(dropped.GetToken()))
		_, err := n.Commit(dropped)
		requireError(t, err, api.ErrNotFound, "rolled back")
		n.awaitCounts("q", &api.Counts{Locked: 1})

		kept := n.begin(work)
		for _, large := range [][]*api.Message{keyed(make([]string, api.MaxTransactionItems)...), {{Body: make([]byte, api.MaxTransactionBytes)}}} {
			_, err = n.AddToTransaction(kept.GetToken(), &api.Work{Sends: large})
			requireError(t, err, api.ErrTooLarge, "limit is")
		}
		_, err = n.Commit(kept)
		require.NoError(t, err)
		require.ErrorIs(t, n.Rollback(kept.GetToken()), api.ErrNotAllowed)

		late := n.begin(&api.Work{Sends: keyed("k")})
		n.pass(api.MaxTransactionTime)
		_, err = n.Commit(late)
		requireError(t, err, api.ErrNotFound, "was open for 2m")
		n.awaitCounts("q", &api.Counts{Active: 1})

		orphan := n.begin(&api.Work{Sends: keyed("k")})
		n.remove("q")
		n.addQueue("q", nil)
		_, err = n.Commit(orphan)
		require.ErrorIs(t, err, api.ErrNotFound)
	})
}

func TestFullEntityTakesOnlyTransactionsThatDrainIt(t *testing.T) {
	n := newNode(t, 1)
	n.addQueue("q", &api.Settings{MaxSizeBytes: new(uint64(1))})
	n.addQueue("out", nil)
	n.post("q", keyed("k")...)
	for _, work := range []*api.Work{{Sends: keyed("k")}, {SendsVia: via("out", keyed("k")...)}} {
		err := n.commit("q", work)
		requireError(t, err, api.ErrEntityFull, "begin another transaction")
		require.False(t, api.AsError(err).Retryable, "its id keeps this result")
	}
	require.NoError(t, n.commit("q", &api.Work{Settlements: completing(n.receive(1)...), SendsVia: via("out", keyed("k")...)}))
	n.awaitCounts("q", &api.Counts{})
	n.post("q", keyed("k")...)
}

func TestTransactionsWithAStoreDown(t *testing.T) {
	n := newTimedNode(t)
	n.create(fragments(4))
	up, down := keyIn(0, 0), keyIn(2, 0)
	n.setEnabled(1, false)
	blocked := transaction("q", &api.Work{Sends: keyed(down)})
	_, err := n.Commit(blocked)
	requireError(t, err, api.ErrStoreUnavailable, "fragment 2")
	require.NoError(t, n.commit("q", &api.Work{Sends: keyed(up), SendsVia: via("q", keyed(down)...)}))
	n.awaitCounts("q", &api.Counts{Active: 1, Transfer: 1})

	n.setEnabled(1, true)
	_, err = n.Commit(blocked)
	require.NoError(t, err)
	n.awaitCounts("q", &api.Counts{Active: 3})
}
