package store

import (
	"errors"
	"fmt"
)

var (
	// ErrDamaged means that the store's files are not what it wrote.
	ErrDamaged = errors.New("damaged")
	// ErrFormat means that the store was written by a newer busd.
	ErrFormat = errors.New("unknown format")
	// ErrClosed is the error of a store that was closed in good order.
	ErrClosed = errors.New("closed")
	// ErrForeign is damage that must not be mended by writing over it.
	ErrForeign = errors.New("holds the files of another store")
	// ErrFull means that the disk has no room for the store to open, or for a copy beside it.
	ErrFull = errors.New("the disk is full")
	// ErrDeposed ends an [Office] whose replica no longer leads.
	ErrDeposed = errors.New("its leader has changed")

	errMissingTable = errors.New("a table is missing")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrDamaged, fmt.Errorf(format, args...))
}
