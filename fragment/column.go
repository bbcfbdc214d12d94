package fragment

import (
	"iter"
	"math/bits"
	"slices"
)

// A mask picks messages of a run by position. A column has a value for each
// message of a run, or one for them all, or none if all are zero.

// allOf is the mask of a whole run of n messages.
func allOf(n int) uint64 { return 1<<n - 1 }

func count(mask uint64) uint64 { return uint64(bits.OnesCount64(mask)) }

// members yields the positions that are set in mask, rising.
func members(mask uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for mask != 0 && yield(bits.TrailingZeros64(mask)) {
			mask &= mask - 1
		}
	}
}

func cell[T comparable](column []T, position int) (value T) {
	if len(column) > 0 {
		value = column[min(position, len(column)-1)]
	}
	return value
}

// setCell sets one value in a column of n messages.
func setCell[T comparable](column *[]T, n, position int, value T) {
	if cell(*column, position) == value {
		return
	}
	if len(*column) < n {
		*column = slices.Repeat([]T{cell(*column, 0)}, n)
	}
	(*column)[position] = value
}

// extend gives a value to a message that joins a run at position. Any between it
// and the last are not live, and take what keeps the column short.
func extend[T comparable](column *[]T, position int, value T) {
	var zero T
	switch previous := cell(*column, position); {
	case position == 0 && value != zero:
		*column = []T{value}
	case value == previous && len(*column) <= 1:
	default:
		for len(*column) < position {
			*column = append(*column, previous)
		}
		*column = append(*column, value)
	}
}

// equalCells is the mask of the positions that have the same value as one.
func equalCells[T comparable](column []T, position int) (mask uint64) {
	value := cell(column, position)
	for i, other := range column {
		if other == value {
			mask |= 1 << i
		}
	}
	if last := len(column) - 1; last < 0 || column[last] == value {
		mask |= ^allOf(len(column))
	}
	return mask
}
