package catalogpb

import "slices"

// MoveOf returns the move of one of the entity's fragments, or nil.
func (e *Entity) MoveOf(index uint32) *Move {
	for _, move := range e.GetMoves() {
		if move.Fragment == index {
			return move
		}
	}
	return nil
}

// Switching reports whether a fragment is between its seal and its first service on another store.
func (e *Entity) Switching() bool { return e.Sealed() || e.hasMoveIn(Move_STAGE_SWITCHED) }

// Sealed reports whether a fragment is sealed, and has yet to switch.
func (e *Entity) Sealed() bool { return e.hasMoveIn(Move_STAGE_SEALED) }

func (e *Entity) hasMoveIn(stage Move_Stage) bool {
	return slices.ContainsFunc(e.GetMoves(), func(move *Move) bool { return move.Stage == stage })
}
