package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
)

// A listing of stats, locks or connections has defaultListed items, unless it asks for up to maxListed.
const defaultListed, maxListed = 100, 10_000

func listed(asked uint32) int { return int(min(cmp.Or(asked, defaultListed), maxListed)) }

func firstOf[T any](items []T, n int) []T { return items[:min(n, len(items))] }

// GetStats says how an entity and each of its fragments stand. Its hottest keys are users' text, and so not for every caller.
func (b *Broker) GetStats(ctx context.Context, request *api.GetStatsRequest, withKeys bool) (*api.GetStatsResponse, error) {
	e, err := b.entityOf(request.Kind, request.Entity)
	if err != nil {
		return nil, err
	}
	s := b.survey(ctx, layoutOf(e))
	response := &api.GetStatsResponse{Entity: s.summary(e), HotKeysWithheld: !withKeys}
	for index, store := range s.layout.stores(e) {
		f := &api.FragmentStats{Id: uint32(index), Store: store, Available: s.answered[store] != nil, Stats: newStats()}
		addStats(f.Stats, s.fragment(e, index))
		response.Fragments = append(response.Fragments, f)
	}
	if withKeys && e.topic == nil {
		response.HotKeys = b.hotKeys(ctx, e.definition().Id)[e.definition().Id]
	}
	return response, nil
}

func (s survey) summary(e *entity) *api.EntityStats {
	stores := s.layout.stores(e)
	summary := &api.EntityStats{Name: e.name(), Kind: e.definition().Kind, Fragments: uint32(len(stores)), Stats: newStats()}
	for _, store := range stores {
		if s.answered[store] == nil {
			summary.UnavailableFragments++
		}
	}
	for _, f := range s.stats[e] {
		addStats(summary.Stats, f)
	}
	summary.Skew = s.skew(e, func(f *api.Stats) float64 { return f.GetRates().GetSent() })
	summary.BacklogSkew = s.skew(e, backlog)
	return summary
}

// skew compares the shared fragments that answered. A pin's are not meant to be even with them.
func (s survey) skew(e *entity, load func(*api.Stats) float64) float64 {
	v := s.layout[e.root()]
	if s.stats[e] == nil || v.table == nil {
		return 0
	}
	var most, sum, count float64
	for _, index := range v.table.Shared() {
		if s.answered[v.Stores[index]] != nil {
			own := load(s.fragment(e, int(index)))
			most, sum, count = max(most, own), sum+own, count+1
		}
	}
	if most == 0 {
		return 0
	}
	return most * count / sum
}

func backlog(s *api.Stats) float64 {
	return float64(s.GetCounts().GetActive() + s.GetCounts().GetLocked())
}

// ranks give the figure that each order puts the largest of first.
var ranks = map[api.StatsOrder]func(*api.EntityStats) float64{
	api.StatsOrder_STATS_ORDER_NAME:    func(*api.EntityStats) float64 { return 0 },
	api.StatsOrder_STATS_ORDER_BACKLOG: func(e *api.EntityStats) float64 { return backlog(e.Stats) },
	api.StatsOrder_STATS_ORDER_RATE:    rate,
	api.StatsOrder_STATS_ORDER_AGE:     func(e *api.EntityStats) float64 { return e.Stats.OldestAgeSeconds },
	api.StatsOrder_STATS_ORDER_SKEW:    func(e *api.EntityStats) float64 { return e.Skew },
	api.StatsOrder_STATS_ORDER_DEAD_LETTERS: func(e *api.EntityStats) float64 {
		return float64(e.Stats.Counts.DeadLetter + e.Stats.Counts.TransferDeadLetter)
	},
}

func rate(e *api.EntityStats) float64 { return e.Stats.Rates.Sent + e.Stats.Rates.Delivered }

// ListStats ranks the entities, and sums them all.
func (b *Broker) ListStats(ctx context.Context, request *api.ListStatsRequest) (*api.ListStatsResponse, error) {
	rank := ranks[request.Order]
	if rank == nil {
		return nil, api.ErrInvalidArgument.Withf("there is no order %d", request.Order)
	}
	if err := b.checkLoaded(); err != nil {
		return nil, err
	}
	entities, stores := b.allEntities(), b.ListStores()
	s := b.survey(ctx, layoutOf(entities...))
	response := &api.ListStatsResponse{Total: newStats(), Stores: stores.Stores, Catalog: stores.Catalog}

	type ranked struct {
		*api.EntityStats
		name       string
		rank, rate float64
	}
	var rows []ranked
	wanted := catalog.Fold(request.Contains)
	for _, e := range entities {
		row := ranked{EntityStats: s.summary(e), name: catalog.Fold(e.name())}
		if e.topic == nil {
			addStats(response.Total, row.Stats)
		}
		if request.Order != api.StatsOrder_STATS_ORDER_NAME {
			row.rank, row.rate = rank(row.EntityStats), rate(row.EntityStats)
		}
		if strings.Contains(row.name, wanted) && (request.Kind == api.Kind_KIND_UNSPECIFIED || request.Kind == row.Kind) {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(b.rate, a.rate), strings.Compare(a.name, b.name))
	})
	response.Matched = uint32(len(rows))
	for _, row := range firstOf(rows[min(request.Offset, response.Matched):], listed(request.Limit)) {
		response.Entities = append(response.Entities, row.EntityStats)
	}
	return response, nil
}
