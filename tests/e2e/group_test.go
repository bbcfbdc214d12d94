package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReceiveByFragmentAndInAGroup(t *testing.T) {
	n := newNode(t)
	n.run("queue create q --fragments 4")
	n.fill("q", numbered(40, `{"id":"m%[1]d","key":"k%[1]d"}`))
	left := 40
	for flags, fragment := range map[string]int{"--fragment 1": 1, "--instance 2 --instances 3": 2} {
		messages := n.messages("receive q --count 100 --wait 0s " + flags)
		assert.NotEmpty(t, messages)
		for _, m := range messages {
			assert.Equal(t, fragment, m.Fragment)
		}
		left -= len(messages)
	}
	assert.Len(t, n.messages("receive q --group --wait 1m --count 3"), 3)
	assert.Equal(t, left-3, n.queue("q").Counts.Active)

	assert.Contains(t, n.fail(1, "receive q --fragment 4"), "no fragment 4")
	assert.Contains(t, n.fail(2, "receive q --instance 1"), "--instances")
	assert.Contains(t, n.fail(2, "receive q --group --dlq"), "does not go with")
}
