package budget

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
)

const (
	// programBytes is the resident part of the executable, the threads, and what malloc wastes.
	programBytes = 48 << 20
	// One part in slackParts is left for the collector's lateness.
	slackParts = 32
	// minWorkingBytes is the least that the pools can do with.
	minWorkingBytes = 48 << 20

	// CatalogMemTableBytes sizes the catalog's memtables.
	CatalogMemTableBytes = 1 << 20
	// ampleMemTables is shared among the stores. More would not make them faster.
	ampleMemTables = 32 << 20
	// ampleTailBytes lets a store's receivers be twice the SDK's prefetch behind.
	ampleTailBytes = 64 << 20
	// entryBytes is a store's buffers for log entries, and replicaBytes those for its links to other nodes.
	entryBytes, replicaBytes = 5 << 20, 8 << 20

	// minLaneBytes lets a few ordinary messages pass at once.
	minLaneBytes = 6 << 20
	// minWindowBytes is the least that gRPC allows, and a little more.
	minWindowBytes = 128 << 10
)

// Options describe a node.
type Options struct {
	// Bytes is the whole budget.
	Bytes int64
	// Stores is how many the node has, beside the catalog.
	Stores int
	// Clustered is set if it has peers.
	Clustered bool
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// A Budget is one node's memory.
type Budget struct {
	Options
	// Sends is for requests that carry messages, Calls for the other requests, and Deliveries for responses.
	Sends, Calls, Deliveries *Use
	// PeerSends and PeerDeliveries are for the same, where the client is on another node.
	PeerSends, PeerDeliveries *Use

	Connections, Streams, Transactions, Locks *Pool

	pools []*Pool
	large *Pool

	// mu guards every pool, hold and claim.
	mu sync.Mutex
	// common is what the pools may borrow.
	common, borrowed int64
	evictions        int
}

// New refuses a budget that is too small to work.
func New(o Options) (*Budget, error) {
	o.Logger, o.Stores = cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), max(o.Stores, 1)
	if o.working() < minWorkingBytes {
		const step = 16 << 20
		least := o
		for least.Bytes = step; least.working() < minWorkingBytes; {
			least.Bytes += step
		}
		return nil, fmt.Errorf("%s of memory is too little: with --stores %d a node needs %s", show(o.Bytes), o.Stores, show(least.Bytes))
	}
	b := &Budget{Options: o, common: o.working()}
	b.divide()
	return b, nil
}

// Ample returns a budget that is large enough for any number of stores.
func Ample() *Budget {
	b, _ := New(Options{Bytes: 16 << 30, Clustered: true}) // it is not too small
	return b
}

func (o Options) working() int64 {
	each := entryBytes + int64(o.TailBytes())
	if o.Clustered {
		each += replicaBytes
	}
	return o.DataBytes() - o.CacheBytes() - int64(o.Stores)*each
}

// MemTableBytes is the size of a store's memtables, in a cluster with so many stores.
func (o Options) MemTableBytes(stores int) uint64 {
	ample := min(max(ampleMemTables/int64(stores), 2<<20), 8<<20)
	return min(uint64(ample), o.TailBytes())
}

// TailBytes is the most that a store keeps of its newest blobs, for receivers that are a little behind.
func (o Options) TailBytes() uint64 {
	return uint64(min(max(o.Bytes/64/int64(o.Stores), 1<<20), ampleTailBytes))
}

// CacheBytes is the size of all the stores' caches, which hold their memtables.
func (o Options) CacheBytes() int64 {
	cache := func(memTable uint64) int64 { return int64(3*memTable) + 2<<20 }
	return int64(o.Stores)*cache(o.MemTableBytes(o.Stores)) + cache(CatalogMemTableBytes)
}

// DataBytes is the most that the heap, the stacks and the caches should take together.
func (o Options) DataBytes() int64 { return o.Bytes - o.Bytes/slackParts - programBytes }

// WindowBytes is how much of a gRPC call may arrive before it is read.
func (o Options) WindowBytes() int {
	return int(min(max(o.Bytes/2048, minWindowBytes), api.StreamWindowBytes))
}

func (b *Budget) divide() {
	part := b.common / 64
	pool := func(name, purpose string, own int64) *Pool {
		p := &Pool{budget: b, name: name, purpose: purpose, own: own, refusal: api.ErrUnavailable, holds: map[*Hold]struct{}{}}
		b.pools, b.common = append(b.pools, p), b.common-own
		return p
	}
	sends := pool("sends", "sends", max(3*part, minLaneBytes))
	calls := pool("calls", "calls", part)
	deliveries := pool("deliveries", "deliveries", max(3*part, minLaneBytes))
	b.large = pool("large_messages", "large messages", 0)
	sends.lobby = pool("waiting_sends", "sends that wait", 2*part)
	b.large.lobby = pool("waiting_large_messages", "large messages that wait", 2*part)
	b.Connections = pool("connections", "connections", 2*part)
	b.Streams = pool("streams", "streams, links and calls that wait", 2*part)
	b.Locks = pool("locks", "locks", 2*part)
	b.Transactions = pool("transactions", "open transactions", part)
	calls.lobby, b.Transactions.refusal = b.Streams, api.ErrLimitExceeded

	// A message is read, and may be encoded for its store, and again for another node.
	// One that is delivered is read, and encoded for its receiver.
	const deliveryCopies = 2
	sendCopies := int64(2)
	if b.Clustered {
		sendCopies++
		peers := pool("peers", "other nodes' calls", max(2*part, minLaneBytes))
		oneOfEach := b.common * deliveryCopies / (deliveryCopies + sendCopies)
		large := pool("peers_large_messages", "other nodes' large messages", min(oneOfEach, max(deliveryCopies*api.MaxFrameBytes, b.common/5)))
		b.PeerSends, b.PeerDeliveries = &Use{small: peers, large: large, copies: 1}, &Use{small: peers, large: large, copies: deliveryCopies}
	}

	// Each leaves some for those after it, so that a client that has been let in can work.
	for p, eighths := range map[*Pool]int64{b.Transactions: 4, b.Locks: 4, b.Connections: 7, sends.lobby: 7, b.Streams: 8, b.large: 8} {
		p.reach = b.common / 8 * eighths
	}
	b.large.spared = b.common / 4
	deliverable := b.large.reach / deliveryCopies
	// What is stored must be deliverable, along with some small messages.
	storable := min(b.large.reach/sendCopies, deliverable-2*SmallBytes)
	b.Sends = &Use{small: sends, large: b.large, copies: sendCopies, largest: int(storable)}
	b.Calls = &Use{small: calls, large: b.large, copies: sendCopies, largest: int(storable)}
	b.Deliveries = &Use{small: deliveries, large: b.large, copies: deliveryCopies, largest: int(deliverable)}
}

// LargestMessage is the size of the largest that the node takes.
func (b *Budget) LargestMessage() int { return min(b.Sends.largest, api.MaxMessageBytes) }

func show(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
