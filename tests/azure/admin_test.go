package azure

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

const forever = "P10675199DT2H48M5.4775807S"

func (r *rig) admin() *admin.Client { return r.adminAs(r.connectionString()) }

// adminAs gives a client that never retries, and dials only the node.
func (r *rig) adminAs(connection string) *admin.Client {
	return must(admin.NewClientFromConnectionString(connection, &admin.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: r.httpClient(), Retry: policy.RetryOptions{MaxRetries: -1},
	}}))(r)
}

func assertStatus(t *testing.T, want int, err error) {
	t.Helper()
	var response *azcore.ResponseError
	require.ErrorAs(t, err, &response)
	assert.Equal(t, want, response.StatusCode, "%v", err)
}

// allPages gives the names on each page that has any.
func allPages[Page, Item any](t *testing.T, pager *runtime.Pager[Page], items func(Page) []Item, name func(Item) string) (pages [][]string) {
	t.Helper()
	for pager.More() {
		page, err := pager.NextPage(t.Context())
		require.NoError(t, err)
		var names []string
		for _, item := range items(page) {
			names = append(names, name(item))
		}
		if names != nil {
			pages = append(pages, names)
		}
	}
	return pages
}

func TestAdminQueues(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		t, partitioned := r.T, r.fragments > 1
		a, ctx := r.admin(), t.Context()
		_, err := a.CreateQueue(ctx, "target", nil)
		require.NoError(t, err)
		want := admin.QueueProperties{
			LockDuration: new("PT45S"), MaxSizeInMegabytes: new(int32(1024)), RequiresDuplicateDetection: new(true), RequiresSession: new(false),
			DefaultMessageTimeToLive: new("P1DT2H"), DeadLetteringOnMessageExpiration: new(true), DuplicateDetectionHistoryTimeWindow: new("PT4H"),
			MaxDeliveryCount: new(int32(7)), EnableBatchedOperations: new(true), Status: new(admin.EntityStatusSendDisabled), AutoDeleteOnIdle: new("P3D"),
			EnablePartitioning: &partitioned, ForwardTo: new("target"), ForwardDeadLetteredMessagesTo: new("sb://" + r.address + "/target"),
			UserMetadata: new(" <a> & \"é\"\r\n"), MaxMessageSizeInKilobytes: new(int64(2048)),
		}
		created, err := a.CreateQueue(ctx, "Orders", &admin.CreateQueueOptions{Properties: &want})
		require.NoError(t, err)
		if want.ForwardTo = want.ForwardDeadLetteredMessagesTo; partitioned {
			want.MaxSizeInMegabytes = new(int32(16 * 1024))
		}
		assert.Equal(t, want, created.QueueProperties)
		native, err := r.own.Queues().Get(ctx, "orders")
		require.NoError(t, err)
		assert.Len(t, native.Fragments, r.fragments)

		got, err := a.GetQueue(ctx, "orders", nil)
		require.NoError(t, err)
		got.LockDuration, got.ForwardTo, got.DefaultMessageTimeToLive = new("PT5M"), nil, new(forever)
		updated, err := a.UpdateQueue(ctx, "orders", got.QueueProperties, nil)
		require.NoError(t, err)
		assert.Equal(t, got.QueueProperties, updated.QueueProperties)

		for _, fixed := range []admin.QueueProperties{{RequiresSession: new(true)}, {EnablePartitioning: new(!partitioned)}, {RequiresDuplicateDetection: new(false)}} {
			_, err = a.UpdateQueue(ctx, "orders", fixed, nil)
			assertStatus(t, http.StatusBadRequest, err)
		}
		_, err = a.CreateTopic(ctx, "ORDERS", nil)
		assertStatus(t, http.StatusConflict, err)

		_, err = a.DeleteQueue(ctx, "orders", nil)
		require.NoError(t, err)
		got, err = a.GetQueue(ctx, "orders", nil)
		require.NoError(t, err)
		assert.Nil(t, got)
		_, err = a.DeleteQueue(ctx, "orders", nil)
		assertStatus(t, http.StatusNotFound, err)
		_, err = a.UpdateQueue(ctx, "orders", want, nil)
		assertStatus(t, http.StatusNotFound, err)
	}, withRootKey)
}

func TestAdminTopicsAndSubscriptions(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		t, partitioned := r.T, r.fragments > 1
		a, ctx := r.admin(), t.Context()
		_, err := a.CreateTopic(ctx, "shop/events", &admin.CreateTopicOptions{Properties: &admin.TopicProperties{
			EnablePartitioning: &partitioned, RequiresDuplicateDetection: new(true), UserMetadata: new("m"),
		}})
		require.NoError(t, err)
		topic, err := a.GetTopic(ctx, "shop/events", nil)
		require.NoError(t, err)
		assert.Equal(t, []string{"PT10M", forever, "m"}, []string{*topic.DuplicateDetectionHistoryTimeWindow, *topic.AutoDeleteOnIdle, *topic.UserMetadata})
		assert.Equal(t, partitioned, *topic.EnablePartitioning)
		topic.DuplicateDetectionHistoryTimeWindow, topic.Status = new("PT20S"), new(admin.EntityStatusDisabled)
		updatedTopic, err := a.UpdateTopic(ctx, "shop/events", topic.TopicProperties, nil)
		require.NoError(t, err)
		assert.Equal(t, topic.TopicProperties, updatedTopic.TopicProperties)

		want := admin.SubscriptionProperties{
			LockDuration: new("PT30S"), RequiresSession: new(true), DefaultMessageTimeToLive: new("PT1H"), DeadLetteringOnMessageExpiration: new(true),
			EnableDeadLetteringOnFilterEvaluationExceptions: new(false), MaxDeliveryCount: new(int32(3)), Status: new(admin.EntityStatusActive),
			AutoDeleteOnIdle: new("P1D"), EnableBatchedOperations: new(true), UserMetadata: new("m"),
		}
		first, withRule := admin.RuleProperties{Name: "first", Filter: &admin.SQLFilter{Expression: "a = 1"}}, want
		withRule.DefaultRule = &first
		created, err := a.CreateSubscription(ctx, "shop/events", "audit", &admin.CreateSubscriptionOptions{Properties: &withRule})
		require.NoError(t, err)
		assert.Equal(t, want, created.SubscriptionProperties)
		rules, err := a.NewListRulesPager("shop/events", "audit", nil).NextPage(ctx)
		require.NoError(t, err)
		assert.Equal(t, []admin.RuleProperties{first}, rules.Rules)

		want.MaxDeliveryCount = new(int32(4))
		_, err = a.UpdateSubscription(ctx, "shop/events", "audit", want, nil)
		require.NoError(t, err)
		got, err := a.GetSubscription(ctx, "shop/events", "audit", nil)
		require.NoError(t, err)
		assert.Equal(t, want, got.SubscriptionProperties)

		_, err = a.DeleteSubscription(ctx, "shop/events", "audit", nil)
		require.NoError(t, err)
		got, err = a.GetSubscription(ctx, "shop/events", "audit", nil)
		require.NoError(t, err)
		assert.Nil(t, got)
		_, err = a.DeleteTopic(ctx, "shop/events", nil)
		require.NoError(t, err)
		topic, err = a.GetTopic(ctx, "shop/events", nil)
		require.NoError(t, err)
		assert.Nil(t, topic)
		_, err = a.CreateSubscription(ctx, "shop/events", "audit", nil)
		assertStatus(t, http.StatusNotFound, err)
	}, withRootKey)
}

func TestAdminRules(t *testing.T) {
	r := newRig(t, withRootKey)
	a, ctx := r.admin(), t.Context()
	_, err := a.CreateTopic(ctx, "t", nil)
	require.NoError(t, err)
	_, err = a.CreateSubscription(ctx, "t", "s", nil)
	require.NoError(t, err)
	_, err = a.CreateRule(ctx, "t", "s", &admin.CreateRuleOptions{})
	assertStatus(t, http.StatusConflict, err)
	_, err = a.DeleteRule(ctx, "t", "s", "$Default", nil)
	require.NoError(t, err)

	for _, want := range []admin.RuleProperties{
		{Name: "$Default", Filter: &admin.FalseFilter{}},
		{Name: "all", Filter: &admin.TrueFilter{}},
		{Name: "correlation", Filter: &admin.CorrelationFilter{
			ContentType: new("a"), CorrelationID: new("b"), MessageID: new("c"), ReplyTo: new("d"), ReplyToSessionID: new("e"),
			SessionID: new("f"), Subject: new("g"), To: new("h"),
			ApplicationProperties: map[string]any{"s": "<x>", "n": int64(7), "f": 1.5, "b": true, "t": time.Date(2026, 1, 31, 9, 30, 0, 0, time.UTC)},
		}},
		{
			Name: "sql", Filter: &admin.SQLFilter{Expression: "qty < @most", Parameters: map[string]any{"@most": int64(10)}},
			Action: &admin.SQLAction{Expression: "SET size = @size", Parameters: map[string]any{"@size": "small"}},
		},
	} {
		created, err := a.CreateRule(ctx, "t", "s", &admin.CreateRuleOptions{Name: &want.Name, Filter: want.Filter, Action: want.Action})
		require.NoError(t, err)
		assert.Equal(t, want, created.RuleProperties)
		got, err := a.GetRule(ctx, "t", "s", want.Name, nil)
		require.NoError(t, err)
		assert.Equal(t, want, got.RuleProperties)
	}
	assert.Equal(t, [][]string{{"$Default", "all", "correlation"}, {"sql"}}, allPages(t, a.NewListRulesPager("t", "s", &admin.ListRulesOptions{MaxPageSize: 3}),
		func(p admin.ListRulesResponse) []admin.RuleProperties { return p.Rules }, func(rule admin.RuleProperties) string { return rule.Name }))

	_, err = a.UpdateRule(ctx, "t", "s", admin.RuleProperties{Name: "all", Filter: &admin.SQLFilter{Expression: "qty <"}})
	assertStatus(t, http.StatusBadRequest, err)
	_, err = a.UpdateRule(ctx, "t", "s", admin.RuleProperties{Name: "none"})
	assertStatus(t, http.StatusNotFound, err)
	missing, err := a.GetRule(ctx, "t", "s", "none", nil)
	require.NoError(t, err)
	assert.Nil(t, missing)
	_, err = a.UpdateRule(ctx, "t", "s", admin.RuleProperties{Name: "all", Filter: &admin.FalseFilter{}})
	require.NoError(t, err)

	_, err = r.own.Sender("t").Send(ctx, &client.Message{Properties: client.Properties{"qty": client.ValueOf(3)}})
	require.NoError(t, err)
	page, err := r.own.Peek(ctx, "t/subscriptions/s", nil, 10)
	require.NoError(t, err)
	require.Len(t, page.Messages, 1)
	assert.Equal(t, "small", page.Messages[0].Properties["size"].GetText())
}

func TestAdminListsAndCounts(t *testing.T) {
	r := newRig(t, withRootKey)
	a, ctx, began := r.admin(), t.Context(), time.Now().Add(-time.Minute)
	r.fillForCounts()

	queue, err := a.GetQueueRuntimeProperties(ctx, "q1", nil)
	require.NoError(t, err)
	assert.Equal(t, []int32{2, 1, 1, 4}, []int32{queue.ActiveMessageCount, queue.DeadLetterMessageCount, queue.ScheduledMessageCount, int32(queue.TotalMessageCount)})
	assert.Positive(t, queue.SizeInBytes)
	assert.WithinRange(t, queue.CreatedAt, began, time.Now())
	topic, err := a.GetTopicRuntimeProperties(ctx, "t1", nil)
	require.NoError(t, err)
	assert.Equal(t, []int32{3, 1}, []int32{topic.SubscriptionCount, topic.ScheduledMessageCount})
	subscription, err := a.GetSubscriptionRuntimeProperties(ctx, "t1", "s1", nil)
	require.NoError(t, err)
	assert.Equal(t, []int32{2, 1, 3}, []int32{subscription.ActiveMessageCount, subscription.DeadLetterMessageCount, int32(subscription.TotalMessageCount)})
	namespace, err := a.GetNamespaceProperties(ctx, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"busd", "Standard"}, []string{namespace.Name, namespace.SKU})

	inTwos := func(p string) [][]string { return [][]string{{p + "1", p + "2"}, {p + "3"}} }
	assert.Equal(t, inTwos("q"), allPages(t, a.NewListQueuesPager(&admin.ListQueuesOptions{MaxPageSize: 2}),
		func(p admin.ListQueuesResponse) []admin.QueueItem { return p.Queues }, func(q admin.QueueItem) string { return q.QueueName }))
	assert.Equal(t, [][]string{{"q1:4", "q2:0", "q3:0"}}, allPages(t, a.NewListQueuesRuntimePropertiesPager(nil),
		func(p admin.ListQueuesRuntimePropertiesResponse) []admin.QueueRuntimePropertiesItem {
			return p.QueueRuntimeProperties
		},
		func(q admin.QueueRuntimePropertiesItem) string {
			return fmt.Sprint(q.QueueName, ":", q.TotalMessageCount)
		}))
	assert.Equal(t, inTwos("t"), allPages(t, a.NewListTopicsPager(&admin.ListTopicsOptions{MaxPageSize: 2}),
		func(p admin.ListTopicsResponse) []admin.TopicItem { return p.Topics }, func(t admin.TopicItem) string { return t.TopicName }))
	assert.Equal(t, [][]string{{"t1:3", "t2:0", "t3:0"}}, allPages(t, a.NewListTopicsRuntimePropertiesPager(nil),
		func(p admin.ListTopicsRuntimePropertiesResponse) []admin.TopicRuntimePropertiesItem {
			return p.TopicRuntimeProperties
		},
		func(t admin.TopicRuntimePropertiesItem) string {
			return fmt.Sprint(t.TopicName, ":", t.SubscriptionCount)
		}))
	assert.Equal(t, inTwos("s"), allPages(t, a.NewListSubscriptionsPager("t1", &admin.ListSubscriptionsOptions{MaxPageSize: 2}),
		func(p admin.ListSubscriptionsResponse) []admin.SubscriptionPropertiesItem { return p.Subscriptions },
		func(s admin.SubscriptionPropertiesItem) string { return s.SubscriptionName }))
	assert.Equal(t, [][]string{{"s1:2", "s2:3", "s3:3"}}, allPages(t, a.NewListSubscriptionsRuntimePropertiesPager("t1", nil),
		func(p admin.ListSubscriptionsRuntimePropertiesResponse) []admin.SubscriptionRuntimePropertiesItem {
			return p.SubscriptionRuntimeProperties
		},
		func(s admin.SubscriptionRuntimePropertiesItem) string {
			return fmt.Sprint(s.SubscriptionName, ":", s.ActiveMessageCount)
		}))
}

// fillForCounts makes three of each kind. It leaves q1 and t1's s1 with a message that is
// active, one that is locked and a dead letter, and q1 and t1 with one that is scheduled.
func (r *rig) fillForCounts() {
	r.fragments = 16
	for _, n := range []string{"1", "2", "3"} {
		r.queue("q" + n)
		r.topic("t" + n)
		r.subscription("t1", "s"+n)
	}
	for to, from := range map[string]string{"q1": "q1", "t1": "t1/subscriptions/s1"} {
		for _, m := range []*client.Message{{}, {}, {}, {ScheduledAt: time.Now().Add(time.Hour)}} {
			must(r.own.Sender(to).Send(r.ctx, m))(r)
		}
		taken := must(r.own.Receiver(from).Fetch(r.ctx, 2, time.Minute))(r)
		r.ok(taken[0].DeadLetter(r.ctx, "", ""))
	}
}

func TestAdminAuthorizationRules(t *testing.T) {
	r := newRig(t, withRootKey)
	a, ctx := r.admin(), t.Context()
	manage := []admin.AccessRight{admin.AccessRightSend, admin.AccessRightListen, admin.AccessRightManage}
	topic := must(a.CreateTopic(ctx, "t", &admin.CreateTopicOptions{Properties: &admin.TopicProperties{AuthorizationRules: []admin.AuthorizationRule{
		{KeyName: new("owner"), AccessRights: manage},
		{KeyName: new("app"), AccessRights: manage, PrimaryKey: new("one"), SecondaryKey: new("two")},
	}}}))(r).TopicProperties
	require.Len(t, topic.AuthorizationRules, 2)
	assert.Equal(t, manage, topic.AuthorizationRules[0].AccessRights)
	as := func(name, secret string) *admin.Client {
		return r.adminAs(connectionString(t, r.address, name, secret))
	}
	owner := as("owner", *topic.AuthorizationRules[0].PrimaryKey)

	// The SDK signs each URL, and a topic's key must do for all of them.
	must(owner.CreateSubscription(ctx, "t", "s", nil))(r)
	must(owner.NewListSubscriptionsPager("t", nil).NextPage(ctx))(r)
	must(owner.DeleteRule(ctx, "t", "s", "$Default", nil))(r)
	_, err := owner.NewListTopicsPager(nil).NextPage(ctx)
	assertStatus(t, http.StatusUnauthorized, err)
	_, err = owner.CreateQueue(ctx, "t/below", nil)
	assertStatus(t, http.StatusUnauthorized, err)

	works := func(secrets ...string) (results []bool) {
		for _, secret := range secrets {
			_, err := as("app", secret).GetTopic(ctx, "t", nil)
			results = append(results, err == nil)
		}
		return results
	}
	app := &topic.AuthorizationRules[1]
	app.PrimaryKey, app.SecondaryKey = new("three"), new("one")
	must(owner.UpdateTopic(ctx, "t", topic, nil))(r)
	assert.Equal(t, []bool{true, false, true}, works("one", "two", "three"))
	app.AccessRights = manage[:1]
	must(owner.UpdateTopic(ctx, "t", topic, nil))(r)
	assert.Equal(t, []bool{false}, works("three"))
	topic.AuthorizationRules = nil
	assert.Empty(t, must(owner.UpdateTopic(ctx, "t", topic, nil))(r).AuthorizationRules)
}

func TestJavaScriptAdmin(t *testing.T) {
	r := newRig(t, realTime, withRootKey)
	r.fillForCounts()
	r.runJS("admin.js")
}
