package server

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// grow starts a node that has data, and two that join it. It returns once each store has three voters.
func grow(t *testing.T, dir string) (sites []site) {
	var join []string
	for _, name := range []string{"n1", "n2", "n3"} {
		s := openSite(t, Config{DataDir: dir, Cluster: ClusterConfig{
			Node: name, Peer: "127.0.0.1:0", Secret: "secret", Join: join, ElectionTimeout: 2 * time.Second,
		}})
		sites, join, dir = append(sites, s), append(join, s.node.PeerAddr()), t.TempDir()
	}
	require.Eventually(t, func() bool {
		now := sites[0].node.broker.GetCluster()
		return len(now.Pending) == 0 && !slices.ContainsFunc(now.Stores, func(s *api.Store) bool { return len(s.Replicas) < 3 })
	}, backupPatience, 10*time.Millisecond)
	return sites
}

// A flow sends numbered messages under one key.
type flow struct {
	key          string
	acknowledged atomic.Int64
}

func (f *flow) message(n int64) *client.Message {
	return &client.Message{ID: fmt.Sprint(f.key, "-", n), PartitionKey: f.key, Body: strconv.AppendInt(nil, n, 10)}
}

// run is paced by its acknowledgements, and bounded so that a slow machine has no more to check.
func (f *flow) run(ctx, until context.Context, to *client.Sender) error {
	for n := int64(0); until.Err() == nil && n < 2000; n++ {
		if _, err := to.Send(ctx, f.message(n)); err != nil {
			return err
		}
		f.acknowledged.Store(n + 1)
	}
	return nil
}

func TestClusterGrowsFromARestoreAndIsBackedUpUnderTraffic(t *testing.T) {
	t.Parallel()
	first := openSite(t, Config{DataDir: t.TempDir(), Stores: 3})
	first.queue("kept", client.Fragments(3))
	for range 9 {
		first.send("kept", &client.Message{Body: []byte("from the first backup")})
	}
	first.queue("end", client.Fragments(2))
	first.queue("middle", client.Fragments(4), client.ForwardTo("end"))
	first.queue("start", client.Fragments(3), client.ForwardTo("middle"))
	kept := first.peek("kept")
	sites := grow(t, restored(t, first.backUp()))

	flows := make([]flow, 6)
	until, stop := context.WithCancel(t.Context())
	defer stop()
	var sending errgroup.Group
	for i := range flows {
		flows[i].key = fmt.Sprint("key", i)
		sending.Go(func() error { return flows[i].run(t.Context(), until, sites[i%3].Sender("start")) })
	}
	require.Eventually(t, func() bool { return flows[0].acknowledged.Load() >= 10 }, backupPatience, time.Millisecond)
	var files [][]byte
	var promised []map[string]int64
	for _, through := range sites {
		acknowledged := map[string]int64{}
		for i := range flows {
			acknowledged[flows[i].key] = flows[i].acknowledged.Load()
		}
		files, promised = append(files, through.backUp()), append(promised, acknowledged)
	}
	stop()
	require.NoError(t, sending.Wait())

	// The nodes that joined have all that was restored.
	require.NoError(t, sites[0].node.Close())
	require.Eventually(t, func() bool {
		page, err := sites[1].Peek(t.Context(), "kept", nil, 100)
		return err == nil && len(page.Messages) == len(kept)
	}, backupPatience, 10*time.Millisecond)

	for i, file := range files {
		s := openSite(t, Config{DataDir: restored(t, file)})
		require.Equal(t, kept, s.peek("kept"))
		// These come behind whatever was on its way, and would be dropped if a target were ahead of its source.
		for key := range promised[i] {
			s.send("start", &client.Message{ID: "last", PartitionKey: key})
		}
		s.awaitTransfers("start", 0)
		s.awaitTransfers("middle", 0)
		byKey := map[string][]*client.Stored{}
		for _, m := range s.peek("end") {
			byKey[m.PartitionKey] = append(byKey[m.PartitionKey], m)
		}
		for key, acknowledged := range promised[i] {
			messages := byKey[key]
			require.Greater(t, int64(len(messages)), acknowledged)
			require.Equal(t, "last", messages[len(messages)-1].ID)
			for n, m := range messages[:len(messages)-1] {
				require.Equal(t, *(&flow{key: key}).message(int64(n)), m.Message)
			}
		}
	}
}
