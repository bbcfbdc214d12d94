package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// entityCommands serve all three kinds, which differ in their names, settings and ways to be created and listed.
type entityCommands[N entityName, S settingsFlags, C creationFlags, L listScope] struct {
	Create createCommand[N, C] `cmd:"" help:"Create a ${kind}."`
	Show   showCommand[N]      `cmd:"" help:"Show a ${kind}'s settings, counts and fragments."`
	Stats  statsCommand[N]     `cmd:"" help:"Show a ${kind}'s rates, skew and hot keys."`
	List   listCommand[N, L]   `cmd:"" help:"List the ${kind}s."`
	Update updateCommand[N, S] `cmd:"" help:"Change a ${kind}'s settings."`
	Purge  purgeCommand[N]     `cmd:"" help:"Remove a ${kind}'s messages."`
	Delete deleteCommand[N]    `cmd:"" help:"Remove a ${kind} and its messages."`
}

// fragmentedCommands serve the kinds that have fragments of their own.
type fragmentedCommands[N entityName, S settingsFlags] struct {
	Common entityCommands[N, S, S, everywhere] `embed:""`
	Resize resizeCommand[N]                    `cmd:"" help:"Add fragments to a ${kind}, under traffic."`
}

type (
	queueCommands        = fragmentedCommands[queueName, queueSettings]
	topicCommands        = fragmentedCommands[topicName, topicSettings]
	subscriptionCommands = entityCommands[subscriptionName, subscriptionSettings, subscriptionCreation, inTopic]
)

// An entityName is the arguments that name an entity of one kind.
type entityName interface {
	fmt.Stringer
	kind() api.Kind
	// sample is a name for the examples in the help.
	sample() string
}

// locate gives the SDK's calls for an entity, and the name that they know it by.
func locate(c *client.Client, n entityName) (client.Entities, string) {
	if topic, name, ok := api.SplitSubscription(n.String()); ok && n.kind() == api.Kind_KIND_SUBSCRIPTION {
		return c.Subscriptions(topic), name
	}
	return entitiesOf(c, n.kind(), ""), n.String()
}

func entitiesOf(c *client.Client, kind api.Kind, topic string) client.Entities {
	switch kind {
	case api.Kind_KIND_QUEUE:
		return c.Queues()
	case api.Kind_KIND_TOPIC:
		return c.Topics()
	default:
		return c.Subscriptions(topic)
	}
}

// forKind fills in a help text's KIND and NAME.
func forKind(n entityName, help string) string {
	return strings.NewReplacer("KIND", n.kind().Noun(), "NAME", n.sample()).Replace(help)
}

type queueName struct {
	Name string `arg:"" help:"The queue."`
}

func (n queueName) String() string { return n.Name }
func (queueName) kind() api.Kind   { return api.Kind_KIND_QUEUE }
func (queueName) sample() string   { return "orders" }

type topicName struct {
	Name string `arg:"" help:"The topic."`
}

func (n topicName) String() string { return n.Name }
func (topicName) kind() api.Kind   { return api.Kind_KIND_TOPIC }
func (topicName) sample() string   { return "events" }

type subscriptionName struct {
	Topic string `arg:"" help:"The topic, or the whole name: TOPIC/subscriptions/NAME."`
	Name  string `arg:"" optional:"" help:"The subscription's name within the topic."`
}

func (n subscriptionName) String() string {
	if n.Name == "" {
		return n.Topic
	}
	return api.SubscriptionName(n.Topic, n.Name)
}

func (subscriptionName) kind() api.Kind { return api.Kind_KIND_SUBSCRIPTION }
func (subscriptionName) sample() string { return "events audit" }

func (n subscriptionName) AfterApply() error {
	if _, _, whole := api.SplitSubscription(n.Topic); whole == (n.Name != "") {
		return errors.New("name the subscription as TOPIC NAME, or as TOPIC/subscriptions/NAME")
	}
	return nil
}
