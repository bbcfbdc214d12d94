package broker

import (
	"cmp"
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/meter"
)

// watchTime is how long another node has to say how things stand. Whoever watches
// wants to see a fault, and not to wait it out, so nothing is asked twice.
const watchTime = 2 * time.Second

// A watcher answers such questions.
type watcher struct {
	pb.UnsafeWatchServer
	*Broker
}

// askWatcher calls this node's if conn is nil.
func askWatcher[Request, Response any](
	ctx context.Context, b *Broker, conn grpc.ClientConnInterface, request *Request,
	local func(watcher, context.Context, *Request) (*Response, error),
	remote func(pb.WatchClient, context.Context, *Request, ...grpc.CallOption) (*Response, error),
) (*Response, error) {
	if conn == nil {
		return local(watcher{Broker: b}, ctx, request)
	}
	ctx, cancel := context.WithTimeout(ctx, watchTime)
	defer cancel()
	return remote(pb.NewWatchClient(conn), ctx, request)
}

// askEach makes calls side by side, and returns the answers of those that succeed.
func askEach[Key comparable, Value, Response any](all map[Key]Value, ask func(Key, Value) (*Response, error)) map[Key]*Response {
	var mu sync.Mutex
	var asking sync.WaitGroup
	answers := map[Key]*Response{}
	for key, value := range all {
		asking.Go(func() {
			if response, err := ask(key, value); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[key] = response
			}
		})
	}
	asking.Wait()
	return answers
}

// askStores calls the leader of each store that has one.
func askStores[Response any](
	b *Broker, pieces map[uint32][]*pb.Piece, ask func(store uint32, leader grpc.ClientConnInterface) (*Response, error),
) map[uint32]*Response {
	return askEach(pieces, func(store uint32, _ []*pb.Piece) (*Response, error) {
		if route := b.slot(store).Standing().Route; route != nil {
			return ask(store, route.Conn)
		}
		return nil, errNotLed
	})
}

// nodes has a way to each node in reach, by id, which is nil for this one.
func (b *Broker) nodes() map[string]grpc.ClientConnInterface {
	nodes, _ := b.cluster.Contacts()
	nodes[b.cluster.ID()] = nil
	return nodes
}

// A layout has some queues and topics, as they were at one moment.
type layout map[*entity]*version

func layoutOf(entities ...*entity) layout {
	l := make(layout, len(entities))
	for _, e := range entities {
		l[e.root()] = e.root().current.Load()
	}
	return l
}

// stores has that of each of an entity's fragments.
func (l layout) stores(e *entity) []uint32 { return l[e.root()].Stores }

func (l layout) byStore() map[uint32][]*pb.Piece {
	pieces := map[uint32][]*pb.Piece{}
	for _, v := range l {
		for index, store := range v.Stores {
			pieces[store] = append(pieces[store], &pb.Piece{Entity: v.Id, Fragment: uint32(index)})
		}
	}
	return pieces
}

// leaderOf fails if another node may lead the store by now, so that two never report the same messages.
func (b *Broker) leaderOf(store uint32) (*fragment.Leader, error) {
	if leader := b.slot(store).leader.Load(); leader != nil && leader.Confirmed() {
		return leader, nil
	}
	return nil, errNotLed
}

func (w watcher) Read(_ context.Context, request *pb.ReadRequest) (*pb.Readings, error) {
	leader, err := w.leaderOf(request.Store)
	if err != nil {
		return nil, err
	}
	response, now := &pb.Readings{}, w.opts.Clock.Now()
	for _, piece := range request.Pieces {
		for _, backlog := range leader.Backlogs(fragment.ID{Entity: piece.Entity, Index: piece.Fragment}) {
			e := w.entityByID(cmp.Or(backlog.Consumer, piece.Entity))
			if e == nil {
				continue
			}
			rates := e.traffic.rates(piece.Fragment, now)
			if rates == (meter.Rates{}) && backlog.Counts.SizeVT() == 0 {
				continue
			}
			stats := &api.Stats{Counts: backlog.Counts, Rates: &api.Rates{
				Sent: rates[meter.Sent], Delivered: rates[meter.Delivered], Completed: rates[meter.Completed], Abandoned: rates[meter.Abandoned],
				LockExpired: rates[meter.LockExpired], DeadLettered: rates[meter.DeadLettered], Expired: rates[meter.Expired],
			}}
			if backlog.Oldest != 0 {
				stats.OldestAgeSeconds = (time.Duration(max(leader.Now()-backlog.Oldest, 0)) * time.Microsecond).Seconds()
			}
			response.Readings = append(response.Readings, &pb.Reading{Entity: e.definition().Id, Fragment: piece.Fragment, Stats: stats})
		}
	}
	if leader.Frozen() { // and so it counted nothing
		return nil, errNotLed
	}
	return response, nil
}

// A survey is how some queues and topics stand, with their subscriptions.
type survey struct {
	layout layout
	// answered has the stores that did.
	answered map[uint32]*pb.Readings
	// stats are by entity and fragment, and nil where there is nothing to tell. A topic's include its subscriptions'.
	stats map[*entity][]*api.Stats
}

func (b *Broker) survey(ctx context.Context, l layout) survey {
	pieces := l.byStore()
	return b.collate(l, askStores(b, pieces, func(store uint32, leader grpc.ClientConnInterface) (*pb.Readings, error) {
		return askWatcher(ctx, b, leader, &pb.ReadRequest{Store: store, Pieces: pieces[store]}, watcher.Read, pb.WatchClient.Read)
	}))
}

func (b *Broker) collate(l layout, answered map[uint32]*pb.Readings) survey {
	s := survey{layout: l, answered: answered, stats: map[*entity][]*api.Stats{}}
	for _, answer := range answered {
		for _, r := range answer.Readings {
			e := b.entityByID(r.Entity)
			if e == nil {
				continue
			}
			if s.add(e, r); e.topic != nil {
				r.Stats.Rates.Sent = 0 // a topic's are those sent to it, however many copies they make
				s.add(e.topic, r)
			}
		}
	}
	return s
}

func (s survey) add(e *entity, r *pb.Reading) {
	if s.stats[e] == nil {
		s.stats[e] = make([]*api.Stats, len(s.layout.stores(e)))
	}
	sum := &s.stats[e][r.Fragment]
	if *sum == nil {
		*sum = newStats()
	}
	addStats(*sum, r.Stats)
}

func (s survey) fragment(e *entity, index int) *api.Stats {
	if all := s.stats[e]; all != nil {
		return all[index]
	}
	return nil
}

func newStats() *api.Stats { return &api.Stats{Counts: &api.Counts{}, Rates: &api.Rates{}} }

func addStats(sum, s *api.Stats) {
	if s == nil {
		return
	}
	addCounts(sum.Counts, s.Counts)
	sum.OldestAgeSeconds = max(sum.OldestAgeSeconds, s.OldestAgeSeconds)
	sum.Rates.Sent += s.Rates.Sent
	sum.Rates.Delivered += s.Rates.Delivered
	sum.Rates.Completed += s.Rates.Completed
	sum.Rates.Abandoned += s.Rates.Abandoned
	sum.Rates.LockExpired += s.Rates.LockExpired
	sum.Rates.DeadLettered += s.Rates.DeadLettered
	sum.Rates.Expired += s.Rates.Expired
}
