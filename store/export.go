package store

import (
	"context"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/busd/busd/store/storepb"
)

// An Export is the state as of one entry, in the parts that a leader sends to a
// replica. What it has yet to give stays on disk, even if it is deleted meanwhile.
type Export struct {
	parts chan []byte
	// ended has the cause, which is io.EOF after the last part.
	ended context.Context
}

// Export returns once it has its view of the state. That lasts until it has been
// read, ctx ends or the replica closes, whoever leads meanwhile.
func (m *Member) Export(ctx context.Context) (*Export, error) {
	ended, end := context.WithCancelCause(ctx)
	e, viewed := &Export{parts: make(chan []byte), ended: ended}, make(chan struct{})
	go func() {
		defer context.AfterFunc(m.running, func() { end(context.Cause(m.running)) })()
		if err := m.use(func() { e.give(m.disk, viewed) }); err != nil {
			end(err)
		}
		end(io.EOF)
	}()
	select {
	case <-viewed:
		return e, nil
	case <-ended.Done():
		return nil, context.Cause(ended)
	}
}

func (e *Export) give(d *disk, viewed chan<- struct{}) {
	frozen := d.freeze()
	close(viewed)
	for part := range frozen.parts {
		encoded, err := part.MarshalVT()
		if d.check(err); !e.offer(encoded) {
			break
		}
	}
	d.check(frozen.Close())
}

func (e *Export) offer(part []byte) bool {
	select {
	case e.parts <- part:
		return true
	case <-e.ended.Done():
		return false
	}
}

// Next returns the next part, which is never empty, or io.EOF after the last.
func (e *Export) Next() ([]byte, error) {
	select {
	case part := <-e.parts:
		return part, nil
	case <-e.ended.Done():
		return nil, context.Cause(e.ended)
	}
}

// Import makes a store with one replica from the parts of an [Export], in place of
// any that is in the directory. It takes no part beyond the last, and then lets
// the machine adjust its state. After an error the directory holds no valid store.
func Import(opts Options, next func() ([]byte, error), adjust func(*Mender)) error {
	decoded := func() (*storepb.CopyPart, error) {
		encoded, err := next()
		if err != nil {
			return nil, err
		}
		part := &storepb.CopyPart{}
		if part.UnmarshalVTUnsafe(encoded) != nil {
			return nil, errMalformedCopy
		}
		return part, checkPart(part)
	}
	first, err := decoded()
	if err != nil {
		return err
	}
	applied := first.Applied
	if applied.GetIndex() == 0 {
		return errMalformedCopy
	}
	var broken error // not a fault of the disk, which would strand the database
	if err := build(opts, func(d *disk, last *pebble.Batch) {
		if broken = d.takeParts(decoded); broken != nil {
			return
		}
		d.delete(logKey(applied.Index))
		d.dropOrphans()
		d.lend(adjust)
		d.bootstrap(last, applied.Index+1, applied.Term+1, applied.Time)
	}); err != nil {
		return err
	}
	return broken
}
