package fragment

import (
	"bytes"
	"maps"
	"slices"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// A fragment is copied while it serves. A scan passes over its records once, and
// those that change behind the scan are sent again, until a seal stops the changes.

const (
	// The changed records get changedShare times the scan's room, so that they do not pile up.
	changedShare = 4
	// A record counts for so much besides, which keeps an export to a few thousand.
	recordCost = 1 << 10
	// maxChangedBytes bounds the memory for the changes that are yet to be sent.
	maxChangedBytes = 32 << 20
	keyOverhead     = 48
)

var errOutrun = ErrCopyLost.Withf("the fragment changed faster than it could be copied")

// An export is one attempt to copy a fragment. Its fragment's mutex guards it.
type export struct {
	attempt, made uint64
	// cursor is the first key that the scan has yet to pass; nil once it has passed all.
	cursor []byte
	// reading is set while the scan may be passing any key.
	reading bool
	scanned uint64

	changed  map[string]struct{}
	keyBytes int
	freed    []uint64
	outrun   bool
}

// noteChanges takes an entry's journal to the fragment's export, if it has one.
func (l *Leader) noteChanges(id ID, journal *store.Journal) {
	f := l.lookup(id)
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	x := f.export
	if x == nil || x.outrun {
		return
	}
	for _, key := range journal.Keys {
		if x.reading || x.cursor == nil || key < string(x.cursor) {
			x.mark(key)
		}
	}
	for _, blob := range journal.Freed {
		x.freed = append(x.freed, uint64(blob))
	}
	if x.keyBytes+8*len(x.freed) > maxChangedBytes {
		x.changed, x.freed, x.outrun = nil, nil, true
	}
}

func (x *export) mark(key string) {
	if _, marked := x.changed[key]; !marked && !x.outrun && key[0] != aliasSpace {
		x.changed[key] = struct{}{}
		x.keyBytes += len(key) + keyOverhead
	}
}

// takeChanged removes as many keys as can fit in one export, and returns them in order.
func (x *export) takeChanged(room int) (keys []string) {
	for key := range maps.Keys(x.changed) {
		if len(keys)*recordCost >= room {
			break
		}
		delete(x.changed, key)
		keys, x.keyBytes = append(keys, key), x.keyBytes-len(key)-keyOverhead
	}
	slices.Sort(keys)
	return keys
}

// Export returns the next records for a fragment's target.
func (l *Leader) Export(id ID, step *pb.ExportStep) (*pb.Export, *api.Error) {
	c, err := l.inspect(id, 0)
	if err != nil {
		return nil, err
	}
	f := c.fragment
	x, err := c.resumeExport(step.Attempt, step.Made)
	if err != nil {
		c.release()
		return nil, err
	}
	sealed := step.SealedBy != 0 && f.residence.GetStay() == pb.Stay_STAY_SEALED && f.residence.Version >= step.SealedBy
	// What is freed from here on goes in a later parcel than any record that is about to name it.
	p := &packer{
		Export: &pb.Export{Parcel: &pb.Parcel{Freed: x.freed}},
		id:     id, room: int(step.Bytes), cursor: x.cursor, changed: x.takeChanged(changedShare * int(step.Bytes)),
	}
	allTaken := len(x.changed) == 0
	x.freed, x.reading = nil, true
	c.release()

	if l.store.View(p.pack) != nil {
		return nil, errStopped
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, key := range p.changed {
		x.mark(key)
	}
	x.cursor, x.reading, x.scanned = p.cursor, false, x.scanned+p.Scanned
	p.Scanned, p.Size = x.scanned, uint64(f.size)
	if p.CaughtUp = allTaken && len(p.changed) == 0 && p.cursor == nil; p.CaughtUp && sealed {
		p.Parcel.Last, p.Parcel.Locks = true, l.packLocks(f)
	}
	return p.Export, nil
}

func (c *consumer) resumeExport(attempt, made uint64) (*export, *api.Error) {
	f := c.fragment
	if c.entity.MoveOf(f.id.Index).GetAttempt() != attempt {
		return nil, ErrCopyLost
	}
	if made == 0 && f.export == nil {
		from, _ := f.id.span(directorySpace, 0)
		f.export = &export{attempt: attempt, cursor: from, changed: map[string]struct{}{}}
	}
	switch x := f.export; {
	case x == nil || x.made != made: // the leader has changed, or an export was lost on its way
		return nil, ErrCopyLost
	case x.outrun:
		return nil, errOutrun
	default:
		x.made++
		return x, nil
	}
}

// A packer reads one export. It leaves in changed the keys that did not fit.
type packer struct {
	*pb.Export
	id      ID
	room    int
	changed []string
	cursor  []byte
}

func (p *packer) pack(r store.Reader) {
	for room := changedShare * p.room; room > 0 && len(p.changed) > 0; p.changed = p.changed[1:] {
		key, value := []byte(p.changed[0]), store.Raw(nil)
		if r.Get(key, &value) && value == nil {
			value = store.Raw{}
		}
		cost, _ := p.add(r, key, value)
		room -= cost
	}
	for room := p.room; room > 0 && p.cursor != nil; {
		room = p.scan(r, room)
	}
	slices.Sort(p.Named)
	p.Named = slices.Compact(p.Named)
}

// scan goes on to the end of the cursor's space, or of the room.
func (p *packer) scan(r store.Reader, room int) (left int) {
	space := p.cursor[0]
	_, end := p.id.span(space, 0)
	for key, value := range r.Scan(p.cursor, end) {
		if room <= 0 {
			p.cursor = bytes.Clone(key)
			return room
		}
		cost, held := p.add(r, bytes.Clone(key), append([]byte{}, value...))
		room, p.Scanned = room-cost, p.Scanned+held
	}
	if p.cursor = nil; space == directorySpace {
		p.cursor, _ = p.id.span(dataSpace, 0)
	}
	return room
}

// add returns what a record costs, and how much it counts for in the fragment's size.
func (p *packer) add(r store.Reader, key, value []byte) (cost int, held uint64) {
	if bytes.Equal(key, p.id.residenceKey()) {
		return 0, 0
	}
	p.Parcel.Records = append(p.Parcel.Records, &pb.Record{Key: key, Value: value})
	if value == nil {
		return recordCost, 0
	}
	_, record := renameBlobs(r, key, value, func(id uint64, size uint32) uint64 {
		p.Named, held = append(p.Named, id), held+uint64(size)
		return id
	})
	cost = recordCost + 4*len(value) + int(held) // records go in one log entry, and blobs in as many as they need
	if run, isRun := record.(*pb.Run); isRun {
		var t pb.Tally
		(&openRun{Run: run}).recount(&t)
		held = t.Bytes
	}
	return cost, held
}

// ReadBlobs reads as many of some blobs as fit in a parcel.
func (l *Leader) ReadBlobs(ids []uint64) (*pb.Blobs, *api.Error) {
	return view(l, func(r store.Reader) *pb.Blobs {
		read := &pb.Blobs{}
		for room := maxEntryBytes; room > 0 && int(read.Read) < len(ids); read.Read++ {
			id := ids[read.Read]
			r.Blob(store.BlobID(id), func(data []byte) {
				read.Ids, read.Data, room = append(read.Ids, id), append(read.Data, bytes.Clone(data)), room-len(data)
			})
		}
		return read
	})
}
