package main

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

// messageFlags describe one message.
type messageFlags struct {
	ID             string    `placeholder:"ID" help:"The message's id (default: a new ULID)."`
	Key            string    `placeholder:"K" help:"Partition key. Messages with one key go to one fragment, in order."`
	Session        string    `placeholder:"S" help:"Session id. It routes as a key does, and must equal --key if both are given."`
	ToFragment     *uint32   `placeholder:"N" help:"Send it to this fragment. With a key, the partitioner must be sender."`
	Subject        string    `placeholder:"TEXT" help:"What the message is about."`
	CorrelationID  string    `placeholder:"ID" help:"The id that ties it to other messages."`
	To             string    `placeholder:"TEXT" help:"Whom it is for. It does not change where the message goes."`
	ReplyTo        string    `placeholder:"TEXT" help:"Where replies should go."`
	ReplyToSession string    `placeholder:"S" help:"The session that replies should go to."`
	ContentType    string    `placeholder:"TYPE" help:"The body's media type."`
	Prop           []string  `sep:"none" placeholder:"NAME=VALUE" help:"A property; repeatable. JSON's numbers and booleans are read as such, and NAME:TYPE=VALUE sets the type."`
	Delay          *duration `xor:"schedule" placeholder:"D" help:"Hold it back for this long."`
	At             *instant  `xor:"schedule" placeholder:"TIME" help:"Hold it back until this time, such as 2030-01-31T09:30:00Z. A time that has passed holds nothing back."`
	TTL            duration  `placeholder:"D" help:"How long it lives once it is active. The entity's --ttl cuts it short."`
}

var errBodyOrFile = errors.New("give either a body or --file")

func (f messageFlags) given() bool { return !reflect.ValueOf(f).IsZero() }

// message refuses the flags if the messages come from a file.
func (f messageFlags) message(body, file string) (*client.Message, error) {
	if file != "" && f.given() {
		return nil, errors.New("with --file, each line sets its own id, key, properties and the like; leave out those flags")
	}
	properties, err := propertyFlags("--prop", f.Prop)
	return &client.Message{
		ID: f.ID, Body: []byte(body), PartitionKey: f.Key, SessionID: f.Session, Subject: f.Subject, CorrelationID: f.CorrelationID,
		To: f.To, ReplyTo: f.ReplyTo, ReplyToSessionID: f.ReplyToSession, ContentType: f.ContentType, Properties: properties,
		ToFragment: f.ToFragment, TimeToLive: f.TTL.Duration, ScheduledAt: scheduledTime(f.Delay, f.At),
	}, err
}

// scheduledTime is zero if neither is given.
func scheduledTime(delay *duration, at *instant) time.Time {
	switch {
	case delay != nil:
		return time.Now().Add(delay.Duration).UTC()
	case at != nil:
		return time.Time(*at)
	default:
		return time.Time{}
	}
}

// An instant is a time with its zone, kept in UTC.
type instant time.Time

func (t instant) MarshalText() ([]byte, error) { return time.Time(t).UTC().MarshalText() }

func (t *instant) UnmarshalText(text []byte) error {
	value, err := api.ParseValue("timestamp", string(text))
	if err != nil {
		return fmt.Errorf("%w, or with an offset in place of the Z", err)
	}
	*t = instant(value.GetTimestamp().AsTime())
	return nil
}
