package e2e

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/client"
)

// A workflow moves numbered steps of many sessions along this path:
//
//	steps --transaction--> events --> events/subscriptions/audit
//	                              --> events/subscriptions/even --forward--> hop --forward--> results
//
// Each transaction completes a step, counts it in the session's state, and sends it on.
type workflow struct {
	t      *testing.T
	client *client.Client
	// sent has each session's acknowledged steps.
	sent      [workflowSessions]atomic.Int64
	committed atomic.Int64

	producing                  context.Context
	stopProducing, stopWorking context.CancelFunc
	producers                  *errgroup.Group
	workers                    errgroup.Group
}

const (
	workflowSessions = 24
	workflowBurst    = 10
	auditTrail       = "events/subscriptions/audit"
)

// produce sends a burst whenever the backlog is small, until stop ends.
func (w *workflow) produce(stop context.Context, session int) error {
	ctx := w.t.Context()
	for stop.Err() == nil {
		if e, err := w.client.Queues().Get(ctx, "steps"); err != nil || e.Counts.Active > workflowSessions*workflowBurst {
			<-time.After(10 * poll)
			continue
		}
		var sends []*client.Pending
		for i := range int64(workflowBurst) {
			step := w.sent[session].Load() + i
			sends = append(sends, w.client.Sender("steps").SendAsync(ctx, &client.Message{
				ID: fmt.Sprint(step), SessionID: strconv.Itoa(session), Properties: client.Properties{"step": client.ValueOf(step)},
			}))
		}
		for _, pending := range sends {
			if _, err := pending.Wait(ctx); err != nil {
				return err
			}
		}
		w.sent[session].Add(workflowBurst)
	}
	return nil
}

func (w *workflow) handle(ctx context.Context, m *client.Received) error {
	state, err := m.Session().State(ctx)
	if err != nil {
		return err
	}
	step := m.Properties["step"].GetInt64()
	assert.Equal(w.t, stateAfter(step), string(state), "session %s got step %d", m.SessionID, step)
	_, err = w.client.Begin("steps").Complete(m).SetState(m.Session(), []byte(stateAfter(step+1))).SendVia("events", &m.Message).Commit(ctx)
	if err == nil {
		w.committed.Add(1)
	}
	return err
}

func stateAfter(steps int64) string {
	if steps == 0 {
		return ""
	}
	return fmt.Sprint(steps)
}

// expected has each session's steps that are multiples of every.
func (w *workflow) expected(every int64) (steps map[string][]string, total int) {
	steps = map[string][]string{}
	for i := range w.sent {
		for session, step := strconv.Itoa(i), int64(0); step < w.sent[i].Load(); step += every {
			steps[session], total = append(steps[session], fmt.Sprint(step)), total+1
		}
	}
	return steps, total
}

func startWorkflow(n *node, c *client.Client) *workflow {
	for _, words := range []string{
		"queue create steps --fragments 8 --sessions --lock 3s --max-deliveries 1000", "queue create results --fragments 3 --sessions",
		"queue create hop --fragments 2 --forward-to results", "topic create events --fragments 5",
		"subscription create events audit --sessions", "subscription create events even --filter step%2=0 --forward-to hop",
	} {
		n.run(words)
	}
	w := &workflow{t: n.t, client: c}
	var working context.Context
	working, w.stopWorking = context.WithCancel(w.t.Context())
	w.producing, w.stopProducing = context.WithCancel(w.t.Context())
	w.producers, w.producing = errgroup.WithContext(w.producing)
	for session := range workflowSessions {
		w.producers.Go(func() error { return w.produce(w.producing, session) })
	}
	for range 2 {
		w.workers.Go(func() error { return w.client.ProcessSessions(working, "steps", w.handle, client.Concurrency(8)) })
	}
	return w
}

func (w *workflow) awaitTraffic(commits int64) {
	w.t.Helper()
	before := w.committed.Load()
	require.Eventually(w.t, func() bool { return w.producing.Err() != nil || w.committed.Load() > before+commits }, patience, poll)
	require.NoError(w.t, context.Cause(w.producing))
}

// finish returns once every step has been handled.
func (w *workflow) finish(n *node) {
	w.stopProducing()
	require.NoError(w.t, w.producers.Wait())
	n.awaitCounts("steps", counts{})
	w.stopWorking()
	require.NoError(w.t, w.workers.Wait())
}

// account requires that each step has reached each end once, and in order.
func (w *workflow) account(n *node) {
	t := w.t
	for _, drained := range []string{"steps", "events/subscriptions/even", "hop"} {
		n.awaitCounts(drained, counts{})
	}
	for entity, every := range map[string]int64{auditTrail: 1, "results": 2} {
		want, total := w.expected(every)
		assert.Equal(t, want, bySession(n.messages("receive --any-session --count 1000000 --wait 0s "+entity)), entity)
		n.awaitCounts(entity, counts{})
		t.Logf("%s had %d messages", entity, total)
	}
	for i := range w.sent {
		assert.Equal(t, stateAfter(w.sent[i].Load()), decode[map[string]string](t, n.run("session state get --json steps", strconv.Itoa(i)))["state"])
	}
}

func TestKillsUnderAWorkflowRepeatAndReorderNothing(t *testing.T) {
	n := newNode(t)
	w := startWorkflow(n, n.client())
	for range 5 {
		w.awaitTraffic(300)
		n.kill()
		n.start()
	}
	w.awaitTraffic(300)
	w.finish(n)
	n.kill()
	n.start()
	w.account(n)
}
