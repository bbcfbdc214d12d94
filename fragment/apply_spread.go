package fragment

import pb "github.com/busd/busd/fragment/fragmentpb"

const (
	// runCost is about what a run takes in memory while its entry is applied.
	runCost = 1 << 10
	// Past maxCopied, a topic's messages wait for later entries to be copied out.
	// Without it, a small batch and many subscriptions would make an entry too large to apply.
	maxCopied = 16 << 20
)

// A spreader deals the messages of one run out to new runs that refer to the same
// bytes. So a body is stored once, however many lists have it.
type spreader struct {
	*applier
	source   *pb.Run
	cuttings []*cutting
	// growing has each list's last cutting.
	growing map[List]*cutting
}

// A cutting is a run in the making, over part of the source's bytes.
type cutting struct {
	*pb.Run
	list List
	// start is the position in the source of the cutting's first message.
	start  int
	closed bool
}

// place puts a message in a list under a counter, and returns it there.
func (s *spreader) place(from message, list List, counter uint64) message {
	v := s.last(list)
	// A cutting's messages lie as far apart in the source as their counters are.
	if v == nil || v.closed || from.position < v.start+len(v.Sizes) || uint64(from.position-v.start) != counter-v.First {
		v = &cutting{list: list, start: from.position, Run: &pb.Run{
			First: counter, Offset: uint32(from.offset()), Enqueued: s.source.Enqueued, History: s.source.History,
		}}
		s.cuttings = append(s.cuttings, v)
		*s.copied += runCost
		if len(s.cuttings) > 1 {
			if s.growing == nil {
				s.growing = map[List]*cutting{s.cuttings[0].list: s.cuttings[0]}
			}
			s.growing[list] = v
		}
	}
	to := message{v.Run, from.position - v.start}
	v.Sizes = s.source.Sizes[v.start : from.position+1]
	v.Live |= to.bit()
	extend(&v.Hashes, to.position, cell(s.source.Hashes, from.position))
	extend(&v.Origins, to.position, cell(s.source.Origins, from.position))
	to.setEdit(from.edit())
	return to
}

// cut makes a list's next message begin a new run.
func (s *spreader) cut(list List) {
	if v := s.last(list); v != nil {
		v.closed = true
	}
}

func (s *spreader) last(list List) *cutting {
	if n := len(s.cuttings); n > 0 && s.cuttings[n-1].list == list {
		return s.cuttings[n-1]
	}
	return s.growing[list]
}

func (m message) setEdit(edit *pb.Edit) {
	if edit == nil {
		return
	}
	if m.run.Edits == nil {
		m.run.Edits = map[uint32]*pb.Edit{}
	}
	m.run.Edits[uint32(m.position)] = edit
}

// finish stores the cuttings. The source keeps a reference only if it has messages left.
func (s *spreader) finish() {
	runs := make([]*pb.Run, len(s.cuttings))
	for i, v := range s.cuttings {
		runs[i] = v.Run
	}
	s.share(s.source, runs, s.source.Live != 0)
	for _, v := range s.cuttings {
		s.insert(v.list, v.Run)
	}
}
