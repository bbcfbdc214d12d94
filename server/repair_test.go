package server

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/store"
)

// A patient is a node of two stores, with a queue that has a fragment on each.
type patient struct {
	t    *testing.T
	dir  string
	node *Node
	api.AdminClient
	api.MessagingClient
	// sent has the sequence number of each message that was stored, by id.
	sent map[string]uint64
	// fragment is the one on store 0.
	fragment uint32
}

const patientMessages = 60

// newPatient returns a stopped node with half its messages in tables, and half in WALs.
func newPatient(t *testing.T) *patient {
	p := &patient{t: t, dir: t.TempDir(), sent: map[string]uint64{}}
	p.start()
	queue, err := p.CreateEntity(t.Context(), &api.CreateEntityRequest{Name: "orders", Settings: &api.Settings{
		Fragments: proto.Uint32(2), DedupWindow: durationpb.New(time.Hour),
	}})
	require.NoError(t, err)
	p.fragment = uint32(slices.IndexFunc(queue.Fragments, func(f *api.Fragment) bool { return f.Store == 0 }))
	p.send(0, patientMessages/2)
	p.stop()
	p.start()
	p.send(patientMessages/2, patientMessages)
	p.stop()
	return p
}

func (p *patient) start() {
	node, err := Start(p.t.Context(), Config{DataDir: p.dir, Stores: 2, Listen: "127.0.0.1:0"})
	require.NoError(p.t, err)
	conn, err := grpc.NewClient(node.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _, _ = conn.Close(), node.Close() })
	p.node, p.AdminClient, p.MessagingClient = node, api.NewAdminClient(conn), api.NewMessagingClient(conn)
}

func (p *patient) stop() { require.NoError(p.t, p.node.Close()) }

func patientBody(id string) []byte { return bytes.Repeat([]byte("<"+id+">"), 1000) }

// send returns how many messages were not duplicates, and requires that each has a new number.
func (p *patient) send(from, to int) (stored uint64) {
	for i := from; i < to; i++ {
		id := fmt.Sprint("m", i)
		reply, err := p.Send(p.t.Context(), &api.SendRequest{Entity: "orders", Messages: []*api.Message{{Id: id, Body: patientBody(id)}}})
		require.NoError(p.t, err)
		result := reply.Results[0]
		require.Nil(p.t, result.Error)
		if !result.Duplicate {
			require.NotContains(p.t, slices.Collect(maps.Values(p.sent)), result.Sequence)
			p.sent[id] = result.Sequence
			stored++
		}
	}
	return stored
}

func (p *patient) sentToStore0() (n uint64) {
	for _, sequence := range p.sent {
		if api.FragmentOf(sequence) == p.fragment {
			n++
		}
	}
	return n
}

func (p *patient) active() uint64 {
	queue, err := p.GetEntity(p.t.Context(), &api.GetEntityRequest{Name: "orders"})
	require.NoError(p.t, err)
	return queue.Counts.Active
}

// drain requires that the queue has each message once, with its bytes.
func (p *patient) drain() {
	var received []string
	for p.active() > 0 {
		reply, err := p.Receive(p.t.Context(), &api.ReceiveRequest{Entity: "orders", MaxMessages: 100, Delete: true})
		require.NoError(p.t, err)
		require.NotEmpty(p.t, reply.Deliveries)
		for _, d := range reply.Deliveries {
			require.Equal(p.t, patientBody(d.Message.Id), d.Message.Body)
			received = append(received, d.Message.Id)
		}
	}
	require.ElementsMatch(p.t, slices.Collect(maps.Keys(p.sent)), received)
}

// edit changes the files that match a pattern, and removes those that become nil.
func (p *patient) edit(pattern string, change func([]byte) []byte) {
	paths, err := filepath.Glob(filepath.Join(p.dir, pattern))
	require.NoError(p.t, err)
	require.NotEmpty(p.t, paths)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(p.t, err)
		if data = change(data); data == nil {
			require.NoError(p.t, os.Remove(path))
		} else {
			require.NoError(p.t, os.WriteFile(path, data, 0o600))
		}
	}
}

func removeFile([]byte) []byte     { return nil }
func halveFile(data []byte) []byte { return data[:len(data)/2] }

func flipABody(data []byte) []byte {
	if at := bytes.Index(data, []byte("><m")); at >= 0 {
		data[at] ^= 1
	}
	return data
}

func (p *patient) repair(name string, how func(*Repair) (RepairReport, error)) RepairReport {
	r, err := OpenRepair(p.dir, name)
	require.NoError(p.t, err)
	report, err := how(r)
	require.NoError(p.t, err)
	require.NoError(p.t, r.Close())
	require.DirExists(p.t, report.Kept)
	return report
}

func TestSalvageAccountsForEachMessage(t *testing.T) {
	for name, c := range map[string]struct {
		pattern string
		change  func([]byte) []byte
		// loses is set if messages are lost, and counted if the report can say how many.
		loses, counted bool
	}{
		"MANIFEST cut":   {"MANIFEST-*", halveFile, false, true},
		"witness gone":   {"WITNESS", removeFile, false, true},
		"WAL cut":        {"*.log", halveFile, true, false},
		"WAL flipped":    {"*.log", flipABody, true, true},
		"table flipped":  {"*.sst", flipABody, true, true},
		"tables missing": {"*.sst", removeFile, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPatient(t)
			p.edit("stores/0/"+c.pattern, c.change)
			p.start()
			stores, err := p.ListStores(t.Context(), &api.ListStoresRequest{})
			require.NoError(t, err)
			require.Equal(t, api.StoreState_STORE_STATE_DAMAGED, stores.Stores[0].State)
			p.stop()

			report := p.repair("0", (*Repair).Salvage)
			require.Len(t, report.Fragments, 1)
			f := report.Fragments[0]
			require.Equal(t, "orders", f.Entity)
			require.Equal(t, p.fragment, f.Index)
			require.Positive(t, f.Kept)
			lost := p.sentToStore0() - f.Kept
			require.Equal(t, c.loses, lost > 0)
			if c.counted {
				require.Equal(t, lost, f.Lost)
			} else {
				require.NotEmpty(t, report.Gaps)
			}

			p.start()
			require.Equal(t, patientMessages-lost, p.active())
			require.Equal(t, lost+10, p.send(0, patientMessages+10), "only the kept messages count as duplicates")
			p.drain()
		})
	}
}

func TestSalvageReplaysASendThatWasOnlyLogged(t *testing.T) {
	p := newPatient(t)
	p.edit("stores/0/*.log", func(data []byte) []byte { return data[:len(data)-60] }) // within the last apply
	report := p.repair("0", (*Repair).Salvage)
	require.Len(t, report.Gaps, 1)
	require.Equal(t, p.sentToStore0(), report.Fragments[0].Kept)

	p.start()
	peeked, err := p.Peek(t.Context(), &api.PeekRequest{Entity: "orders", MaxMessages: patientMessages})
	require.NoError(t, err)
	renumbered := slices.DeleteFunc(peeked.Deliveries, func(d *api.Delivery) bool { return d.Sequence == p.sent[d.Message.Id] })
	require.Len(t, renumbered, 1)
	require.EqualValues(t, 1<<40+1, api.CounterOf(renumbered[0].Sequence))
	p.drain()
}

func TestDiscardEmptiesOnlyItsFragments(t *testing.T) {
	p := newPatient(t)
	for range 2 { // each time, the numbers are new
		require.NoError(t, os.RemoveAll(filepath.Join(p.dir, "stores", "0")))
		report := p.repair("0", func(r *Repair) (RepairReport, error) {
			require.Len(t, r.Fragments, 1)
			require.Equal(t, "orders", r.Fragments[0].Entity)
			return r.Discard()
		})
		require.False(t, report.Fragments[0].Found)
		p.start()
		require.Equal(t, patientMessages-p.sentToStore0(), p.active())
		require.Equal(t, p.sentToStore0(), p.send(0, patientMessages))
		p.stop()
	}
	p.start()
	p.drain()
}

func TestRepairedCatalogIsRefilledFromTheFragments(t *testing.T) {
	for name, c := range map[string]struct {
		pattern string
		how     func(*Repair) (RepairReport, error)
		queues  []string
	}{
		"salvaged whole": {"MANIFEST-*", (*Repair).Salvage, []string{"orders"}},
		"salvaged empty": {"*.sst", (*Repair).Salvage, nil},
		"discarded":      {"MANIFEST-*", (*Repair).Discard, nil},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPatient(t)
			p.edit("catalog/"+c.pattern, removeFile)
			require.Equal(t, c.queues, p.repair(CatalogStore, c.how).Entities)
			p.start()
			require.Zero(t, p.send(0, patientMessages), "the settings are back")
			p.drain()
		})
	}
}

func TestStoreIsSalvagedWithoutTheCatalog(t *testing.T) {
	p := newPatient(t)
	p.edit("catalog/*", removeFile)
	p.edit("stores/0/MANIFEST-*", removeFile)
	report := p.repair("0", func(r *Repair) (RepairReport, error) {
		require.ErrorIs(t, r.CatalogFault, store.ErrDamaged)
		return r.Salvage()
	})
	require.Equal(t, "orders", report.Fragments[0].Entity)
	p.repair(CatalogStore, (*Repair).Discard)
	p.start()
	p.drain()
}

func TestRepairRefusals(t *testing.T) {
	p := newPatient(t)
	for name, want := range map[string]string{
		"0": "is whole", CatalogStore: "is whole", "2": "stores 0 to 1", "-1": "no store", "x": "no store",
	} {
		_, err := OpenRepair(p.dir, name)
		require.ErrorContains(t, err, want)
	}
	_, err := OpenRepair(t.TempDir(), "0")
	require.ErrorContains(t, err, "not a node's data directory")
	p.start()
	_, err = OpenRepair(p.dir, "0")
	require.ErrorContains(t, err, "only while busd is stopped")
	p.drain()
}
