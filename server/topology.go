package server

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
	"github.com/busd/busd/topology"
)

// catalogPoll is how often a start looks whether the catalog is back.
const catalogPoll = 250 * time.Millisecond

// applyTopology needs only the catalog, and waits for it: without it the node could serve nothing.
func (n *Node) applyTopology(ctx context.Context, file *topology.File, log *slog.Logger) error {
	b := localBroker{n.broker}
	plan, err := file.Plan(ctx, b, false)
	if errors.Is(err, api.ErrStoreUnavailable) {
		log.Warn("waiting to apply the topology", "cause", err)
	}
	for errors.Is(err, api.ErrStoreUnavailable) {
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(catalogPoll):
		}
		plan, err = file.Plan(ctx, b, false)
	}
	if err != nil {
		return err
	}
	for _, change := range plan.Changes {
		log.Info("topology", "change", change.String(), "details", change.Details)
	}
	for _, warning := range plan.Warnings {
		log.Warn("topology", "warning", warning)
	}
	return plan.Apply(ctx, b)
}

// localBroker is a [topology.Broker].
type localBroker struct{ broker *broker.Broker }

func (b localBroker) List(context.Context) (entities []*api.Entity, _ error) {
	for request := (&api.ListEntitiesRequest{}); ; {
		page, err := b.broker.ListEntities(request)
		if err != nil {
			return nil, err
		}
		entities = append(entities, page.Entities...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return entities, nil
		}
	}
}

func (b localBroker) Create(_ context.Context, r *api.CreateEntityRequest) error {
	_, err := b.broker.CreateEntity(r)
	return err
}

func (b localBroker) Update(_ context.Context, r *api.UpdateEntityRequest) error {
	_, err := b.broker.UpdateEntity(r)
	return err
}

func (b localBroker) ChangeRules(_ context.Context, r *api.ChangeRulesRequest) error {
	_, err := b.broker.ChangeRules(r)
	return err
}

func (b localBroker) Delete(_ context.Context, r *api.DeleteEntityRequest) error {
	_, err := b.broker.DeleteEntity(r.Kind, r.Name)
	return err
}
