package fragment

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/internal/wire"
	"github.com/busd/busd/store"
)

// One step of a search ends at any of these, so that it holds little memory, and can be canceled.
const (
	searchStepRuns = 1024
	searchStepTime = 50 * time.Millisecond
)

// A Room bounds the matches that a step takes. The message that uses up Bytes may pass it.
type Room struct{ Messages, Bytes int }

// Unlimited is the room of a search that only counts.
var Unlimited = Room{math.MaxInt, math.MaxInt}

// A hit is the messages of one run that matched.
type hit struct {
	run  *pb.Run
	mask uint64
}

// Matches are what one step of a search found.
type Matches struct {
	leader *Leader
	id     ID
	list   List
	hits   []hit
	scan   api.Scan
}

// Finished reports whether a search has come to its end.
func Finished(at *pb.Position) bool { return at.GetBegan() != 0 && at.From > at.Through }

// Search takes one step through a list, and moves the position on; an empty one is
// the start. It takes no locks and no mutex, and finds nothing that came after its first step.
func (l *Leader) Search(id ID, name List, q *Query, at *pb.Position, room Room) (*Matches, *api.Error) {
	if at.Began == 0 {
		if err := l.beginSearch(id, name, at); err != nil {
			return nil, err
		}
	}
	s := &search{Matches: &Matches{leader: l, id: id, list: name}, query: q, room: room, began: at.Began}
	s.from, s.through = q.span(id, name, at.From, at.Through)
	if s.from <= s.through && l.store.View(s.step) != nil {
		return nil, errStopped
	}
	if at.From = s.from; s.from > s.through {
		at.From = at.Through + 1
	}
	return s.Matches, nil
}

func (l *Leader) beginSearch(id ID, name List, at *pb.Position) *api.Error {
	header, err := view(l, func(r store.Reader) *pb.Header {
		header := &pb.Header{}
		r.Get(id.headerKey(), header)
		return header
	})
	if err != nil {
		return err
	}
	if at.Through, at.Began = header.Counter, l.store.Now(); name.Kind == TransferDeadLetters {
		at.Through = header.OutboxCounter
	}
	return nil
}

// A search is one step in the making.
type search struct {
	*Matches
	query         *Query
	room          Room
	from, through uint64
	began         int64

	reader  store.Reader
	blobs   *store.BlobCursor
	decoded api.Message
	stored  api.Delivery
}

func (s *search) step(r store.Reader) {
	s.reader, s.blobs = r, r.Blobs()
	defer s.blobs.Close()
	runs, deadline, run := 0, time.Now().Add(searchStepTime), &pb.Run{}
	for _, value := range r.Scan(s.id.runKey(s.list, s.from), s.id.runKey(s.list, math.MaxUint64)) {
		if n := len(s.hits); n > 0 && s.hits[n-1].run == run {
			run = &pb.Run{}
		} else { // most match nothing, and their memory serves the next
			*run = pb.Run{Sizes: run.Sizes[:0], Blobs: run.Blobs[:0], Deliveries: run.Deliveries[:0], Hashes: run.Hashes[:0]}
		}
		if r.Decode(value, run); run.First > s.through {
			break
		}
		s.visit(run)
		if runs++; runs == searchStepRuns || s.full() || s.query.reads(run) && time.Until(deadline) < 0 {
			return
		}
	}
	s.from = s.through + 1
}

func (s *search) full() bool { return s.room.Messages <= 0 || s.room.Bytes <= 0 }

func (s *search) visit(run *pb.Run) {
	scanned := run.Live &^ allOf(int(max(s.from, run.First)-run.First)) & allOf(int(min(s.through, lastCounter(run))-run.First)+1)
	s.from = lastCounter(run) + 1
	// A dead letter keeps its number, so only its time tells if it came since. A time
	// that is yet to come is that of another store, from which the fragment has moved.
	if run.DeadLettered > s.began && run.DeadLettered <= s.leader.Now() {
		return
	}
	candidates := s.query.narrow(s.id, s.list, run, scanned)
	var data []byte
	if candidates != 0 && s.query.reads(run) {
		if data = s.read(run); data == nil { // its messages have just left
			return
		}
	}
	var mask uint64
	for m := range each(run, candidates) {
		if data != nil && !s.matches(m, data[m.offset():][:m.size()]) {
			continue
		}
		mask |= m.bit()
		s.scan.MatchedBytes += uint64(m.size())
		s.room.Messages--
		if s.room.Bytes -= (&Found{message: m}).Size(); s.full() {
			s.from, scanned = m.counter()+1, scanned&allOf(m.position+1)
			break
		}
	}
	s.scan.Scanned, s.scan.Matched = s.scan.Scanned+count(scanned), s.scan.Matched+count(mask)
	if mask != 0 {
		s.hits = append(s.hits, hit{run, mask})
	}
}

// read lends a run's blob, or nil if that is gone.
func (s *search) read(run *pb.Run) (data []byte) {
	if len(run.Blobs) > 1 {
		data, _ = readBytes(s.reader, run, run.Live, nil)
	} else {
		data, _ = s.blobs.Read(store.BlobID(run.Blobs[0].Id))
	}
	return data
}

func (s *search) matches(m message, encoded []byte) bool {
	decode(s.reader, encoded, m.edit(), &s.decoded, wire.All)
	s.stored.Reset()
	(&Found{message: m, id: s.id, list: s.list}).describe(&s.stored, nil)
	ok, err := s.query.matches(&s.decoded, &s.stored)
	if err != nil {
		if s.scan.Failed++; s.scan.Failure == "" {
			s.scan.Failure = api.ErrInvalidArgument.Withf("message %d: %.1000v", s.stored.Sequence, err).Message
		}
	}
	return ok
}

// Found lists the matches, for [Load].
func (ms *Matches) Found() (found []Found) {
	for _, h := range ms.hits {
		for m := range each(h.run, h.mask) {
			found = append(found, Found{message: m, leader: ms.leader, id: ms.id, list: ms.list})
		}
	}
	return found
}

// AddTo adds the step to a search's totals.
func (ms *Matches) AddTo(total *api.Scan) {
	total.Scanned += ms.scan.Scanned
	total.Matched += ms.scan.Matched
	total.MatchedBytes += ms.scan.MatchedBytes
	total.Failed += ms.scan.Failed
	total.Failure = cmp.Or(total.Failure, ms.scan.Failure)
}

// Group adds the matches that are dead letters to the groups of their reasons.
func (ms *Matches) Group(total *api.CountMessagesResponse) {
	if !ms.list.Kind.dead() {
		return
	}
	for _, h := range ms.hits {
		past, at := h.run.History, arrivalTime(h.run)
		i := slices.IndexFunc(total.Groups, func(g *api.ReasonGroup) bool { return g.Reason == past.GetDeadLetterReason() })
		if i < 0 && len(total.Groups) >= api.MaxReasonGroups {
			total.Ungrouped += count(h.mask)
			continue
		}
		if i < 0 {
			i, total.Groups = len(total.Groups), append(total.Groups, &api.ReasonGroup{
				Reason: past.GetDeadLetterReason(), Description: fmt.Sprintf("%.200s", past.GetDeadLetterDescription()), FirstUnixMicros: at,
			})
		}
		g := total.Groups[i]
		g.Count, g.FirstUnixMicros, g.LastUnixMicros = g.Count+count(h.mask), min(g.FirstUnixMicros, at), max(g.LastUnixMicros, at)
	}
}

// current reads the matches' runs again, and keeps what still matches. With the
// fragment's mutex held, those among them that are neither locked nor expired can be seized.
func (ms *Matches) current(q *Query) ([]message, *api.Error) {
	if len(ms.hits) == 0 {
		return nil, nil
	}
	return view(ms.leader, func(r store.Reader) (kept []message) {
		hits := ms.hits
		from, to := ms.id.runKey(ms.list, lastCounter(hits[0].run)), ms.id.runKey(ms.list, lastCounter(hits[len(hits)-1].run)+1)
		for key, value := range r.Scan(from, to) {
			last := bigEndian.Uint64(key[len(key)-8:])
			for lastCounter(hits[0].run) < last {
				hits = hits[1:]
			}
			if lastCounter(hits[0].run) == last {
				run := &pb.Run{}
				r.Decode(value, run)
				kept = slices.AppendSeq(kept, each(run, q.narrow(ms.id, ms.list, run, hits[0].mask)))
			}
		}
		return kept
	})
}
