package broker

import (
	"context"
	"slices"

	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
)

// A group's moves begin together, and each then goes at its own pace. One that
// is canceled does not end until the others are staying, or on their way back.

// withPartners adds those of a group's members whose fragment must go along.
func withPartners(r catalog.Relocation, partners []*catalogpb.Entity) []catalog.Relocation {
	all := []catalog.Relocation{r}
	for _, partner := range partners {
		if catalog.Destinations(partner)[r.Fragment] != r.To {
			all = append(all, catalog.Relocation{Entity: partner, Fragment: r.Fragment, To: r.To})
		}
	}
	return all
}

// planBalance is [catalog.Balance], with each group's members moving together.
func (b *Broker) planBalance(stores []uint32) (plan []catalog.Relocation) {
	partners := map[uint64][]*catalogpb.Entity{}
	together := func(r catalog.Relocation) []catalog.Relocation {
		if _, known := partners[r.Entity.Id]; !known {
			partners[r.Entity.Id] = b.partners(r.Entity)
		}
		return withPartners(r, partners[r.Entity.Id])
	}
	for _, r := range catalog.Balance(b.catalog.Entities(), stores, func(r catalog.Relocation) bool {
		return !slices.ContainsFunc(together(r), func(r catalog.Relocation) bool { return b.checkMove(r) != nil })
	}) {
		if all := together(r); len(plan)+len(all) <= maxPlannedMoves {
			plan = append(plan, all...)
		}
	}
	return plan
}

// recallPartners is for a move that is canceled, and fails until the rest of its group will end up where it stays.
func (m *mover) recallPartners(ctx context.Context) error {
	if m.moving.settings().GetPartitionGroup() == "" {
		return nil
	}
	return m.step(ctx, func() error {
		return m.edited(func() error {
			for _, astray := range withPartners(catalog.Relocation{Fragment: m.index, To: m.from}, m.partners(m.moving.definition()))[1:] {
				if err := m.recall(astray); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (m *mover) recall(astray catalog.Relocation) (err error) {
	partner := astray.Entity.CloneVT()
	switch move := partner.MoveOf(m.index); {
	case move == nil:
		err = m.beginMoves(astray)
	case canceled(partner, move) && partner.Id < m.moveJob.entity:
		return nil // each would wait for the other, so the older member has its way
	case !canceled(partner, move) && partner.Stores[m.index] == move.From:
		move.Stage = catalogpb.Move_STAGE_CLEARING
		err = m.put(partner)
	}
	if err != nil {
		return err
	}
	return errNotYet
}
