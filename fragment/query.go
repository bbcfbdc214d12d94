package fragment

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/filter"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// A Query is a selection, checked and ready to match. It never changes.
type Query struct {
	selection    *api.Selection
	rule         *filter.Rule
	since, until int64
	// enqueuedBefore differs from until only for dead letters.
	enqueuedBefore int64
	// sequences are sorted.
	sequences []uint64
	// asksReason is set if the filter may name a dead letter's reason as a property, as Azure's SDKs show it.
	asksReason bool
}

// NewQuery checks a selection. A nil one matches all.
func NewQuery(s *api.Selection) (*Query, *api.Error) {
	s = cmp.Or(s, &api.Selection{})
	q := &Query{selection: s, since: math.MinInt64, until: math.MaxInt64, enqueuedBefore: math.MaxInt64}
	q.sequences = slices.Sorted(slices.Values(s.Sequences))
	if err := checkSelection(s); err != nil {
		return nil, err
	}
	if s.Since != nil {
		q.since = s.Since.AsTime().UnixMicro()
	}
	if s.Until != nil {
		q.until = s.Until.AsTime().UnixMicro()
	}
	if q.since > q.until {
		return nil, api.ErrInvalidArgument.Withf("the time range ends before it begins")
	}
	if s.Where == "" {
		return q, nil
	}
	rule, err := filter.Compile(&api.Rule{Filter: &api.Rule_Sql{Sql: s.Where}})
	q.rule, q.asksReason = rule, strings.Contains(strings.ToLower(s.Where), "deadletter")
	return q, api.AsError(err)
}

func checkSelection(s *api.Selection) *api.Error {
	unknown := func(state api.MessageState) bool { return api.MessageState_name[int32(state)] == "" }
	switch {
	case len(s.States) > len(api.MessageState_name) || slices.ContainsFunc(s.States, unknown):
		return api.ErrInvalidArgument.Withf("the states to select must be known ones, each named once")
	case s.Since != nil && !s.Since.IsValid() || s.Until != nil && !s.Until.IsValid():
		return api.ErrInvalidArgument.Withf("the time range must be in the years 1 to 9999")
	case len(s.BodyContains) > api.MaxSoughtBytes:
		return api.ErrTooLarge.Withf("the text to find is %s", api.OverLimit(len(s.BodyContains), api.MaxSoughtBytes))
	case len([]rune(s.GetSessionId())) > api.MaxKeyChars:
		return api.ErrTooLarge.Withf("a session id has at most %d characters", api.MaxKeyChars)
	}
	return cmp.Or(
		(&api.Settlement{DeadLetterReason: s.GetDeadLetterReason()}).Check(api.Subqueue_SUBQUEUE_MAIN),
		api.AsError(api.CheckBatch(len(s.Sequences), 0)),
	)
}

// EnqueuedBefore returns a query that also leaves out the messages first stored at a time or later.
func (q Query) EnqueuedBefore(unixMicros int64) *Query {
	q.enqueuedBefore = unixMicros
	return &q
}

// Names reports whether the query asks for a state by name.
func (q *Query) Names(state api.MessageState) bool { return slices.Contains(q.selection.States, state) }

func (q *Query) admits(state api.MessageState) bool {
	return len(q.selection.States) == 0 || q.Names(state)
}

// span narrows the counters that a search of a list must visit. It is empty if from > through.
func (q *Query) span(id ID, list List, from, through uint64) (_, _ uint64) {
	scheduled := api.MessageState_MESSAGE_STATE_SCHEDULED
	other := func(state api.MessageState) bool { return state != scheduled }
	if list.Kind == Scheduled && !q.admits(scheduled) ||
		list.Kind != Scheduled && q.Names(scheduled) && !slices.ContainsFunc(q.selection.States, other) {
		return through + 1, through
	}
	if len(q.sequences) == 0 {
		return from, through
	}
	first, _ := slices.BinarySearch(q.sequences, api.Sequence(id.Index, from))
	end, _ := slices.BinarySearch(q.sequences, api.Sequence(id.Index, through)+1)
	if first >= end {
		return through + 1, through
	}
	return api.CounterOf(q.sequences[first]), api.CounterOf(q.sequences[end-1])
}

// arrivalTime is when a run's messages came to their list.
func arrivalTime(run *pb.Run) int64 { return cmp.Or(run.DeadLettered, run.Enqueued) }

// narrow gives the messages in mask that match as far as their run's record can tell.
func (q *Query) narrow(id ID, list List, run *pb.Run, mask uint64) uint64 {
	s := q.selection
	if at := arrivalTime(run); at < q.since || at >= q.until || run.Enqueued >= q.enqueuedBefore ||
		s.DeadLetterReason != nil && *s.DeadLetterReason != run.History.GetDeadLetterReason() {
		return 0
	}
	mask &= run.Live
	if list.Kind != Scheduled {
		for state, members := range [...]uint64{
			api.MessageState_MESSAGE_STATE_ACTIVE:   ready(run),
			api.MessageState_MESSAGE_STATE_DEFERRED: run.Deferred,
			api.MessageState_MESSAGE_STATE_RETRYING: run.Retrying,
		} {
			if !q.admits(api.MessageState(state)) {
				mask &^= members
			}
		}
	}
	bySession := s.SessionId != nil && len(run.Sessions) > 0
	if !bySession && len(q.sequences) == 0 {
		return mask
	}
	for m := range each(run, mask) {
		_, listed := slices.BinarySearch(q.sequences, api.Sequence(id.Index, m.counter()))
		if bySession && m.session() != *s.SessionId || len(q.sequences) > 0 && !listed {
			mask &^= m.bit()
		}
	}
	return mask
}

// reads reports whether a run's messages must be read to be matched.
func (q *Query) reads(run *pb.Run) bool {
	return q.rule != nil || len(q.selection.BodyContains) > 0 || q.selection.SessionId != nil && len(run.Sessions) == 0
}

// matches decides on a message that narrow has kept. It may change m.
func (q *Query) matches(m *api.Message, stored *api.Delivery) (bool, error) {
	s := q.selection
	if s.SessionId != nil && (m.SessionId == nil || *m.SessionId != *s.SessionId) || !bytes.Contains(m.Body, s.BodyContains) {
		return false, nil
	}
	if q.rule == nil {
		return true, nil
	}
	if q.asksReason && stored.DeadLetterReason != "" {
		if m.Properties == nil {
			m.Properties = map[string]*api.Value{}
		}
		m.Properties["DeadLetterReason"] = &api.Value{Kind: &api.Value_Text{Text: stored.DeadLetterReason}}
		m.Properties["DeadLetterErrorDescription"] = &api.Value{Kind: &api.Value_Text{Text: stored.DeadLetterDescription}}
	}
	return q.rule.Selects(&filter.Input{
		Message: m, Sequence: stored.Sequence, Enqueued: time.UnixMicro(stored.EnqueuedUnixMicros), Seed: stored.Sequence, Stored: stored,
	})
}
