package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func TestFanOutTooLargeForOneEntryKeepsOrderThroughARestart(t *testing.T) {
	t.Parallel()
	const subscriptions, batch = 40, 600
	n := newTimedNode(t)
	n.addTopic("t", &api.Settings{Fragments: new(uint32(1))})
	for i := range subscriptions {
		n.subscribe(fmt.Sprint("t/subscriptions/s", i), nil, &api.Rule{Name: "r", Action: "SET n = 1"})
	}
	messages := scattered("m", batch+1)
	n.post("t", messages[:batch]...)
	waiting := n.get("t").Counts.Scheduled
	require.NotZero(t, waiting)
	n.post("t", messages[batch])
	require.Equal(t, waiting+1, n.get("t").Counts.Scheduled, "a later message passed those that wait")

	n.restart()
	n.pass(time.Second)
	n.awaitCounts("t", &api.Counts{Active: subscriptions * (batch + 1)})
	require.Equal(t, idsOf(messages), n.ids(n.take("t/subscriptions/s7", mainQueue, nil, batch+1)))
}

func TestTopicHasALimitOfActions(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.addTopic("t", nil)
	rules := make([]*api.Rule, api.MaxActions)
	for i := range rules {
		rules[i] = &api.Rule{Name: fmt.Sprint("r", i), Action: "SET n = 1"}
	}
	n.subscribe(subA, nil, rules...)
	n.subscribe(subB, nil)
	_, err := n.ChangeRules(&api.ChangeRulesRequest{Subscription: subB, Add: rules[:1]})
	requireError(t, err, api.ErrLimitExceeded, "4001 rules with actions")
}

func TestPropertiesThatDoNotFitAreRefusedAndNoneIsDropped(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.addQueue("q", nil)
	n.post("q", &api.Message{Id: "m"})
	abandonWith := func(name string) []*api.Failure {
		how := settlements(api.Action_ACTION_ABANDON, n.take("q", mainQueue, nil, 1)...)
		how[0].Properties = map[string]*api.Value{name: {Kind: &api.Value_Text{Text: strings.Repeat("x", 50_000)}}}
		settling, err := n.Settle(&api.SettleRequest{Entity: "q", Settlements: how})
		require.NoError(t, err)
		return settling.Wait()
	}
	require.Empty(t, abandonWith("a"))
	require.Empty(t, abandonWith("b"))
	requireError(t, abandonWith("c")[0].Error, api.ErrTooLarge, "limit is 128 KiB")
	require.Len(t, n.decode(n.look("q", mainQueue)[0]).Properties, 2)
}
