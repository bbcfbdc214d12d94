package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
)

// maxWaits bounds what a handover lists of the things that it waits for.
const maxWaits = 1024

// handoverProgress is what the steward has last found of an entity's handover.
type handoverProgress struct {
	preparing atomic.Pointer[api.Handover]
	drain     atomic.Pointer[drain]
}

// lastRound is nil until a version's drain has had one.
func (p *handoverProgress) lastRound(v *version) *api.Handover {
	if d := p.drain.Load(); d != nil && d.generation == v.generation() {
		return d.found.Load()
	}
	return nil
}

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
	v := e.current.Load()
	progress := e.progress.preparing.Load()
	if v.Handover == nil {
		progress = e.progress.lastRound(v)
	}
	progress = cmp.Or(progress.CloneVT(), &api.Handover{})
	slices.SortFunc(progress.Waiting, func(a, b *api.Handover_Wait) int {
		return cmp.Or(strings.Compare(a.Entity, b.Entity), cmp.Compare(a.Fragment, b.Fragment))
	})
	progress.Waiting = progress.Waiting[:min(len(progress.Waiting), maxWaits)]
	return progress, nil
}

func (e *entity) logHandover(stage string) {
	e.broker.opts.Logger.Info("handover", "entity", e.name(), "stage", stage, "fragments", e.fragments())
}

// maxHasten bounds how long a receiver that has found nothing waits for a round of the drain.
const maxHasten = 2 * time.Second

// hasten is for a receiver that has found nothing, perhaps only because the new
// fragments have yet to hear that the old ones have drained.
func (e *entity) hasten() {
	if e.root().definition().Undrained > 0 {
		_, _ = askCatalog(e.broker, cluster.Repeatable, e.at(0), host.Hasten, pb.HostClient.Hasten) // without the catalog they stay withheld
	}
}

func (h host) Hasten(_ context.Context, place *pb.Place) (*pb.Nothing, error) {
	e, err := h.find(place.Entity, place.Serial)
	if err != nil {
		return nil, err
	}
	root, timeout := e.root(), time.After(maxHasten)
	for v := root.current.Load(); v.Undrained > 0 && !v.Deleted; v = root.current.Load() {
		last := root.progress.lastRound(v)
		if last != nil && last.Obstacle == "" && !slices.ContainsFunc(last.Waiting, func(w *api.Handover_Wait) bool { return w.Entity == e.name() }) {
			break
		}
		var asked chan<- chan struct{}
		if last != nil {
			asked = root.progress.drain.Load().asked
		}
		done := make(chan struct{})
		select {
		case asked <- done:
			select {
			case <-done:
			case <-timeout:
			}
			return &pb.Nothing{}, nil
		case <-time.After(minDrainRest): // it has yet to begin, or has ended
		case <-timeout:
			return &pb.Nothing{}, nil
		}
	}
	return &pb.Nothing{}, nil
}
