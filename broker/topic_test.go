package broker

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

const subA, subB = "t/subscriptions/a", "t/subscriptions/b"

func TestTopicFromCreationToDeletion(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addTopic("t", nil)
		n.post("t", scattered("unheard", 4)...)
		all := n.subscribe("T/Subscriptions/a", nil)
		require.Equal(t, subA, all.Name)
		require.Equal(t, api.DefaultRule, all.Rules[0].Name)
		n.subscribe(subB, nil, sqlRule("one", "sys.MessageId = 'm1'"),
			&api.Rule{Name: "two", Filter: &api.Rule_Correlation{Correlation: &api.CorrelationFilter{MessageId: new("m2")}}})
		n.must(n.CreateEntity(&api.CreateEntityRequest{Name: "t/subscriptions/none", NoRules: true}))
		n.post("t", scattered("m", 4)...)

		n.restart()
		topic := n.get("t")
		require.Equal(t, []uint32{3, 2, 1}, []uint32{topic.Subscriptions, topic.SqlFilters, topic.CorrelationFilters})
		n.awaitCounts("t", &api.Counts{Active: 6})
		require.ElementsMatch(t, []string{"m1", "m2"}, n.ids(n.take(subB, mainQueue, nil, 9)))
		purged, err := n.PurgeEntity(t.Context(), &api.PurgeEntityRequest{Name: "t"})
		require.NoError(t, err)
		require.EqualValues(t, 4, purged.Purged)

		n.remove(subB)
		n.subscribe(subB, nil)
		n.awaitCounts(subB, &api.Counts{})
		n.post("t", scattered("late", 4)...)
		n.remove("t")
		require.False(t, n.exists(subA))
		n.restart()
		n.addTopic("t", nil)
		require.False(t, n.exists(subA))
		require.Zero(t, n.get("t").Subscriptions)
		n.await("the messages go", func() bool {
			n.pass(tidyEvery)
			stores := n.ListStores().Stores
			return stores[0].MessageBytes+stores[1].MessageBytes == 0
		})
	})
}

func TestBadEntityIsNotCreated(t *testing.T) {
	n := newNode(t, 1)
	n.addTopic("t", nil)
	n.addQueue("q", nil)
	type request = api.CreateEntityRequest
	for says, c := range map[string]struct {
		*request
		kind *api.Error
		// alone is set if the request is bad whatever else exists.
		alone bool
	}{
		`topic "t" already exists`:           {&request{Name: "T"}, api.ErrAlreadyExists, false},
		`topic "x" does not exist`:           {&request{Name: "x/subscriptions/a"}, api.ErrNotFound, false},
		"is a queue, not a topic":            {&request{Name: "q/subscriptions/a"}, api.ErrNotFound, false},
		`entity "y" does not exist`:          {&request{Name: "x", Settings: forwardTo("y")}, api.ErrNotFound, false},
		"is for subscriptions":               {&request{Name: subA, Kind: api.Kind_KIND_QUEUE}, api.ErrInvalidArgument, true},
		"no kind 9":                          {&request{Name: "x", Kind: 9}, api.ErrInvalidArgument, true},
		"only a subscription has rules":      {&request{Name: "x", Rules: []*api.Rule{{Name: "r"}}}, api.ErrInvalidArgument, true},
		`rule "bad"`:                         {&request{Name: subA, Rules: []*api.Rule{{Name: "r"}, sqlRule("bad", "a >")}}, api.ErrInvalidArgument, true},
		`has a rule "r" already`:             {&request{Name: subA, Rules: []*api.Rule{{Name: "r"}, {Name: "R"}}}, api.ErrAlreadyExists, true},
		"has no setting fragments":           {&request{Name: subA, Settings: fragments(2)}, api.ErrInvalidArgument, true},
		`"x" cannot forward to itself`:       {&request{Name: "x", Settings: forwardTo("X")}, api.ErrInvalidArgument, true},
		"or its own topic":                   {&request{Name: subA, Settings: forwardTo("t")}, api.ErrInvalidArgument, true},
		"cannot forward to the subscription": {&request{Name: "x", Settings: forwardTo(subA)}, api.ErrInvalidArgument, true},
		"cannot forward there: bad name":     {&request{Name: "x", Settings: forwardTo("\xff")}, api.ErrInvalidArgument, true},
	} {
		_, err := n.CreateEntity(c.request)
		requireError(t, err, c.kind, says)
		c.ValidateOnly = true
		_, err = n.CreateEntity(c.request)
		require.Equal(t, c.alone, err != nil, says)
	}
	checked := n.must(n.UpdateEntity(&api.UpdateEntityRequest{Name: "q", Settings: forwardTo("y"), ValidateOnly: true}))
	require.Equal(t, "y", checked.Settings.GetForwardTo())
	require.Empty(t, n.get("q").Settings.GetForwardTo())
	require.Equal(t, []string{"q", "t"}, n.names(&api.ListEntitiesRequest{}))
}

func (n *node) names(request *api.ListEntitiesRequest) (names []string) {
	page, err := n.ListEntities(request)
	require.NoError(n.t, err)
	for _, e := range page.Entities {
		names = append(names, e.Name)
	}
	return names
}

func TestKindDecidesWhatIsAllowed(t *testing.T) {
	n := newNode(t, 1)
	n.addTopic("t", nil)
	n.addTopic("u", nil)
	n.addQueue("q", nil)
	n.subscribe(subA, nil)
	n.subscribe("u/subscriptions/a", nil)
	require.Equal(t, []string{"t", "u"}, n.names(&api.ListEntitiesRequest{Kind: api.Kind_KIND_TOPIC}))
	require.Equal(t, []string{subA}, n.names(&api.ListEntitiesRequest{Topic: "T"}))

	requireError(t, n.refusal(subA, &api.Message{}), api.ErrNotAllowed, "send to its topic")
	_, err := n.Receiver("t", mainQueue, nil)
	requireError(t, err, api.ErrNotAllowed, "is a topic")
	_, err = n.DeleteEntity(api.Kind_KIND_QUEUE, "t")
	requireError(t, err, api.ErrNotFound, "is a topic, not a queue")
	_, err = n.TestRules(&api.TestRulesRequest{Entity: "q"})
	requireError(t, err, api.ErrNotAllowed, "has no rules")
	_, err = n.CancelScheduled(subA, []uint64{1})
	requireError(t, err, api.ErrNotAllowed, "wait in its topic")
}

func TestRulesChangeAllAtOnceAndCanBeTried(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addTopic("t", nil)
		n.subscribe(subA, nil)
		change := &api.ChangeRulesRequest{Subscription: subA, Remove: []string{"$default"}, Add: []*api.Rule{
			{Name: "mark", Filter: &api.Rule_Sql{Sql: "sys.MessageId = 'm1'"}, Action: "SET n = 1"}, sqlRule("other", "("),
		}}
		_, err := n.ChangeRules(change)
		requireError(t, err, api.ErrInvalidArgument, `rule "other"`)
		require.Equal(t, api.DefaultRule, n.get(subA).Rules[0].Name)
		change.Add[1] = sqlRule("other", "sys.MessageId = 'm2'")
		require.Len(t, n.must(n.ChangeRules(change)).Rules, 2)

		tried, err := n.TestRules(&api.TestRulesRequest{Entity: "t", Message: &api.Message{Id: "m1"}})
		require.NoError(t, err)
		require.Len(t, tried.Verdicts, 2)
		require.EqualValues(t, 1, tried.Verdicts[0].Copy.Properties["n"].GetInt64())
		require.False(t, tried.Verdicts[1].Matched)
		require.Contains(t, tried.Verdicts[1].Reason, "m1")

		n.post("t", scattered("m", 4)...)
		require.ElementsMatch(t, []string{"m1", "m2"}, n.ids(n.look(subA, mainQueue)))
	})
}

func TestTopicChangesReachAStoreWhenItReturns(t *testing.T) {
	n := newNode(t, 2)
	n.addTopic("t", fragments(4))
	n.subscribe(subA, nil)
	n.post("t", scattered("old", 4)...)
	n.setEnabled(1, false)
	n.remove(subA)
	n.subscribe(subA, nil)
	n.subscribe(subB, nil)
	n.must(n.ChangeRules(&api.ChangeRulesRequest{Subscription: subB, Remove: []string{api.DefaultRule}, Add: []*api.Rule{sqlRule("r", "sys.MessageId = 'm1'")}}))
	n.post("t", &api.Message{Id: "keyless"})
	n.restart()
	n.setEnabled(1, true)

	n.post("t", scattered("m", 4)...)
	require.ElementsMatch(t, []string{"keyless", "m0", "m1", "m2", "m3"}, n.ids(n.look(subA, mainQueue)))
	require.Equal(t, []string{"m1"}, n.ids(n.look(subB, mainQueue)))
}
