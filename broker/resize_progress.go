package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
)

// maxWaits bounds what a handover lists of the things that it waits for.
const maxWaits = 1024

// stageOf is nil unless a handover is under way.
func stageOf(definition *catalogpb.Entity) *api.Handover {
	switch {
	case definition.Handover != nil:
		return &api.Handover{Stage: api.Handover_STAGE_PREPARING}
	case definition.Undrained > 0:
		return &api.Handover{Stage: api.Handover_STAGE_DRAINING}
	}
	return nil
}

// handover describes one with its progress, which only the catalog's leader knows.
func (e *entity) handover() *api.Handover {
	root := e.root()
	handover := stageOf(root.definition())
	if handover == nil {
		return nil
	}
	progress, err := askCatalog(e.broker, cluster.Repeatable, root.at(0), host.GetProgress, pb.HostClient.GetProgress)
	if err != nil {
		progress = &api.Handover{Obstacle: err.Error()}
	}
	progress.Stage = handover.Stage
	return progress
}

func (h host) GetProgress(_ context.Context, place *pb.Place) (*api.Handover, error) {
	e, err := h.find(place.Entity, place.Serial)
	if err != nil {
		return nil, err
	}
	progress := cmp.Or(e.progress.Load().CloneVT(), &api.Handover{})
	slices.SortFunc(progress.Waiting, func(a, b *api.Handover_Wait) int {
		return cmp.Or(strings.Compare(a.Entity, b.Entity), cmp.Compare(a.Fragment, b.Fragment))
	})
	progress.Waiting = progress.Waiting[:min(len(progress.Waiting), maxWaits)]
	return progress, nil
}

func (e *entity) logHandover(stage string) {
	e.broker.opts.Logger.Info("handover", "entity", e.name(), "stage", stage, "fragments", e.fragments())
}
