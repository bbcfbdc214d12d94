package broker

import (
	"cmp"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/internal/wire"
	"github.com/busd/busd/routing"
)

// Route says where messages would go, now and with other settings. It sends nothing.
func (b *Broker) Route(request *api.RouteRequest) (*api.RouteResponse, error) {
	e, err := b.entity(request.Entity)
	if err = cmp.Or(err, api.CheckBatch(len(request.Messages), request.SizeVT())); err != nil {
		return nil, err
	}
	v, response := e.root().current.Load(), &api.RouteResponse{}
	refusals := make([]*api.Error, len(request.Messages))
	for i, m := range request.Messages {
		encoded, err := marshal(m)
		refusals[i] = cmp.Or(err, decodeMessage(encoded, int(v.Settings.GetMaxMessageBytes()), &api.Message{}, wire.None))
	}
	response.Now = tryRouting(v.Routing, request.Messages, refusals)
	if request.Settings == nil && request.Keys == nil {
		return response, nil
	}
	settings, err := catalog.OverlaySettings(v.Kind, v.Settings, request.Settings)
	if err = cmp.Or(err, routing.ChangeKeys(settings, request.Keys)); err != nil {
		return nil, err
	}
	next, err := routing.Plan(v.Routing, settings, uint32(len(v.Stores)))
	if err != nil {
		response.Refusal = err.Error()
		if next, err = routing.Plan(nil, settings, 0); err != nil {
			return nil, err
		}
	}
	response.Then = tryRouting(next, request.Messages, refusals)
	return response, api.OrNil(api.AsError(e.root().checkSubscriptions(next)))
}

func tryRouting(stored *catalogpb.Routing, messages []*api.Message, refusals []*api.Error) *api.RouteTrial {
	table, trial := routing.New(stored), &api.RouteTrial{Fragments: routing.Width(stored)}
	trial.Shared = table.Shared()
	for i, m := range messages {
		route, err := table.Route(m)
		to := &api.Destination{Error: cmp.Or(refusals[i], err)}
		if trial.Destinations = append(trial.Destinations, to); to.Error != nil {
			continue
		}
		if route.Keyed {
			to.Key = &route.Key
		}
		if route.Fixed {
			to.Fragment = &route.Fragment
		}
		if len(messages) == 1 {
			to.Why = table.Explain(m, route)
		}
	}
	return trial
}
