package fragment

import (
	"bytes"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// Load reads messages that were found, in the same order. It leaves out those
// that have left their list since, and those of a store that has stopped; whole
// is false if one has.
func Load(found []Found) (deliveries []*api.Delivery, whole bool) {
	deliveries, whole = make([]*api.Delivery, len(found)), true
	storage := make([]api.Delivery, len(found))
	var visited []*Leader
	for i := range found {
		l := found[i].leader
		if slices.Contains(visited, l) {
			continue
		}
		visited = append(visited, l)
		encoded, err := l.load(found)
		whole = whole && err == nil
		for j, data := range encoded {
			if data != nil {
				deliveries[j] = &storage[j]
				found[j].describe(deliveries[j], data)
			}
		}
	}
	return slices.DeleteFunc(deliveries, func(d *api.Delivery) bool { return d == nil }), whole
}

// load reads the messages that are this leader's.
func (l *Leader) load(found []Found) ([][]byte, error) {
	encoded := make([][]byte, len(found))
	err := l.store.View(func(r store.Reader) {
		for start, end := 0, 1; start < len(found); start, end = end, end+1 {
			for end < len(found) && found[end].follows(found[end-1].message) {
				end++
			}
			if found[start].leader == l {
				readStretch(r, found[start:end], encoded[start:end])
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return encoded, nil
}

func (m message) follows(previous message) bool {
	return m.run == previous.run && m.position == previous.position+1
}

// readStretch reads neighbours in one run with one lookup and one copy.
func readStretch(r store.Reader, stretch []Found, encoded [][]byte) {
	first, last := &stretch[0], &stretch[len(stretch)-1]
	var data []byte
	use := func(blob []byte) { data = bytes.Clone(blob[first.offset() : last.offset()+last.size()]) }
	if len(first.run.Blobs) > 1 {
		data = make([]byte, 0, first.size())
		use = func(part []byte) { data = append(data, part...) }
	}
	for _, blob := range first.run.Blobs {
		if r.Blob(store.BlobID(blob.Id), use) {
			continue
		}
		if r.Get(first.id.runKey(first.list, lastCounter(first.run)), &pb.Run{}) {
			r.Failf("blob %d of message %d is missing", blob.Id, first.Sequence())
		}
		return
	}
	for i := range stretch {
		size := stretch[i].size()
		encoded[i], data = data[:size:size], data[size:]
	}
}

func (f *Found) describe(d *api.Delivery, encoded []byte) {
	d.EncodedMessage = encoded
	d.Sequence, d.EnqueuedUnixMicros, d.DeliveryCount = f.Sequence(), f.run.Enqueued, f.deliveries()
	d.DeadLetterReason, d.DeadLetterDescription = f.run.DeadLetterReason, f.run.DeadLetterDescription
	if f.LockedUntil != 0 {
		d.LockToken, d.LockedUntilUnixMicros = f.Token[:], f.LockedUntil
		if f.list != DeadLetters {
			d.DeliveryCount++
		}
	}
}
