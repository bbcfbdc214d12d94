package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/internal/bell"
)

// A moveJob takes one move through the stages of [catalogpb.Move].
type moveJob struct {
	entity uint64
	index  uint32
	id     uint64
}

const (
	// maxCopies is how many fragments are copied at once. The others wait their turn.
	maxCopies = 2
	// After a failure a move rests, each time for twice as long.
	minMoveRest, maxMoveRest = 10 * time.Millisecond, 5 * time.Second
)

// A mover is a moveJob at work.
type mover struct {
	moveJob
	*Broker
	moving   *entity
	from, to uint32
}

func (j moveJob) run(ctx context.Context, b *Broker) {
	m := &mover{moveJob: j, Broker: b, moving: b.entityByID(j.entity)}
	if m.moving == nil {
		return
	}
	defer b.moveProgress.Delete(j)
	for rest := minMoveRest; ctx.Err() == nil; {
		v := m.moving.current.Load()
		move := m.moveIn(v.Entity)
		if move == nil {
			return
		}
		m.from, m.to = move.From, move.To
		err := m.advance(ctx, v, move)
		if errors.Is(err, errNotYet) {
			pause(ctx, minMoveRest)
		} else if err != nil {
			m.report(&api.Move{Obstacle: err.Error()})
			pause(ctx, rest)
			rest = min(2*rest, maxMoveRest)
		}
	}
}

var errNotYet = errors.New("a store has yet to follow")

// moveIn is nil once the move has ended.
func (j moveJob) moveIn(definition *catalogpb.Entity) *catalogpb.Move {
	if move := definition.MoveOf(j.index); move.GetId() == j.id && !definition.Deleted {
		return move
	}
	return nil
}

func (m *mover) inStage(stage catalogpb.Move_Stage) bool {
	move := m.moveIn(m.moving.definition())
	return move != nil && move.Stage == stage
}

func (m *mover) report(progress *api.Move) { m.moveProgress.Store(m.moveJob, progress) }

func (m *mover) advance(ctx context.Context, v *version, move *catalogpb.Move) error {
	switch move.Stage {
	case catalogpb.Move_STAGE_SEALED: // by an earlier leader
		return m.unseal(ctx)
	case catalogpb.Move_STAGE_SWITCHED:
		return m.confirmArrival(ctx, move)
	case catalogpb.Move_STAGE_CLEARING:
		return m.confirmCleared(ctx, v.Entity, move)
	}
	if err := m.checkStoresUp(m.from, m.to); err != nil {
		return err
	}
	select {
	case m.copies <- struct{}{}:
		defer func() { <-m.copies }()
	case <-v.latest.Done():
		return nil
	case <-ctx.Done():
		return nil
	}
	err := m.copy(ctx)
	if errors.Is(err, api.ErrDiskFull) { // to wait would keep it full for its own fragments
		m.opts.Logger.Warn("canceling a move, since its target's disk is nearly full", "entity", v.Name, "fragment", m.index, "store", m.to)
		return m.record(ctx, catalogpb.Move_STAGE_COPYING, func(_ *catalogpb.Entity, move *catalogpb.Move) {
			move.Stage = catalogpb.Move_STAGE_CLEARING
		})
	}
	return err
}

// record changes the move, unless it has left a stage.
func (m *mover) record(ctx context.Context, stage catalogpb.Move_Stage, change func(*catalogpb.Entity, *catalogpb.Move)) error {
	defer bell.Ring(m.unforgotten)
	return m.revise(ctx, []*entity{m.moving}, func(definition *catalogpb.Entity) bool {
		move := m.moveIn(definition)
		if move == nil || move.Stage != stage {
			return false
		}
		change(definition, move)
		return true
	})
}

func (m *mover) unseal(ctx context.Context) error {
	return m.record(ctx, catalogpb.Move_STAGE_SEALED, func(_ *catalogpb.Entity, move *catalogpb.Move) {
		move.Stage = catalogpb.Move_STAGE_COPYING
	})
}

// confirmArrival lets the source go once the target serves. If the target has lost
// its copy, it has never served, and the source takes over again.
func (m *mover) confirmArrival(ctx context.Context, move *catalogpb.Move) error {
	r, err := askStore(m, m.to, cluster.Repeatable, m.site(m.to), host.GetResidence, pb.HostClient.GetResidence)
	switch {
	case err != nil:
		return err
	case r.Version <= move.Attempt:
		return errNotYet
	}
	return m.record(ctx, catalogpb.Move_STAGE_SWITCHED, func(definition *catalogpb.Entity, move *catalogpb.Move) {
		if move.Stage = catalogpb.Move_STAGE_CLEARING; r.Stay != fragmentpb.Stay_STAY_HOME {
			move.Stage, definition.Stores[m.index] = catalogpb.Move_STAGE_COPYING, m.from
		}
	})
}

func (m *mover) confirmCleared(ctx context.Context, definition *catalogpb.Entity, move *catalogpb.Move) error {
	leftover := m.from
	if canceled(definition, move) {
		leftover = m.to
		if err := m.recallPartners(ctx); err != nil {
			return err
		}
	}
	r, err := askStore(m, leftover, cluster.Repeatable, m.site(leftover), host.GetResidence, pb.HostClient.GetResidence)
	if err != nil {
		return err
	}
	m.report(&api.Move{})
	if r.Stay != fragmentpb.Stay_STAY_GONE || r.Version <= max(move.Id, move.Attempt) {
		return errNotYet
	}
	return m.record(ctx, catalogpb.Move_STAGE_CLEARING, func(definition *catalogpb.Entity, move *catalogpb.Move) {
		definition.Moves = slices.DeleteFunc(definition.Moves, func(other *catalogpb.Move) bool { return other == move })
	})
}

func (m *mover) site(store uint32) *pb.Site {
	return &pb.Site{Store: store, Entity: m.moveJob.entity, Fragment: m.index, Serial: m.serial()}
}

func askStore[Request, Response any](
	m *mover, store uint32, repeat cluster.Repetition, request *Request, local localCall[Request, Response], remote remoteCall[Request, Response],
) (*Response, error) {
	response, err := askGroup(m.Broker, m.slot(store).Group, repeat, request, local, remote)
	if err != nil {
		return nil, err.Withf("store %d: %v", store, err)
	}
	return response, nil
}
