package client_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

func TestReceiverOutlastsAStreamThatItEndsAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := r.sender.Send(r.ctx, &client.Message{ID: "m"})
	require.NoError(t, err)
	receiver := r.Receiver("q")
	receiver.GoStale()
	require.Equal(t, "m", r.receiveOne(receiver).ID)
}
