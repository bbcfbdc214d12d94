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
	for waiting, races := false, 0; ; {
		err := applyOnce(ctx, localBroker{n.broker}, file, log)
		switch {
		case errors.Is(err, api.ErrStoreUnavailable):
			if !waiting {
				log.Warn("waiting to apply the topology", "cause", err)
			}
			waiting = true
		case errors.Is(err, api.ErrAlreadyExists) && !n.cluster.Alone() && races < maxRaces:
			races++ // another node is applying it too
		default:
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(catalogPoll):
		}
	}
}

// maxRaces is enough for nodes that start together to make thousands of entities between them.
const maxRaces = 1000

func applyOnce(ctx context.Context, b localBroker, file *topology.File, log *slog.Logger) error {
	plan, err := file.Plan(ctx, b, false)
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
