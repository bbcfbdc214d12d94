package api

import "strings"

// DefaultRule is the name of the rule that a subscription gets when it is created with none.
const DefaultRule = "$Default"

// RootKey is the name of the key that turns authentication on.
const RootKey = "RootManageSharedAccessKey"

const subscriptionsSegment = "/subscriptions/"

// SubscriptionName gives the entity name of a topic's subscription.
func SubscriptionName(topic, subscription string) string {
	return topic + subscriptionsSegment + subscription
}

// SplitSubscription is the reverse of [SubscriptionName], and ignores case.
func SplitSubscription(name string) (topic, subscription string, ok bool) {
	end := strings.LastIndexByte(name, '/') + 1
	start := end - len(subscriptionsSegment)
	if start < 0 || !strings.EqualFold(name[start:end], subscriptionsSegment) {
		return "", "", false
	}
	return name[:start], name[end:], true
}

// Noun is the word for a kind of entity.
func (k Kind) Noun() string {
	if k == Kind_KIND_UNSPECIFIED {
		return "entity"
	}
	return strings.ToLower(strings.TrimPrefix(k.String(), "KIND_"))
}

// Noun is the word for a right.
func (r Right) Noun() string { return strings.ToLower(strings.TrimPrefix(r.String(), "RIGHT_")) }
