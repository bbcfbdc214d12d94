package client_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/busd/busd/api"
	"github.com/busd/busd/busdtest"
	"github.com/busd/busd/client"
)

func TestAnImportRequestThatIsRepeatedStoresNothingTwice(t *testing.T) {
	t.Parallel()
	b := busdtest.Start(t)
	b.Queue("q", client.Fragments(4))
	conn, err := grpc.NewClient(b.Node.Addr(), grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()
	request := &api.ImportRequest{Entity: "q", Id: make([]byte, 16)}
	for _, id := range numbered(200) {
		request.Deliveries = append(request.Deliveries, &api.Delivery{Message: &api.Message{Id: id, PartitionKey: id[1:]}})
	}
	for _, step := range []struct{ offset, stored int }{{0, 200}, {0, 200}, {200, 400}} {
		request.Offset = uint64(step.offset)
		_, err := api.NewAdminClient(conn).Import(t.Context(), request)
		require.NoError(t, err)
		assert.Len(t, b.Messages("q"), step.stored)
	}
}
