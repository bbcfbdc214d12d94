package azure

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func TestAConnectionIsListedWithItsLocks(t *testing.T) {
	r := newRig(t)
	r.queue("q")
	c := r.sdk()
	r.send(r.sender(c, "q"), "tea")
	r.receiveOne(r.receiver(c, "q"))

	list := func() []*api.Connection {
		return must(r.own.Monitor().Connections(r.ctx, &api.ListConnectionsRequest{Entity: "q"}))(r).Connections
	}
	require.Len(t, list(), 1)
	listed := list()[0]
	assert.Equal(t, "amqp MSGolangClient", listed.Protocol+" "+listed.Client)
	assert.NotEmpty(t, listed.Key)
	assert.Equal(t, []string{"q", "q"}, append(listed.SendsTo, listed.ReceivesFrom...))
	assert.Equal(t, listed.Address, must(r.own.Monitor().Locks(r.ctx, &api.ListLocksRequest{Entity: "q"}))(r).Messages[0].Holder)

	r.ok(c.Close(r.ctx))
	r.eventually(func() bool { return len(list()) == 0 })
}
