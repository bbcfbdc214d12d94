package client

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
)

// KeyExpr has the broker compute each message's key, as in prefix(key, 4) or json('customer.id').
// It is fixed at creation.
func KeyExpr(expression string) Setting { return func(c *choices) { c.KeyExpr = &expression } }

// The partitioners that have names.
const (
	ConsistentHash = api.ConsistentHash
	Murmur2        = api.Murmur2
	JavaHashCode   = api.JavaHashCode
	SenderChooses  = api.SenderChooses
)

// PartitionBy sets what turns a key into a fragment: one of the names above, or an expression
// such as number(key) % fragments. It is fixed at creation, and only the default allows a resize.
func PartitionBy(partitioner string) Setting {
	return func(c *choices) { c.Partitioner = &partitioner }
}

// Sticky keeps each sender's keyless sends on one fragment for 64 at least. By default they go round.
func Sticky(on bool) Setting {
	keyless := api.RoundRobin
	if on {
		keyless = api.Sticky
	}
	return func(c *choices) { c.Keyless = &keyless }
}

type (
	// A Pin gives a key, or all keys with a prefix, fragments of their own.
	Pin = api.Pin
	// A HotKey is spread over several fragments.
	HotKey = api.HotKey
)

// Pins sets all of an entity's pins. To change one, use [AddPin] or [RemovePin].
func Pins(pins ...*Pin) Setting { return func(c *choices) { c.Pins = &api.Pins{Items: pins} } }

// HotKeys sets all of an entity's hot keys. To change one, use [AddHotKey] or [RemoveHotKey].
func HotKeys(keys ...*HotKey) Setting {
	return func(c *choices) { c.HotKeys = &api.HotKeys{Items: keys} }
}

// AddPin has an update add a pin, or replace that of the same keys. It leaves
// the others as the broker has them, so it cannot undo a change that another caller makes.
func AddPin(pin *Pin) Setting { return changeKeys(&api.KeyChanges{PutPins: []*Pin{pin}}) }

// RemovePin has an update remove the pin with the same Key and Prefix, if there is one.
func RemovePin(pin *Pin) Setting { return changeKeys(&api.KeyChanges{RemovePins: []*Pin{pin}}) }

// AddHotKey is like [AddPin].
func AddHotKey(key *HotKey) Setting { return changeKeys(&api.KeyChanges{PutHotKeys: []*HotKey{key}}) }

// RemoveHotKey is like [RemovePin].
func RemoveHotKey(key string) Setting {
	return changeKeys(&api.KeyChanges{RemoveHotKeys: []string{key}})
}

func changeKeys(change *api.KeyChanges) Setting {
	return func(c *choices) {
		c.keys = cmp.Or(c.keys, &api.KeyChanges{})
		proto.Merge(c.keys, change)
	}
}

// Route says where up to 10,000 messages would go and, of a single one, why. It sends
// nothing. Given settings, it also says where they would go with those.
func (c *Client) Route(ctx context.Context, entity string, messages []*Message, then ...Setting) (*api.RouteResponse, error) {
	request := &api.RouteRequest{Entity: entity}
	if len(then) > 0 {
		chosen := collect(then)
		request.Settings, request.Keys = &chosen.Settings, chosen.keys
	}
	for _, m := range messages {
		wire := &api.Message{}
		m.toWire(m.ID, wire)
		request.Messages = append(request.Messages, wire)
	}
	return invoke(ctx, c, c.admin.Route, request, repeatable)
}
