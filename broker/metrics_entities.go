package broker

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/meter"
)

// maxFragmentSeries is how many fragments have series of their own.
const maxFragmentSeries = 4096

// others stands for the entities that have no series of their own. No entity can have the name.
const others = "(others)"

// EntityMetrics gathers what this node knows of entities. Each figure comes from one
// node only, so the nodes' can be summed. The oldest so many entities have series of
// their own, which makes every node choose the same ones.
func (b *Broker) EntityMetrics(limit int) prometheus.Gatherer {
	return &entityMetrics{broker: b, limit: limit, folded: map[api.Kind]*meter.Counts{}}
}

type entityMetrics struct {
	broker *Broker
	limit  int

	mu sync.Mutex
	// folded keeps the counts of the others, so that they do not fall when one is deleted.
	folded map[api.Kind]*meter.Counts
}

func (m *entityMetrics) Gather() ([]*dto.MetricFamily, error) {
	entities := m.broker.allEntities()
	slices.SortFunc(entities, func(a, b *entity) int { return cmp.Compare(a.definition().Id, b.definition().Id) })
	named := firstOf(entities, m.limit)
	here, out := m.broker.readLed(layoutOf(entities...)), newEntitySeries()
	var partitioned []*entity
	budget := maxFragmentSeries
	for _, e := range named {
		labels, stores := entityLabels(e.name(), e.definition().Kind), here.layout.stores(e)
		if slices.ContainsFunc(stores, here.leads) {
			out.backlog(labels, here.own[e.definition().Id])
		}
		if counts, counted := e.traffic.unfolded(false); counted {
			out.traffic(labels, counts)
		}
		if e.topic != nil || len(stores) == 1 {
			continue
		}
		if here.leads(stores[0]) {
			partitioned = append(partitioned, e)
		}
		if budget -= len(stores); budget >= 0 {
			here.addFragments(out, e, labels)
		}
	}
	m.addOthers(out, here, entities[len(named):])
	m.broker.addSpread(out, partitioned)
	return out.families(), nil
}

func (m *entityMetrics) addOthers(out *entitySeries, here ledHere, entities []*entity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sums := map[api.Kind]*api.Stats{}
	for _, e := range entities {
		kind := e.definition().Kind
		if sums[kind] == nil {
			sums[kind], m.folded[kind] = newStats(), cmp.Or(m.folded[kind], &meter.Counts{})
		}
		addStats(sums[kind], here.own[e.definition().Id])
		counts, _ := e.traffic.unfolded(true)
		m.folded[kind].Add(counts)
	}
	for kind, sum := range sums {
		out.backlog(entityLabels(others, kind), sum)
		out.traffic(entityLabels(others, kind), *m.folded[kind])
	}
	out.unnamed.add(nil, float64(len(entities)))
}

// unfolded gives the counts that are not yet among the others', and with fold says that they now are.
func (t *traffic) unfolded(fold bool) (counts meter.Counts, counted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var total meter.Counts
	for _, flow := range t.flows {
		total.Add(flow.Total)
	}
	if counts = total.Since(t.folded); fold {
		t.folded = total
	}
	return counts, len(t.flows) > 0
}

func (t *traffic) sentTo(index uint32) (sent uint64, counted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if flow := t.flows[index]; flow != nil {
		return flow.Total[meter.Sent], true
	}
	return 0, false
}

// ledHere is a survey of the stores that this node leads.
type ledHere struct {
	survey
	// own sums each entity's fragments, and leaves a topic's subscriptions out.
	own map[uint64]*api.Stats
}

func (b *Broker) readLed(l layout) ledHere {
	answered := askEach(l.byStore(), func(store uint32, pieces []*pb.Piece) (*pb.Readings, error) {
		return watcher{Broker: b}.Read(context.Background(), &pb.ReadRequest{Store: store, Pieces: pieces})
	})
	own := map[uint64]*api.Stats{}
	for _, answer := range answered {
		for _, r := range answer.Readings {
			if own[r.Entity] == nil {
				own[r.Entity] = newStats()
			}
			addStats(own[r.Entity], r.Stats)
		}
	}
	return ledHere{b.collate(l, answered), own}
}

func (h ledHere) leads(store uint32) bool { return h.answered[store] != nil }

func (h ledHere) addFragments(out *entitySeries, e *entity, of labels) {
	for index, store := range h.layout.stores(e) {
		labels := of.with(label("fragment", strconv.Itoa(index)))
		if h.leads(store) {
			out.fragmentBacklog.add(labels, backlog(h.fragment(e, index)))
		}
		if sent, counted := e.traffic.sentTo(uint32(index)); counted || h.leads(store) {
			out.fragmentSent.add(labels, float64(sent))
		}
	}
}

// addSpread asks the other nodes, since a ratio cannot be summed from their parts. No key becomes a label.
func (b *Broker) addSpread(out *entitySeries, entities []*entity) {
	if len(entities) == 0 {
		return
	}
	ids := make([]uint64, len(entities))
	for i, e := range entities {
		ids[i] = e.definition().Id
	}
	s, hot := b.survey(context.Background(), layoutOf(entities...)), b.hotKeys(context.Background(), ids...)
	for i, e := range entities {
		if summary := s.summary(e); summary.Stats.Rates.Sent > 0 {
			labels := entityLabels(e.name(), e.definition().Kind)
			out.skew.add(labels, summary.Skew)
			var share float64
			if keys := hot[ids[i]]; len(keys) > 0 {
				share = keys[0].Share
			}
			out.hottestKey.add(labels, share)
		}
	}
}
