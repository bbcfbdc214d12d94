package fragment

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/filter"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/routing"
)

// The reasons for which the broker dead-letters a message. Those of rules are package filter's.
const (
	reasonMaxDeliveries = "MaxDeliveryCountExceeded"
	reasonExpired       = "TTLExpiredException"
	ReasonNoSession     = "Session ID is null"
	ReasonMaxHops       = "MaxTransferHopCountExceeded"
)

// An enqueuer numbers the messages of one run and puts each where it belongs:
// among the scheduled, in the queue, or in each subscription that selects it.
type enqueuer struct {
	spreader
	topic bool
	// data is the run's bytes, if its messages must be decoded. Nothing may keep them.
	data    []byte
	decoded api.Message
	copies  []filter.Copy
}

func (a *applier) enqueuer(source *pb.Run, timed bool) *enqueuer {
	return a.newEnqueuer(source, timed || a.entity().Kind == api.Kind_KIND_TOPIC || a.settings(0).GetSessions())
}

func (a *applier) newEnqueuer(source *pb.Run, decoding bool) *enqueuer {
	e := &enqueuer{spreader: spreader{applier: a, source: source}, topic: a.entity().Kind == api.Kind_KIND_TOPIC}
	if decoding {
		e.data = a.read(source, allOf(len(source.Sizes)), a.scratch[:0])
	}
	a.headerChanged = true
	return e
}

func (e *enqueuer) number() uint64 {
	e.header.Counter++
	return e.header.Counter
}

// enqueue takes a new message, which must not pass any that are waiting to be copied out.
func (e *enqueuer) enqueue(m message) { e.dispatch(m, e.mustPostpone()) }

func (e *enqueuer) mustPostpone() bool {
	return e.topic && (*e.copied > maxCopied || e.tallies[List{Kind: overflow}].GetMessages() > 0)
}

// readmit is the one way back for a message that the fragment has set aside: scheduled,
// deferred or dead. It goes to one subscription or, for consumer 0, to the queue or the whole topic.
func (e *enqueuer) readmit(m message, consumer uint64) {
	switch {
	case e.hasLeft(m, consumer):
		e.sendHome(m, consumer)
	case consumer == 0:
		e.dispatch(m, false)
	default:
		e.welcome(m, consumer)
	}
}

func (e *enqueuer) load(m message) {
	if e.data != nil {
		decode(e.Reader, e.data[m.offset()-int(e.source.Offset):][:m.size()], m.edit(), &e.decoded, e.reads)
	}
}

// reads reports whether a property can matter to where its message goes.
func (e *enqueuer) reads(name []byte) bool { return e.topic && e.compiledRules().Reads(name) }

func (e *enqueuer) dispatch(m message, postpone bool) {
	e.load(m)
	switch counter, at := e.number(), e.decoded.ScheduledAt; {
	case at != nil && at.AsTime().UnixMicro() > e.Time:
		to := e.place(m, List{Kind: Scheduled}, counter)
		extend(&to.run.Due, to.position, at.AsTime().UnixMicro())
	case postpone:
		to := e.place(m, List{Kind: overflow}, counter)
		extend(&to.run.Due, to.position, longAgo)
	case e.topic:
		e.fanOut(m, counter)
	default:
		e.deliver(m, 0, counter, &e.decoded)
	}
}

// fanOut gives the plain copies the message's own number, and each other copy a new one.
func (e *enqueuer) fanOut(m message, counter uint64) {
	sequence := api.Sequence(e.id.Index, counter)
	e.copies = e.compiledRules().Match(&filter.Input{
		Message: &e.decoded, Sequence: sequence, Enqueued: time.UnixMicro(e.Time), Seed: e.noise(counter), Stored: e.past(),
	}, e.copies[:0])
	for _, c := range e.copies {
		switch {
		case c.Err != nil:
			e.result.ruleErrors++
			if e.settings(c.Subscription).GetDeadLetterOnFilterError() {
				e.reject(m, c.Subscription, c.Err.Reason, c.Err.Description)
			}
		case c.Edited != nil && e.strands(c):
			e.reject(m, c.Subscription, filter.RuleActionException, "on a partitioned topic, an action cannot give a session id other than the message's key")
		case c.Edited != nil:
			if to, ok := e.deliver(m, c.Subscription, e.number(), c.Edited); ok {
				edit := difference(&e.decoded, c.Edited)
				edit.Fields = cmp.Or(edit.Fields, m.edit().GetFields())
				to.setEdit(edit)
				*e.copied += 2 * edit.SizeVT()
			}
		default:
			e.deliver(m, c.Subscription, counter, &e.decoded)
		}
	}
}

// past is what rules see of a dead letter that was forwarded here.
func (e *enqueuer) past() *api.Delivery {
	h := e.source.History
	if h.GetDeadLetterSource() == "" {
		return nil
	}
	return &api.Delivery{DeadLetterReason: h.DeadLetterReason, DeadLetterDescription: h.DeadLetterDescription, DeadLetterSource: h.DeadLetterSource}
}

// strands reports whether a copy would be in a session that another fragment
// keeps, and that could then have two holders.
func (e *enqueuer) strands(c filter.Copy) bool {
	if routing.IsPlain(e.entity().Routing) || !e.settings(c.Subscription).GetSessions() || c.Edited.SessionId == nil {
		return false
	}
	if e.decoded.SessionId == nil && e.entity().Routing.GetKeyExpr() != "" { // which may tell a partition key from a session id
		return true
	}
	key, keyed := e.decoded.RoutingKey()
	return !keyed || key != *c.Edited.SessionId
}

// deliver makes a message active in a queue or subscription.
func (e *enqueuer) deliver(m message, consumer, counter uint64, fields *api.Message) (_ message, ok bool) {
	settings := e.settings(consumer)
	if settings.GetSessions() && fields.SessionId == nil {
		e.reject(m, consumer, ReasonNoSession, "the entity has sessions, and the message has no session id")
		return message{}, false
	}
	to := e.place(m, List{Consumer: consumer}, counter)
	to.run.Enqueued, to.run.Ordered = e.Time, settings.GetOrderedByKey()
	if settings.GetSessions() {
		if to.position == 0 {
			to.run.Sessions = []string{""} // so that a session with an empty id is indexed too
		}
		extend(&to.run.Sessions, to.position, strings.Clone(*fields.SessionId)) // or the run would pin its bytes in memory
	}
	own := fields.TimeToLive
	if e.revived() {
		own = nil
	}
	var expires int64
	for _, ttl := range []*durationpb.Duration{own, e.settings(0).GetTimeToLive(), settings.GetTimeToLive()} {
		if d := ttl.AsDuration(); d > 0 {
			expires = earliest(expires, e.Time+d.Microseconds())
		}
	}
	extend(&to.run.Expires, to.position, expires)
	return to, true
}

// revived reports whether the messages are dead letters that were forwarded or redriven. Their
// own time to live, or the record of their first sending, would lose them here.
func (e *enqueuer) revived() bool {
	return e.source.History.GetDeadLetterSource() != "" || e.source.History.GetRedriven()
}

// reject dead-letters a copy on arrival, under a number of its own.
func (e *enqueuer) reject(m message, consumer uint64, reason, description string) {
	list := List{Consumer: consumer, Kind: DeadLetters}
	e.cut(list) // a run has one reason
	to := e.place(m, list, e.number())
	to.run.History, to.run.DeadLettered = withReason(to.run.History, reason, description), e.Time
}

func withReason(past *pb.History, reason, description string) *pb.History {
	return &pb.History{
		Hops: past.GetHops(), DeadLetterSource: past.GetDeadLetterSource(), Redriven: past.GetRedriven(),
		DeadLetterReason: strings.Clone(reason), DeadLetterDescription: strings.Clone(description),
	}
}

// noise is a number that every replica draws alike, and that looks random.
func (a *applier) noise(counter uint64) uint64 {
	return rand.NewPCG(a.id.Entity^uint64(a.Time), api.Sequence(a.id.Index, counter)).Uint64()
}

func (a *applier) compiledRules() *filter.Index {
	if a.rules == nil {
		a.rules = filter.NewIndex()
		for consumer := range a.definitions {
			a.compile(consumer)
		}
	}
	return a.rules
}

// compile brings the index, if there is one, up to a subscription's definition.
func (a *applier) compile(consumer uint64) {
	if a.rules == nil || consumer == 0 {
		return
	}
	if !a.alive(consumer) {
		a.rules.Remove(consumer)
		return
	}
	var compiled []*filter.Rule
	for _, rule := range a.definitions[consumer].Rules {
		c, err := filter.Compile(rule)
		if err != nil {
			a.Failf("a stored rule no longer compiles: %v", err)
		}
		compiled = append(compiled, c)
	}
	a.rules.Set(consumer, compiled)
}
