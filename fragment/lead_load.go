package fragment

import (
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/internal/wire"
	"github.com/busd/busd/store"
)

// Load reads messages that were found, in the same order. It leaves out those
// that have left their list since, and those of a store that has stopped; whole
// is false if one has.
func Load(found []Found) (deliveries []*api.Delivery, whole bool) { return new(Tray).Load(found) }

// A Tray is the memory that loaded messages lie in.
type Tray struct {
	bytes      []byte
	deliveries []api.Delivery
}

// Size is how many bytes of messages the tray has room for.
func (t *Tray) Size() int { return cap(t.bytes) }

// Load is [Load], over whatever the tray held.
func (t *Tray) Load(found []Found) (deliveries []*api.Delivery, whole bool) {
	t.bytes, t.deliveries = sized(t.bytes, storedBytes(found)), sized(t.deliveries, len(found))
	clear(t.deliveries)
	deliveries, whole = make([]*api.Delivery, len(found)), true
	buffer := t.bytes
	var visited []*Leader
	for i := range found {
		l := found[i].leader
		if slices.Contains(visited, l) {
			continue
		}
		visited = append(visited, l)
		encoded, err := l.load(buffer, found)
		if err != nil {
			whole, t.bytes = false, nil // the read may still be running
		}
		for j, data := range encoded {
			if data != nil {
				deliveries[j] = &t.deliveries[j]
				found[j].describe(deliveries[j], data)
			}
		}
	}
	return slices.DeleteFunc(deliveries, func(d *api.Delivery) bool { return d == nil }), whole
}

func sized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func storedBytes(found []Found) (bytes int) {
	for i := range found {
		bytes += found[i].size()
	}
	return bytes
}

// load reads the messages that are this leader's.
func (l *Leader) load(buffer []byte, found []Found) ([][]byte, *api.Error) {
	return view(l, func(r store.Reader) [][]byte {
		encoded := make([][]byte, len(found))
		for start, end := 0, 1; start < len(found); start, end = end, end+1 {
			for end < len(found) && found[end].follows(found[end-1].message) {
				end++
			}
			size := storedBytes(found[start:end])
			if found[start].leader == l {
				readStretch(r, found[start:end], buffer[:0:size], encoded[start:end])
			}
			buffer = buffer[size:]
		}
		return encoded
	})
}

func (m message) follows(previous message) bool {
	return m.run == previous.run && m.position > previous.position
}

// readStretch reads messages of one run with one lookup.
func readStretch(r store.Reader, stretch []Found, buffer []byte, encoded [][]byte) {
	first, mask := &stretch[0], uint64(0)
	for i := range stretch {
		mask |= stretch[i].bit()
	}
	data, ok := readBytes(r, first.run, mask, buffer)
	if !ok {
		// A fragment that has moved away and back has the same runs, with other blobs.
		stored := &pb.Run{}
		if r.Get(first.id.runKey(first.list, lastCounter(first.run)), stored) && stored.Blobs[0].Id == first.run.Blobs[0].Id {
			r.Failf("a blob of message %d is missing", first.Sequence())
		}
		return
	}
	for i := range stretch {
		size := stretch[i].size()
		encoded[i], data = data[:size:size], data[size:]
		if edit := stretch[i].edit(); edit != nil && !stretch[i].asSent {
			var m api.Message
			decode(r, encoded[i], edit, &m, wire.All)
			encoded[i], _ = m.MarshalVT() // generated code that cannot fail
		}
	}
}

func (f *Found) describe(d *api.Delivery, encoded []byte) {
	d.EncodedMessage = encoded
	d.Sequence, d.EnqueuedUnixMicros, d.DeliveryCount = f.Sequence(), f.run.Enqueued, f.deliveries()
	d.ExpiresUnixMicros, d.EnqueuedSequence = f.expires(), cell(f.run.Origins, f.position)
	d.DeadLetteredUnixMicros = f.run.DeadLettered
	if past := f.run.History; past != nil {
		d.DeadLetterReason, d.DeadLetterDescription, d.DeadLetterSource = past.DeadLetterReason, past.DeadLetterDescription, past.DeadLetterSource
	}
	switch {
	case f.list.Kind == Scheduled:
		d.State, d.DueUnixMicros = api.MessageState_MESSAGE_STATE_SCHEDULED, f.due()
	case f.in(f.run.Retrying):
		d.State, d.DueUnixMicros = api.MessageState_MESSAGE_STATE_RETRYING, f.due()
	case f.in(f.run.Deferred):
		d.State = api.MessageState_MESSAGE_STATE_DEFERRED
	}
	if f.LockedUntil != 0 {
		d.LockToken, d.LockedUntilUnixMicros = f.Token[:], f.LockedUntil
		if f.list.Kind == Main {
			d.DeliveryCount++
		}
	}
}
