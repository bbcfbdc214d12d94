package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNothingIsDestroyedWithoutConsent(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --sessions")
	n.run("send q a --id m1 --session s")
	n.run("session state set q idle old")
	for words, deed := range map[string]string{
		"queue purge q":                         `remove 1 message from "q"`,
		"queue delete q":                        `delete queue "q", with 1 message`,
		"message delete q 1":                    `delete message 1 (id "m1") in "q"`,
		"message resend q 1 --body b":           `replace message 1 (id "m1") in "q"`,
		"session state clear q idle":            `clear the state (3 B) of session "idle" in "q"`,
		"session state prune q --older-than 0s": `clear the state of 1 session (3 B) in "q"`,
	} {
		assert.Contains(t, n.fail(1, words), "this would "+deed+"; give --yes")
		assert.Equal(t, "Would "+deed+".\n", n.run(words+" --dry-run --yes"))
	}
	assert.Contains(t, n.fail(2, "queue purge q --yes --where="), "it is empty")
	assert.Contains(t, n.run("peek q --json --contains a"), `"sequence":"1"`)
	assert.Equal(t, "old\n", n.run("session state get q idle"))

	n.run("message resend q 1 --body secret --yes")
	assert.Eventually(t, func() bool { return strings.Contains(n.stderr.String(), "call=FixMessage") }, patience, poll)
	assert.Equal(t, 1, strings.Count(n.stderr.String(), "call=FixMessage"), "a dry run is not logged")
	assert.NotContains(t, n.stderr.String(), "secret")
}
