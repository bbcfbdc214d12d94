package client_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

func TestProcessSessionsFetchesWhatItsAcceptHadNoRoomFor(t *testing.T) {
	t.Parallel()
	r := newRig(t, client.Sessions(), client.MaxMessageSize(4<<20))
	for id, bytes := range []int{2 << 20, 1} {
		_, err := r.sender.Send(r.ctx, &client.Message{ID: "a/" + numbered(2)[id], SessionID: "a", Body: make([]byte, bytes)})
		require.NoError(t, err)
	}
	p := r.processSessions(r.Client, succeed)
	r.awaitEmpty()
	p.finish(t)
	require.Equal(t, numbered(2), numbersIn("a", p.ids))
	require.Empty(t, p.errs)
}
