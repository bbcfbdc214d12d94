package fragment

import (
	"math"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// selection reads [why=] [state=] [in-session=] [since=<ago>] [until=<ago>] [seq=(...)], and a SQL filter from the input.
func (c *call) selection() *api.Selection {
	s := &api.Selection{Where: c.data.Input}
	if c.flag("why") {
		s.DeadLetterReason = new(c.text("why"))
	}
	if c.flag("in-session") {
		s.SessionId = new(c.text("in-session"))
	}
	for _, state := range c.values("state") {
		s.States = append(s.States, api.MessageState(api.MessageState_value["MESSAGE_STATE_"+strings.ToUpper(state)]))
	}
	for key, bound := range map[string]**timestamppb.Timestamp{"since": &s.Since, "until": &s.Until} {
		if c.flag(key) {
			*bound = timestamppb.New(c.clock.Now().Add(-c.duration(c.text(key))))
		}
	}
	if c.flag("seq") {
		s.Sequences = c.counters()
	}
	return s
}

func (c *call) query() *Query { return c.queryOf(c.selection()) }

func (r *rig) queryOf(s *api.Selection) *Query {
	q, err := NewQuery(s)
	require.Nil(r.t, err)
	return q
}

// searchAll goes through a list in steps of up to n matches.
func (r *rig) searchAll(id ID, list List, q *Query, n int) (found []Found, totals *api.CountMessagesResponse, at *pb.Position) {
	totals, at = &api.CountMessagesResponse{Scan: &api.Scan{}}, &pb.Position{}
	for !Finished(at) {
		matches, err := r.Search(id, list, q, at, Room{n, math.MaxInt})
		require.Nil(r.t, err)
		require.LessOrEqual(r.t, len(matches.Found()), n)
		found = append(found, matches.Found()...)
		matches.AddTo(totals.Scan)
		matches.Group(totals)
	}
	return found, totals, at
}

// find <queue> [dead-letters] [scheduled] [<selection>]
func findMessages(c *call) {
	list := c.list()
	if c.flag("scheduled") {
		list.Kind = Scheduled
	}
	found, totals, _ := c.searchAll(c.fragment(), list, c.query(), 2)
	c.show(c.loadAll(found))
	if scan := totals.Scan; scan.Failed > 0 {
		c.printf("failed=%d %s", scan.Failed, scan.Failure)
	}
}

// reasons <queue> [<selection>]
func showReasons(c *call) {
	_, totals, _ := c.searchAll(c.fragment(), c.site().list(DeadLetters), c.query(), math.MaxInt)
	for _, g := range totals.Groups {
		c.printf("%s count=%d first=%s last=%s", g.Reason, g.Count, c.fromNow(g.FirstUnixMicros), c.fromNow(g.LastUnixMicros))
	}
}

// startRedrive does for one fragment what a broker does for an entity.
func (r *rig) startRedrive(s site, kind Kind, selection *api.Selection, target uint64, rate float64) *api.Error {
	last, err := r.Redrive(s.id, s.consumer)
	require.Nil(r.t, err)
	_, totals, at := r.searchAll(s.id, s.list(kind), r.queryOf(selection), math.MaxInt)
	at.From = 0
	return r.SetRedrive(s.id, s.consumer, &pb.Redrive{Position: at, Target: target, Rate: rate, Task: &api.Redrive{
		Id: last.GetTask().GetId() + 1, Total: totals.Scan.Matched,
		Request: &api.StartRedriveRequest{Subqueue: api.Subqueue(kind), Selection: selection, Target: "the target"},
	}})
}

// driveOn takes a redrive's steps until it ends or must wait.
func (r *rig) driveOn(s site) *api.Redrive {
	for more, pause := true, time.Duration(0); ; {
		state, err := r.Redrive(s.id, s.consumer)
		if require.Nil(r.t, err); !more || pause > 0 {
			return state.Task
		}
		more, pause = r.RedriveStep(s.id, s.consumer, state.Task.Id)
	}
}

// redrive <queue> [transfer-dead-letters] [<selection>] [to=] [rate=] [later]
func beginRedrive(c *call) {
	kind, target := DeadLetters, uint64(0)
	if c.flag("transfer-dead-letters") {
		kind = TransferDeadLetters
	}
	if c.flag("to") {
		target = c.named(c.text("to")).Id
	}
	if later := c.flag("later"); !c.failed(c.startRedrive(c.site(), kind, c.selection(), target, float64(c.number("rate", 0)))) && !later {
		stepRedrive(c)
	}
}

// redrive-step <queue>
func stepRedrive(c *call) {
	task := c.driveOn(c.site())
	c.printf("%s moved=%d/%d", strings.ToLower(strings.TrimPrefix(task.State.String(), "REDRIVE_STATE_")), task.Moved, task.Total)
	if task.Waiting != "" {
		c.printf("waiting: %s", task.Waiting)
	}
}

// cancel-redrive <queue>
func cancelRedrive(c *call) { c.failed(c.SetRedrive(c.fragment(), c.site().consumer, nil)) }

// fix <queue> [dead-letters] seq= do= [force] [reason=] [id= and the rest of a send, for a resend]
func fixMessage(c *call) {
	how := Fixing{FixMessageRequest: &api.FixMessageRequest{
		Sequence: c.counters()[0], Force: c.flag("force"), DeadLetterReason: c.text("reason"),
		Fix: api.Fix(api.Fix_value["FIX_"+strings.ToUpper(c.text("do"))]),
	}}
	if how.Fix == api.Fix_FIX_RESEND {
		how.Encoded = c.batch(c.values("id")).Messages[0]
	}
	if sequence, err := c.Fix(c.fragment(), c.list(), how); !c.failed(err) && sequence != 0 {
		c.printf("seq=%d", sequence)
	}
}

// release-session <queue> session=
func releaseSession(c *call) {
	if response, err := c.ReleaseSession(c.fragment(), c.site().consumer, c.text("session")); !c.failed(err) {
		c.printf("released=%t", response.Released)
	}
}

// clear-stale <queue> age= [dry-run]
func clearStale(c *call) {
	total := &api.ClearStaleSessionsResponse{}
	request := &api.ClearStaleSessionsRequest{OlderThan: c.span("age", 0), DryRun: c.flag("dry-run")}
	if !c.failed(c.ClearStaleSessions(c.t.Context(), c.fragment(), c.site().consumer, request, nil, total)) {
		c.printf("sessions=%d bytes=%d", total.Sessions, total.StateBytes)
	}
}
