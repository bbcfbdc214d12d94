package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each entity of the workflow grows under its traffic, and the broker is killed as it logs one stage of that.
func TestKillsAtEachStageOfAResizeRepeatAndReorderNothing(t *testing.T) {
	n := newNode(t)
	w := startWorkflow(n, n.client())
	for _, c := range []struct {
		kind, name string
		fragments  int
		stage      string
	}{
		{"queue", "steps", 12, "preparing"}, {"topic", "events", 9, "sealed"}, {"queue", "hop", 6, "sealed"},
		{"queue", "results", 7, "draining"}, {"queue", "steps", 32, "draining"},
	} {
		w.awaitTraffic(150)
		resize := fmt.Sprintf("%s resize %s --fragments %d", c.kind, c.name, c.fragments)
		if c.name == "steps" { // the others have no receivers yet, and so go on draining
			n.run("queue resize steps --wait --fragments", fmt.Sprint(len(n.queue("steps").Fragments)))
		}
		resizing := start(t, n.busctl(resize))
		n.stderr.await(t, fmt.Sprintf("entity=%s stage=%s", c.name, c.stage))
		n.kill()
		n.start()
		resizing.exits(0)
		require.Contains(t, resizing.stdout.String(), fmt.Sprintf("has %d fragments", c.fragments))
	}
	w.awaitTraffic(150)
	w.finish(n)
	require.Contains(t, strings.Join(strings.Fields(n.run("topic show events")), " "), "HANDOVER WAITS FOR")
	w.account(n)
	n.run("topic resize events --fragments 9 --wait")
}

func TestGrowingAPlainQueueAsksFirst(t *testing.T) {
	n := newNode(t)
	n.run("queue create q")
	require.Contains(t, n.fail(1, "queue resize q --fragments 4"), "--yes")
	require.Len(t, n.queue("q").Fragments, 1)
	n.run("queue resize q --fragments 4 --yes")
	require.Len(t, n.queue("q").Fragments, 4)
}
