package stored

import (
	"archive/zip"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/broker"
	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
	"github.com/busd/busd/store"
)

const (
	stores   = 2
	rootKey  = "only-for-these-files"
	patience = 2 * time.Minute

	dataName, backupName = "data.zip", "backup.gz"
)

var (
	current = filepath.Join("testdata", fmt.Sprint("format-", store.Format))
	// written is when all of it happened, and where the clock stands at each opening.
	written = time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC)
)

// A rig is a data directory, and the node that runs on it, if one does.
type rig struct {
	*client.Client
	t     *testing.T
	ctx   context.Context
	clock *clockwork.FakeClock
	dir   string
	node  *server.Node
}

func newRig(t *testing.T) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return &rig{t: t, ctx: ctx, clock: clockwork.NewFakeClockAt(written), dir: t.TempDir()}
}

// unpacked has the data directory of a set.
func unpacked(t *testing.T, set string) *rig {
	r := newRig(t)
	archive := must(zip.OpenReader(filepath.Join(set, dataName)))(r)
	defer archive.Close()
	r.check(os.CopyFS(r.dir, archive))
	return r
}

func (r *rig) backupOf(set string) []byte {
	file := must(os.Open(filepath.Join(set, backupName)))(r)
	defer file.Close()
	return must(io.ReadAll(must(gzip.NewReader(file))(r)))(r)
}

func must[T any](value T, err error) func(*rig) T {
	return func(r *rig) T {
		r.t.Helper()
		require.NoError(r.t, err)
		return value
	}
}

func (r *rig) check(err error) {
	r.t.Helper()
	require.NoError(r.t, err)
}

func (r *rig) config() server.Config {
	return server.Config{
		DataDir: r.dir, Stores: stores, Listen: "127.0.0.1:0", Clock: r.clock, RootKey: rootKey, StallTimeout: patience,
		Cluster: server.ClusterConfig{Node: "stored"},
	}
}

func (r *rig) start(config server.Config) {
	r.node = must(server.Start(r.ctx, config))(r)
	options := []client.Option{client.AccessKey(rootKey)}
	if config.TLS {
		options = append(options, client.CAFile(r.node.AuthorityFile()))
	}
	r.Client = must(client.New(r.node.Addr(), options...))(r)
	r.t.Cleanup(r.stop)
}

func (r *rig) stop() {
	_ = r.Close() // what it leaves unfinished is meant to be
	r.check(r.node.Close())
}

// offline gives the options by which the stores open without a node.
func (r *rig) offline() broker.Options {
	var manifest struct{ Node string }
	r.check(json.Unmarshal(must(os.ReadFile(filepath.Join(r.dir, "node.json")))(r), &manifest))
	return broker.Options{Dir: r.dir, NodeID: manifest.Node, Stores: stores, Clock: r.clock}
}

func (r *rig) send(entity string, messages ...*client.Message) []client.SendResult {
	r.t.Helper()
	return must(r.Sender(entity).SendBatch(r.ctx, messages))(r)
}

func (r *rig) peek(entity string, options ...client.ReceiveOption) (all []*client.Stored) {
	r.t.Helper()
	for cursor := []byte(nil); ; {
		page := must(r.Peek(r.ctx, entity, cursor, 1000, options...))(r)
		if len(page.Messages) == 0 {
			return all
		}
		all, cursor = append(all, page.Messages...), page.Cursor
	}
}

func (r *rig) get(entity string) *client.Entity {
	r.t.Helper()
	return must(r.Entities().Get(r.ctx, entity))(r)
}

func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	for !condition() {
		require.NoError(r.t, r.ctx.Err(), what)
		time.Sleep(10 * time.Millisecond)
	}
}
