package fragment

import (
	"fmt"

	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// A Census counts what a store holds, leaving out what is being deleted.
type Census struct {
	Fragments int
	// Messages are in any state. Each subscription's copy counts.
	Messages uint64
}

// TakeCensus reads every message and session state of a store, and fails if any has lost its bytes.
func TakeCensus(m *store.Member) (Census, error) {
	var census Census
	var fault error
	if err := m.View(func(r store.Reader) {
		for id, d := range readDirectories(r, []byte{directorySpace}, []byte{directorySpace + 1}, definitions{}) {
			if !d.alive(0) || d.inert() {
				continue
			}
			messages, whole := d.countWhole(r, id)
			if !whole {
				fault = fmt.Errorf("%w: fragment %d of %q has lost the bytes of a message or session state", store.ErrDamaged, id.Index, d.entity().Name)
				return
			}
			census.Fragments++
			census.Messages += messages
		}
	}); err != nil {
		return Census{}, err
	}
	return census, fault
}

func (d *directory) countWhole(r store.Reader, id ID) (messages uint64, whole bool) {
	has := func(blob uint64, size uint32) (found bool) {
		r.Blob(store.BlobID(blob), func(data []byte) { found = len(data) == int(size) })
		return found
	}
	for key, value := range r.Scan(id.span(dataSpace, 0)) {
		switch _, consumer, kind := parseKey(key); {
		case !d.alive(consumer):
		case kind == sessionKind:
			if state := id.sessions(consumer).StateAt(r, key, value); state != nil && !has(state.Blob, state.Size) {
				return 0, false
			}
		case kind == runKind:
			var run pb.Run
			r.Decode(value, &run)
			for _, blob := range run.Blobs {
				if !has(blob.Id, blob.Size) {
					return 0, false
				}
			}
			messages += count(run.Live)
		}
	}
	return messages, true
}
