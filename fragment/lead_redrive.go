package fragment

import (
	"cmp"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/store"
)

// A redrive is a search whose position is logged with each step's moves. So any
// leader can go on with it, and it never meets a message that has died again.

const (
	redriveStepMessages = 4096
	// redriveStepBytes bounds what applying a step reads, where it needs the messages' sessions.
	redriveStepBytes = 8 << 20
	// A redrive waits while its outbox has so many, so that canceling it leaves the rest where they are.
	maxRedriveOutbox = 2 * redriveStepMessages
	// redriveRecheck is how soon a redrive that is held up looks again.
	redriveRecheck = 20 * time.Millisecond
)

// redriveTurns lets a store's redrives take one step at a time, and gives way to live traffic in between.
type redriveTurns struct {
	sync.Mutex
	// owed is the rest that live messages have earned.
	owed atomic.Int64
}

const (
	// Each message that is sent or settled earns restPerMessage, of which maxRestOwed is kept.
	restPerMessage = 40 * time.Microsecond
	maxRestOwed    = 200 * time.Millisecond
	// A rest is at most restFactor times as long as the step before it.
	restFactor = 5
)

// notice is told of each request that is applied.
func (t *redriveTurns) notice(r *request) {
	if r.cmd.GetRevive() == nil && t.owed.Load() < int64(maxRestOwed) {
		t.owed.Add(int64(len(r.ends)+len(r.cmd.GetAppend().GetSizes())) * int64(restPerMessage))
	}
}

func (t *redriveTurns) giveWay(began time.Time) {
	rest := min(restFactor*time.Since(began), time.Duration(t.owed.Load()), maxRestOwed)
	t.owed.Add(-int64(rest))
	time.Sleep(rest)
}

// SetRedrive begins a consumer's redrive. One that is not running cancels the redrive
// with its id, and nil cancels any. Each may be repeated.
func (l *Leader) SetRedrive(id ID, consumer uint64, r *pb.Redrive) *api.Error {
	cmd := command(id)
	cmd.Kind = &pb.Command_SetRedrive{SetRedrive: &pb.SetRedrive{Consumer: consumer, Redrive: r}}
	return l.commit(&request{cmd: cmd})[0].err
}

// Redrive returns a consumer's latest redrive, which has no task if there has been none.
func (l *Leader) Redrive(id ID, consumer uint64) (*pb.Redrive, *api.Error) {
	r, err := view(l, func(reader store.Reader) *pb.Redrive {
		r := &pb.Redrive{}
		if !reader.Get(id.redriveKey(consumer), r) {
			return r
		}
		if r.Turn = turnOf(reader, id, consumer, r); r.Turn.Posting && !running(r) {
			r.Task.Waiting = awaitingTarget(r)
		}
		return r
	})
	if !running(r) {
		return r, err
	}
	c, err := l.acquire(id, consumer)
	if err != nil {
		return nil, err
	}
	defer c.release()
	if k := c.list(redriveList(consumer, r)).locks.get(r.Position.From); k.exists() && !k.settling() {
		r.Task.Waiting = fmt.Sprintf("a receiver has dead letter %d locked", api.Sequence(id.Index, k.counter()))
	} else if outbox := c.lists[redriveOutbox(consumer, r)]; outbox != nil && outbox.messages >= maxRedriveOutbox {
		r.Task.Waiting = awaitingTarget(r)
	}
	return r, nil
}

// turnOf says where a part stands. Within one generation of routing a key has one fragment, so
// parts that go through the generations in step keep its order, whichever way it has moved.
func turnOf(reader store.Reader, id ID, consumer uint64, r *pb.Redrive) *pb.Turn {
	turn, header := &pb.Turn{Through: math.MaxUint64}, &pb.Header{}
	for _, target := range append([]uint64{redriveOutbox(consumer, r).Target}, r.OldTargets...) {
		for oldest := range scanMessages(reader, id, List{consumer, Outbox, target}, 0, live) {
			turn.Posting = turn.Posting || oldest.counter() <= r.Posted
			break
		}
	}
	if len(r.Turns) > 0 && redriveList(consumer, r).Kind == DeadLetters { // the others have an outbox's numbers
		reader.Get(id.headerKey(), header)
	}
	for _, start := range header.Generations {
		if r.Position.From <= start.After {
			turn.Through = start.After
			break
		}
		turn.Generation = start.Generation
	}
	return turn
}

// redriveOutbox leads to the target or, with none, to the fragments that keys have moved to.
func redriveOutbox(consumer uint64, r *pb.Redrive) List {
	return List{consumer, Outbox, cmp.Or(r.Target, Returning)}
}

func awaitingTarget(r *pb.Redrive) string {
	if len(r.OldTargets) > 0 {
		return "their targets have yet to take the messages that are on their way"
	}
	if r.Target == 0 {
		return "messages are on their way to their keys' new fragments"
	}
	return fmt.Sprintf("%q has yet to take the messages that are on their way", r.Task.Request.Target)
}

func redriveList(consumer uint64, r *pb.Redrive) List {
	return List{Consumer: consumer, Kind: Kind(r.Task.Request.Subqueue)}
}

// Redriving calls resume for each consumer whose redrive is running.
func (l *Leader) Redriving(resume func(id ID, consumer uint64)) {
	keys, _ := view(l, func(reader store.Reader) (keys []string) { // or the next leader looks again
		for key, value := range reader.Scan([]byte{directorySpace}, []byte{directorySpace + 1}) {
			if key[kindOffset] != redriveKind {
				continue
			}
			r := &pb.Redrive{}
			if reader.Decode(value, r); running(r) {
				keys = append(keys, string(key))
			}
		}
		return keys
	})
	for _, key := range keys {
		id, consumer, _ := parseKey([]byte(key))
		resume(id, consumer)
	}
}

// RedriveStep moves the next dead letters of a consumer's redrive. It reports
// whether there is more to do, and how long to wait before that.
func (l *Leader) RedriveStep(id ID, consumer, task uint64) (more bool, pause time.Duration) {
	l.redriving.Lock()
	defer l.redriving.Unlock()
	defer l.redriving.giveWay(time.Now())
	r, _ := l.Redrive(id, consumer)
	switch pause := pauseOf(r, l.store.Now()); {
	case !running(r) || r.Task.Id != task:
		return false, 0
	case r.Task.Waiting != "":
		return true, redriveRecheck
	case pause > 0:
		return true, pause
	}
	q, err := NewQuery(r.Task.Request.Selection)
	if err != nil { // it was checked when it began, by a busd with other rules
		return l.SetRedrive(id, consumer, nil) == nil, 0
	}
	room, from := Room{redriveStepMessages, redriveStepBytes}, r.Position.From
	if r.Rate > 0 {
		room.Messages = int(min(max(r.Rate*redriveBeat.Seconds(), 1), redriveStepMessages))
	}
	matches, err := l.Search(id, redriveList(consumer, r), q, r.Position, room)
	if err != nil {
		return false, 0
	}
	step, err := l.seizeForRedrive(r, matches, q)
	if err != nil {
		return false, 0
	}
	if step.cmd.GetRevive().Step.Next == from {
		return true, redriveRecheck
	}
	return l.commit(step)[0].err == nil, 0
}

// seizeForRedrive stops at a dead letter that is locked, which those of its key must not pass,
// or that must wait for another turn.
func (l *Leader) seizeForRedrive(r *pb.Redrive, matches *Matches, q *Query) (*request, *api.Error) {
	c, err := l.acquire(matches.id, matches.list.Consumer)
	if err != nil {
		return nil, err
	}
	defer c.release()
	dead, err := matches.current(q)
	if err != nil {
		return nil, err
	}
	s := c.list(matches.list)
	step, cmd := newRevive(s)
	step.ends, cmd.Step = make([]ending, 0, len(dead)), &pb.RedriveStep{Id: r.Task.Id, Next: r.Position.From}
	if r.Target != 0 {
		cmd.Messages.Forward = redriveOutbox(s.name.Consumer, r).record()
	}
	for _, m := range dead {
		if s.locked(m) || m.counter() > r.Turn.Through {
			cmd.Step.Next = m.counter()
			break
		}
		l.seize(step, cmd.Messages, s, m)
	}
	s.forget()
	return step, nil
}

func newRevive(s *list) (*request, *pb.Revive) {
	r, settle := newSettle(s)
	revive := &pb.Revive{Messages: settle}
	r.cmd.Kind = &pb.Command_Revive{Revive: revive}
	return r, revive
}
