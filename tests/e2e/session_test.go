package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type sessionJSON struct {
	ID         string `json:"id"`
	Backlog    int    `json:"backlog"`
	Holder     string `json:"holder"`
	StateBytes int    `json:"state_bytes"`
}

func (n *node) sessions(entity string) []sessionJSON {
	n.t.Helper()
	return decode[[]sessionJSON](n.t, n.run("session list --json", entity))
}

func bySession(messages []messageJSON) map[string][]string {
	all := map[string][]string{}
	for _, m := range messages {
		all[m.Session] = append(all[m.Session], m.ID)
	}
	return all
}

func TestAnySessionVisitsEachOnce(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --sessions --fragments 4")
	want := map[string][]string{}
	for i := range 6 {
		session := fmt.Sprint("s", i)
		n.fill("q", numbered(3, `{"id":"m%d","session":"`+session+`"}`))
		want[session] = []string{"m0", "m1", "m2"}
	}
	assert.Contains(t, n.fail(1, "receive q"), "--session S or --any-session")
	assert.Equal(t, want, bySession(n.messages("receive q --any-session --count 100 --wait 0s --settle abandon")))
	assert.Equal(t, counts{Active: 18}, n.queue("q").Counts)

	left := n.messages("receive q --any-session --count 100 --wait 0s --settle none")
	assert.Equal(t, want, bySession(left))
	assert.Equal(t, 2, left[0].DeliveryCount)
	assert.Contains(t, n.sessions("q")[0].Holder, "busctl")
	assert.Contains(t, n.fail(1, "receive q --session s0"), "held by")
	assert.Contains(t, n.fail(1, "session state get q s0"), "held by")

	n.kill() // which ends the locks
	n.start()
	first := n.messages("receive q --any-session --count 4")
	require.Len(t, first, 4)
	assert.Equal(t, want, bySession(append(first, n.messages("receive q --any-session --count 100 --wait 0s")...)))
	assert.Empty(t, n.sessions("q"))
}

func TestASessionReceiveOutlastsARestart(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --sessions")
	n.run("send q first --session s")
	waiting := start(t, n.busctl("receive q --session s --count 2 --wait 10m"))
	waiting.stdout.await(t, "first")
	n.awaitCounts("q", counts{})
	n.kill()
	n.start()
	n.run("send q second --session s")
	assert.Contains(t, waiting.exits(0).stdout.String(), "second")
}

func TestSessionStateKeepsItsBytes(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --sessions")
	assert.Contains(t, n.fail(0, "session state get q s"), "has no state")
	n.feed("\xff\x1b", "session state set q s --file -").exits(0)
	assert.Equal(t, `\xff\x1b`+"\n", n.run("session state get q s"))
	assert.JSONEq(t, `{"session":"s","state_base64":"/xs="}`, n.run("session state get q s --json"))
	n.run("session state set q s", "")
	assert.JSONEq(t, `{"session":"s","state":""}`, n.run("session state get q s --json"))
	n.run("session state clear q s --yes")
	assert.JSONEq(t, `{"session":"s"}`, n.run("session state get q s --json"))
}
