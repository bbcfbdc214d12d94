package broker

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/filter"
	"github.com/busd/busd/routing"
)

// GetEntity describes an entity.
func (b *Broker) GetEntity(kind api.Kind, name string) (*api.Entity, error) {
	return described(b.entityOf(kind, name))
}

func described(e *entity, err error) (*api.Entity, error) {
	if err != nil {
		return nil, err
	}
	return e.describe(), nil
}

// ListEntities returns a page of the entities whose names come after the request's token.
func (b *Broker) ListEntities(request *api.ListEntitiesRequest) (*api.ListEntitiesResponse, error) {
	var topic *entity
	err := b.checkLoaded()
	if request.Topic != "" {
		topic, err = b.entityOf(api.Kind_KIND_TOPIC, request.Topic)
	}
	if err != nil {
		return nil, err
	}
	entities := map[string]*entity{}
	b.mu.RLock()
	for name, e := range b.byName {
		if name > request.PageToken && (topic == nil || e.topic == topic) &&
			(request.Kind == api.Kind_KIND_UNSPECIFIED || e.definition().Kind == request.Kind) {
			entities[name] = e
		}
	}
	b.mu.RUnlock()

	page, bytes := &api.ListEntitiesResponse{}, 0
	for names := range slices.Chunk(slices.Sorted(maps.Keys(entities)), countedTogether) {
		chunk := make([]*entity, len(names))
		for i, name := range names {
			chunk[i] = entities[name]
		}
		for i, tallies := range b.count(chunk...) {
			if bytes >= MaxResponseBytes {
				page.NextPageToken = catalog.Fold(page.Entities[len(page.Entities)-1].Name)
				return page, nil
			}
			e := chunk[i].describeWith(tallies)
			page.Entities, bytes = append(page.Entities, e), bytes+e.SizeVT()
		}
	}
	return page, nil
}

// countedTogether is how many entities of a listing share the calls to their stores.
const countedTogether = 256

func describeDefinition(definition *catalogpb.Entity) *api.Entity {
	return &api.Entity{
		Name: definition.Name, Kind: definition.Kind, Settings: definition.Settings, Rules: definition.Rules, Counts: &api.Counts{},
		Handover:  stageOf(definition),
		CreatedAt: timestamppb.New(time.UnixMicro(definition.Created)),
		UpdatedAt: timestamppb.New(time.UnixMicro(definition.Updated)),
	}
}

func (e *entity) describe() *api.Entity {
	d := e.describeWith(e.broker.count(e)[0])
	d.Handover = e.handover()
	return d
}

func (e *entity) describeWith(tallies []*pb.Tally) *api.Entity {
	d := describeDefinition(e.definition())
	for index, tally := range tallies {
		f := &api.Fragment{Id: uint32(index), Store: e.definition().Stores[index], Available: tally != nil, Counts: cmp.Or(tally.GetCounts(), &api.Counts{})}
		addCounts(d.Counts, f.Counts)
		f.Pin, f.Region = routing.PinOf(e.root().definition().Routing, f.Id), e.regionOf(f.Id)
		d.Fragments = append(d.Fragments, f)
	}
	for _, subscription := range e.allSubscriptions() {
		d.Subscriptions++
		for _, rule := range subscription.definition().Rules {
			if rule.GetCorrelation() != nil {
				d.CorrelationFilters++
			} else {
				d.SqlFilters++
			}
		}
	}
	return d
}

func addCounts(sum, c *api.Counts) {
	sum.Active += c.Active
	sum.Locked += c.Locked
	sum.Scheduled += c.Scheduled
	sum.Deferred += c.Deferred
	sum.Retrying += c.Retrying
	sum.DeadLetter += c.DeadLetter
	sum.Transfer += c.Transfer
	sum.TransferDeadLetter += c.TransferDeadLetter
	sum.Bytes += c.Bytes
}

func (e *entity) allSubscriptions() []*entity {
	e.broker.mu.RLock()
	defer e.broker.mu.RUnlock()
	return slices.Collect(maps.Values(e.subscriptions))
}

// consumers are a topic's subscriptions, in order of name, or else the entity itself.
func (e *entity) consumers() []*entity {
	if e.definition().Kind != api.Kind_KIND_TOPIC {
		return []*entity{e}
	}
	all := e.allSubscriptions()
	slices.SortFunc(all, func(a, b *entity) int { return strings.Compare(a.name(), b.name()) })
	return all
}

// TestRules says what each rule of a topic or subscription would do with a message.
func (b *Broker) TestRules(request *api.TestRulesRequest) (*api.TestRulesResponse, error) {
	e, err := b.entity(request.Entity)
	if err != nil {
		return nil, err
	}
	if e.definition().Kind == api.Kind_KIND_QUEUE {
		return nil, api.ErrNotAllowed.Withf("%q is a queue, and has no rules", e.name())
	}
	input := &filter.Input{Message: &api.Message{}, Sequence: 1, Enqueued: b.opts.Clock.Now()}
	if _, err := e.root().encode(request.Message, input.Message); err != nil {
		return nil, err
	}
	response := &api.TestRulesResponse{}
	for _, subscription := range e.consumers() {
		for _, rule := range subscription.definition().Rules {
			compiled, err := filter.Compile(rule)
			if err != nil {
				return nil, err
			}
			verdict := compiled.Explain(input)
			verdict.Subscription, verdict.Rule = subscription.name(), rule.Name
			response.Verdicts = append(response.Verdicts, verdict)
		}
	}
	return response, nil
}
