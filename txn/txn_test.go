package txn

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func sends(n, bytes int) *api.Work {
	work := &api.Work{}
	for m := (&api.Message{Body: make([]byte, bytes)}); len(work.Sends) < n; {
		work.Sends = append(work.Sends, m)
	}
	return work
}

func begin(t *testing.T, r *Registry) []byte {
	t.Helper()
	begun, err := r.Begin("q")
	require.NoError(t, err)
	return begun.Token
}

// commit returns how many sends were carried out by this call.
func commit(r *Registry, token []byte, last *api.Work) (sent int, err error) {
	_, err = r.Commit(token, last, func(_ string, work *api.Work) (*api.CommitResponse, error) {
		sent = len(work.Sends)
		return &api.CommitResponse{}, nil
	})
	return sent, err
}

func TestWorkIsCommittedOnce(t *testing.T) {
	clock := clockwork.NewFakeClock()
	r := NewRegistry(clock)
	token := begin(t, r)
	_, err := r.Add(token, sends(2, 0))
	require.NoError(t, err)
	for _, want := range []int{3, 0} {
		sent, err := commit(r, token, sends(1, 0))
		require.NoError(t, err)
		require.Equal(t, want, sent)
	}
	require.ErrorIs(t, r.Rollback(token), api.ErrNotAllowed)
	_, err = r.Add(token, sends(1, 0))
	require.ErrorIs(t, err, api.ErrNotFound)

	clock.Advance(api.MaxRetryTime + time.Second)
	r.Expire()
	_, err = commit(r, token, nil)
	require.ErrorIs(t, err, api.ErrOutcomeUnknown)
}

func TestRolledBackOrExpiredWorkIsNeverCommitted(t *testing.T) {
	clock := clockwork.NewFakeClock()
	r := NewRegistry(clock)
	rolledBack, expired := begin(t, r), begin(t, r)
	require.NoError(t, r.Rollback(rolledBack))
	require.NoError(t, r.Rollback(rolledBack))
	clock.Advance(api.MaxTransactionTime - time.Second)
	_, err := r.Add(expired, sends(1, 0))
	require.NoError(t, err)
	clock.Advance(time.Second)
	for _, token := range [][]byte{rolledBack, expired} {
		sent, err := commit(r, token, sends(1, 0))
		require.ErrorIs(t, err, api.ErrNotFound)
		require.Zero(t, sent)
	}
}

func TestWorkOverALimitLeavesTheTransactionAsItWas(t *testing.T) {
	r := NewRegistry(clockwork.NewFakeClock())
	token := begin(t, r)
	_, err := r.Add(token, sends(1, api.MaxTransactionBytes))
	require.ErrorIs(t, err, api.ErrTooLarge)
	_, err = r.Add(token, sends(api.MaxTransactionItems, 0))
	require.NoError(t, err)
	_, err = commit(r, token, sends(1, 0))
	require.ErrorIs(t, err, api.ErrTooLarge)
	sent, err := commit(r, token, nil)
	require.NoError(t, err)
	require.Equal(t, api.MaxTransactionItems, sent)
}

func TestExpiryMakesRoomInAFullRegistry(t *testing.T) {
	clock := clockwork.NewFakeClock()
	r, work := NewRegistry(clock), sends(1, 4<<20)
	for range MaxOpenBytes / work.SizeVT() {
		_, err := r.Add(begin(t, r), work)
		require.NoError(t, err)
	}
	_, err := r.Add(begin(t, r), work)
	require.ErrorIs(t, err, api.ErrLimitExceeded)
	for r.open < MaxOpen {
		begin(t, r)
	}
	_, err = r.Begin("q")
	require.ErrorIs(t, err, api.ErrLimitExceeded)

	clock.Advance(api.MaxTransactionTime)
	r.Expire()
	_, err = r.Add(begin(t, r), work)
	require.NoError(t, err)
}

func TestCheckKeys(t *testing.T) {
	settle, send := Key{Text: "a", Keyed: true}, Key{Text: "a", Keyed: true, Send: true}
	for name, keys := range map[string][]Key{
		"nothing":                nil,
		"one key":                {settle, send, settle},
		"one keyless settlement": {{}},
		"the empty session id":   {{Keyed: true}, {Keyed: true, Send: true}},
	} {
		require.Nil(t, CheckKeys(keys), name)
	}
	for name, keys := range map[string][]Key{
		"two keys":                  {settle, {Text: "b", Keyed: true, Send: true}},
		"a keyless send":            {{Send: true}},
		"two keyless settlements":   {{}, {}},
		"keyless, then keyed":       {{}, send},
		"the empty id, and keyless": {{Keyed: true}, {}},
	} {
		require.ErrorIs(t, CheckKeys(keys), api.ErrNotAllowed, name)
	}
}
