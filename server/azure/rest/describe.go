package rest

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/description"
)

// layouts give a description's name and then its elements, in Azure's order. JavaScript's SDK needs them all.
var layouts = map[api.Kind][]string{
	queue: strings.Fields(`QueueDescription LockDuration MaxSizeInMegabytes RequiresDuplicateDetection RequiresSession
		DefaultMessageTimeToLive DeadLetteringOnMessageExpiration DuplicateDetectionHistoryTimeWindow MaxDeliveryCount
		EnableBatchedOperations SizeInBytes MessageCount IsAnonymousAccessible AuthorizationRules Status ForwardTo UserMetadata
		CreatedAt UpdatedAt AccessedAt SupportOrdering CountDetails AutoDeleteOnIdle EnablePartitioning EntityAvailabilityStatus
		ForwardDeadLetteredMessagesTo EnableExpress MaxMessageSizeInKilobytes`),
	topic: strings.Fields(`TopicDescription DefaultMessageTimeToLive MaxSizeInMegabytes RequiresDuplicateDetection
		DuplicateDetectionHistoryTimeWindow EnableBatchedOperations SizeInBytes FilteringMessagesBeforePublishing
		IsAnonymousAccessible AuthorizationRules Status UserMetadata CreatedAt UpdatedAt AccessedAt SupportOrdering CountDetails
		SubscriptionCount AutoDeleteOnIdle EnablePartitioning EntityAvailabilityStatus EnableExpress MaxMessageSizeInKilobytes
		SqlFilterCount CorrelationFilterCount`),
	subscription: strings.Fields(`SubscriptionDescription LockDuration RequiresSession DefaultMessageTimeToLive
		DeadLetteringOnMessageExpiration DeadLetteringOnFilterEvaluationExceptions MessageCount MaxDeliveryCount
		EnableBatchedOperations Status ForwardTo CreatedAt UpdatedAt AccessedAt UserMetadata ForwardDeadLetteredMessagesTo
		CountDetails AutoDeleteOnIdle EntityAvailabilityStatus`),
}

// pathOf spells an entity's path as Azure does, and gives its last part for a subscription.
func pathOf(name string) (path, title string) {
	if topic, subscription, ok := api.SplitSubscription(name); ok {
		return topic + "/Subscriptions/" + subscription, subscription
	}
	return name, name
}

func (c *call) entityEntry(e *api.Entity) (*element, error) {
	keys, err := c.keysOf(e.Name)
	if err != nil {
		return nil, err
	}
	c.revealed = c.revealed || len(keys) > 0
	counts := azureCounts(e)
	texts := description.Description{
		"EnableBatchedOperations": "true", "EnableExpress": "false", "IsAnonymousAccessible": "false",
		"FilteringMessagesBeforePublishing": "false", "SupportOrdering": strconv.FormatBool(len(e.Fragments) == 1),
		"EntityAvailabilityStatus": availability(e),

		"CreatedAt": formatTime(e.CreatedAt.AsTime()), "UpdatedAt": formatTime(e.UpdatedAt.AsTime()),
		// busd keeps no such time, and an old one could lead a script to delete a busy entity.
		"AccessedAt": formatTime(c.Clock.Now()),

		"SizeInBytes":       fmt.Sprint(e.Counts.Bytes),
		"MessageCount":      fmt.Sprint(counts.Active + counts.DeadLetter + counts.Scheduled + counts.Transfer + counts.TransferDeadLetter),
		"SubscriptionCount": fmt.Sprint(e.Subscriptions), "SqlFilterCount": fmt.Sprint(e.SqlFilters), "CorrelationFilterCount": fmt.Sprint(e.CorrelationFilters),
	}
	maps.Copy(texts, description.Of(e))

	layout := layouts[e.Kind]
	d := parent(layout[0])
	for _, name := range layout[1:] {
		switch text := texts[name]; {
		case name == "CountDetails":
			d.add(countDetails(counts))
		case name == "AuthorizationRules":
			d.add(writeKeys(keys))
		case text == "":
		case description.IsTarget(name):
			d.add(leaf(name, "sb://"+c.Host+"/"+text))
		default:
			d.add(leaf(name, text))
		}
	}
	path, title := pathOf(e.Name)
	return c.entry(path, title, e.UpdatedAt.AsTime(), d), nil
}

// availability is Limited while a fragment is down, and so left out of the counts.
func availability(e *api.Entity) string {
	for _, f := range e.Fragments {
		if !f.Available {
			return "Limited"
		}
	}
	return "Available"
}

// azureCounts has only Azure's five. There a topic's leave out its subscriptions'.
func azureCounts(e *api.Entity) *api.Counts {
	n := e.Counts
	if e.Kind == topic {
		return &api.Counts{Scheduled: n.Scheduled}
	}
	return &api.Counts{
		Active: n.Active + n.Locked + n.Deferred + n.Retrying, DeadLetter: n.DeadLetter,
		Scheduled: n.Scheduled, Transfer: n.Transfer, TransferDeadLetter: n.TransferDeadLetter,
	}
}

func countDetails(n *api.Counts) *element {
	count := func(name string, n uint64) *element { return leaf("d2p1:"+name+"MessageCount", fmt.Sprint(n)) }
	return parent("CountDetails",
		count("Active", n.Active), count("DeadLetter", n.DeadLetter), count("Scheduled", n.Scheduled),
		count("Transfer", n.Transfer), count("TransferDeadLetter", n.TransferDeadLetter),
	).with("xmlns:d2p1", "http://schemas.microsoft.com/netservices/2011/06/servicebus")
}
