package broker

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func TestMessagesAndSettlementsSurviveARestart(t *testing.T) {
	n := foundNode(t, Options{Dir: t.TempDir(), Stores: 4})
	require.True(t, n.CanSend())
	n.create(fragments(4))
	sent := n.sendKeyless(8)

	first := n.receive(3)
	require.Len(t, first, 3)
	require.Empty(t, n.settle(api.Action_ACTION_COMPLETE, first...))
	require.Len(t, n.receive(2), 2)

	n.restart()
	require.ElementsMatch(t, sent, append(n.ids(first), n.drain()...))
	require.Zero(t, n.queue().Counts.Bytes)
}
