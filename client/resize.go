package client

import (
	"context"
	"time"

	"github.com/busd/busd/api"
)

// A Handover is a change of an entity's fragments or strategy that is under way, and what it waits for.
type Handover = api.Handover

// ConfirmPartitioning confirms that an update may give an entity with one fragment more. That
// changes its rules for good: see [api.PartitioningWarning].
func ConfirmPartitioning() Setting { return func(c *choices) { c.partition = true } }

// Resize adds fragments to a queue or topic under traffic, and returns once new
// sends use them. An entity with one fragment needs [ConfirmPartitioning] among the settings.
func (e Entities) Resize(ctx context.Context, name string, fragments int, settings ...Setting) (*Entity, error) {
	if _, err := e.Update(ctx, name, append(settings, Fragments(fragments))...); err != nil {
		return nil, err
	}
	return e.AwaitHandover(ctx, name, func(h *Handover) bool { return h.Stage == api.Handover_STAGE_DRAINING })
}

const maxHandoverPoll = 250 * time.Millisecond

// AwaitHandover waits until an entity's old fragments have handed over all the keys
// that have moved. enough, unless it is nil, is shown the progress, and can end the wait.
func (e Entities) AwaitHandover(ctx context.Context, name string, enough func(*Handover) bool) (*Entity, error) {
	for rest := minBackoff; ; rest = min(2*rest, maxHandoverPoll) {
		entity, err := e.Get(ctx, name)
		if err != nil || entity.Handover == nil || enough != nil && enough(entity.Handover) {
			return entity, err
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return nil, withOutcome(ctx.Err(), false).Withf("the handover of %q goes on: %s", entity.Name, entity.Handover.Summary())
		}
	}
}
