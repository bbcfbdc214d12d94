package main

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// settingsFlags are one kind's settings, shared by create and update. The broker
// owns the defaults and checks the ranges.
type settingsFlags interface {
	choices() []client.Setting
}

type queueSettings struct {
	sendingSettings
	receivingSettings
	commonSettings
}

func (f queueSettings) choices() []client.Setting {
	return []client.Setting{f.sending(), f.receiving(), f.common()}
}

type topicSettings struct {
	sendingSettings
	commonSettings
}

func (f topicSettings) choices() []client.Setting { return []client.Setting{f.sending(), f.common()} }

type subscriptionSettings struct {
	receivingSettings
	DeadLetterOnFilterError *bool `negatable:"" help:"Dead-letter a message on which a rule fails (the default). When off, that rule does not match."`
	commonSettings
}

func (f subscriptionSettings) choices() []client.Setting {
	return []client.Setting{f.receiving(), f.common(), client.Settings(&api.Settings{DeadLetterOnFilterError: f.DeadLetterOnFilterError})}
}

type sendingSettings struct {
	Fragments      *uint32        `placeholder:"N" help:"Partitions, 1 to 256; resize adds more. With 1, the default, the ${kind} is first in, first out."`
	DedupWindow    *durationOrOff `placeholder:"D" help:"Drop a message whose id was seen within this time: 1s to 7d. It cannot be turned on or off after creation."`
	MaxMessageSize *size          `placeholder:"SIZE" help:"The largest body: 1KiB to 100MiB (default 1MiB)."`
	MaxSize        *sizeOrOff     `placeholder:"SIZE" help:"Refuse sends while it holds this much (default off)."`
	strategyFlags
	Keyless        *string   `placeholder:"HOW" help:"How messages without a key go round: round-robin (default), or sticky, which stays on a fragment for 64 sends at least."`
	Regions        *[]string `placeholder:"NAME,..." help:"Have --fragments in each of these regions, such as eu,us, and store no message outside its own. More can be added."`
	RegionBy       *string   `placeholder:"PROPERTY" help:"The property, or an expression, whose value is a message's region. Fixed at creation."`
	PartitionGroup *string   `placeholder:"NAME" help:"Keep each key on the same fragment number and store as the group's other queues and topics, whose fragments, strategy and regions it takes. An empty name leaves the group."`
}

func (f sendingSettings) sending() client.Setting {
	s := &api.Settings{Fragments: f.Fragments, DedupWindow: f.DedupWindow.wire(), KeyExpr: f.KeyExpr, Partitioner: f.Partitioner, Keyless: f.Keyless}
	if s.RegionBy, s.PartitionGroup = f.RegionBy, f.PartitionGroup; f.Regions != nil {
		s.Regions = &api.Regions{Items: *f.Regions}
	}
	if f.MaxMessageSize != nil {
		s.MaxMessageBytes = new(uint32(min(int64(*f.MaxMessageSize), 1<<32-1))) // so that it cannot wrap into range
	}
	if f.MaxSize != nil {
		s.MaxSizeBytes = new(uint64(*f.MaxSize))
	}
	return client.Settings(s)
}

type receivingSettings struct {
	Sessions             *bool          `help:"Deliver by session: each in order, to one receiver at a time. Fixed at creation."`
	OrderedByKey         *bool          `help:"Deliver one message of each key at a time, in order, to any receiver. Fixed at creation."`
	Lock                 *duration      `placeholder:"D" help:"How long a receiver has to settle a message: 1s to 24h (default 1m)."`
	MaxDeliveries        *uint32        `placeholder:"N" help:"Failed deliveries after which a message is dead-lettered (default 10)."`
	RetryDelay           *durationOrOff `placeholder:"D" help:"The wait after a message's first failed delivery (default off)."`
	RetryFactor          *float64       `placeholder:"X" help:"What each further failure multiplies the wait by: 1 to 100 (default 2)."`
	RetryMaxDelay        *duration      `placeholder:"D" help:"The longest wait (default 1h, or --retry-delay if that is longer)."`
	RetryJitter          *float64       `placeholder:"X" help:"Up to this share of the wait is added at random: 0 (default) to 1."`
	DeadLetterOnExpiry   *bool          `negatable:"" help:"Keep expired messages as dead letters. By default they are dropped."`
	ForwardTo            *string        `placeholder:"ENTITY" help:"Move each message on to this queue or topic; an empty name turns it off."`
	ForwardDeadLettersTo *string        `placeholder:"ENTITY" help:"Move each dead letter on to this queue or topic; an empty name turns it off."`
}

func (f receivingSettings) receiving() client.Setting {
	return client.Settings(&api.Settings{
		Sessions: f.Sessions, OrderedByKey: f.OrderedByKey, LockDuration: (*durationOrOff)(f.Lock).wire(), MaxDeliveries: f.MaxDeliveries,
		RetryDelay: f.RetryDelay.wire(), RetryFactor: f.RetryFactor, RetryMaxDelay: (*durationOrOff)(f.RetryMaxDelay).wire(),
		RetryJitter: f.RetryJitter, DeadLetterOnExpiry: f.DeadLetterOnExpiry, ForwardTo: f.ForwardTo, ForwardDeadLettersTo: f.ForwardDeadLettersTo,
	})
}

type commonSettings struct {
	TTL              *durationOrOff `placeholder:"D" help:"The longest that a message sent from now on lives (default off)."`
	AutoDeleteOnIdle *durationOrOff `placeholder:"D" help:"Delete the ${kind}, with its messages, once it has not been used for this long (default off)."`
	Status           *status        `placeholder:"STATUS" help:"active (default), disabled, send-disabled (not a subscription) or receive-disabled (not a topic). Messages are kept."`
	Metadata         *string        `placeholder:"TEXT" help:"Up to 1,024 characters of your own."`
}

func (f commonSettings) common() client.Setting {
	return client.Settings(&api.Settings{
		TimeToLive: f.TTL.wire(), AutoDeleteOnIdle: f.AutoDeleteOnIdle.wire(), Status: (*api.Status)(f.Status), Metadata: f.Metadata,
	})
}

// off stands for a duration or size of 0, which the broker takes as none.
const off = "off"

type durationOrOff duration

func (d *durationOrOff) UnmarshalText(text []byte) error {
	if string(text) == off {
		text = []byte("0")
	}
	return (*duration)(d).UnmarshalText(text)
}

// wire is nil for a flag that was not given.
func (d *durationOrOff) wire() *durationpb.Duration {
	if d == nil {
		return nil
	}
	return durationpb.New(d.Duration)
}

type sizeOrOff size

func (s *sizeOrOff) UnmarshalText(text []byte) error {
	if string(text) == off {
		text = []byte("0")
	}
	return (*size)(s).UnmarshalText(text)
}

type status api.Status

func (s status) String() string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(api.Status(s).String(), "STATUS_")), "_", "-")
}

func (s *status) UnmarshalText(text []byte) error {
	for number := range api.Status_name {
		if *s = status(number); s.String() == string(text) {
			return nil
		}
	}
	return fmt.Errorf("%q is not a status; write active, disabled, send-disabled or receive-disabled", text)
}
