package fragment

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/dedup"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// directives are the words of a script. A new feature adds its own here.
var directives = map[string]func(*call){
	"create":      createQueue,
	"update":      updateQueue,
	"drop":        dropQueue,
	"send":        sendMessages,
	"begin-send":  beginSend,
	"receive":     receiveMessages,
	"peek":        peekMessages,
	"complete":    settleAs(api.Action_ACTION_COMPLETE),
	"abandon":     settleAs(api.Action_ACTION_ABANDON),
	"release":     settleAs(api.Action_ACTION_RELEASE),
	"dead-letter": settleAs(api.Action_ACTION_DEAD_LETTER),
	"renew":       renewLock,
	"purge":       purgeMessages,
	"counts":      showCounts,
	"records":     showRecords,
	"advance":     func(c *call) { c.advance(c.duration(c.subject())) },
	"restart":     func(c *call) { c.restart() },
}

// create <queue> [lock=] [max-deliveries=] [dedup=]
func createQueue(c *call) {
	c.queues[c.subject()] = c.create(ID{Entity: uint64(len(c.queues) + 1)}, c.settings())
}

// update <queue> [lock=] [max-deliveries=] [dedup=]
func updateQueue(c *call) {
	c.edit(func(entity *catalogpb.Entity) {
		var err error
		entity.Settings, err = catalog.ChangeSettings(entity.Settings, c.settings())
		require.NoError(c.t, err)
	})
}

// drop <queue>
func dropQueue(c *call) { c.edit(func(entity *catalogpb.Entity) { entity.Deleted = true }) }

func (c *call) edit(change func(*catalogpb.Entity)) {
	entity := c.entity().CloneVT()
	entity.Version++
	change(entity)
	c.queues[c.subject()] = entity
	c.configure(c.fragment(), entity)
}

func (c *call) settings() *api.Settings {
	s := &api.Settings{}
	if c.flag("lock") {
		s.LockDuration = durationpb.New(c.duration(c.text("lock")))
	}
	if c.flag("dedup") {
		s.DedupWindow = durationpb.New(c.duration(c.text("dedup")))
	}
	if c.flag("max-deliveries") {
		s.MaxDeliveries = new(uint32(c.number("max-deliveries", 0)))
	}
	return s
}

// send <queue> id=(...) [size=] [key=] [sender= frame= [epoch=] [previous=] [oldest=] [keyless]]
func sendMessages(c *call) {
	outcomes, err := c.append(c.batch(c.values("id")))
	c.failed(err)
	for _, o := range outcomes {
		switch {
		case c.failed(o.Err):
		case o.Duplicate:
			c.printf("seq=%d duplicate", o.Sequence)
		default:
			c.printf("seq=%d", o.Sequence)
		}
	}
}

// begin-send is a send of which only the first log entry is written, as before a crash.
func beginSend(c *call) {
	e := &entry{}
	require.False(c.t, e.add(c.batch(c.values("id")).request()), "the send fits in one entry")
	c.commit(e)
}

func (c *call) batch(ids []string) *Batch {
	b := &Batch{Fragment: c.fragment()}
	if c.flag("sender") {
		b.Origin = &pb.Origin{
			Sender: []byte(c.text("sender")), Epoch: uint64(c.number("epoch", 1)), Frame: uint64(c.number("frame", 1)),
			Ordered: !c.flag("keyless"), Previous: uint64(c.number("previous", 0)), OldestUnanswered: uint64(c.number("oldest", 1)),
		}
	}
	for position, id := range ids {
		b.Messages = append(b.Messages, encode(id, c.number("size", 0)))
		if c.entity().Settings.DedupWindow.AsDuration() > 0 {
			key := cmp.Or(c.text("key"), id)
			b.Slots, b.Identities = append(b.Slots, api.SlotOf(key)), append(b.Identities, dedup.Identity(key, id))
		}
		if b.Origin != nil {
			b.Origin.Positions = append(b.Origin.Positions, uint32(position))
		}
	}
	return b
}

// receive <queue> [dead-letters] [max=]
func receiveMessages(c *call) { c.show(c.take(c.fragment(), c.list(), c.number("max", 1))) }

// peek <queue> [dead-letters] [from=] [max=]
func peekMessages(c *call) {
	c.show(c.peek(c.fragment(), c.list(), uint64(c.number("from", 0)), c.number("max", 100)))
}

func (c *call) show(deliveries []*api.Delivery) {
	if len(deliveries) == 0 {
		c.printf("empty")
	}
	for _, d := range deliveries {
		line := fmt.Sprintf("%s seq=%d", c.nameOf(d), d.Sequence)
		if d.LockToken != nil {
			name := fmt.Sprint("t", len(c.tokens)+1)
			c.tokens[name] = Token(d.LockToken)
			line += " token=" + name
		}
		line += fmt.Sprint(" deliveries=", d.DeliveryCount)
		if size := len(d.EncodedMessage); size >= 1<<10 {
			line += fmt.Sprintf(" size=%q", humanize.IBytes(uint64(size)))
		}
		if d.DeadLetterReason != "" {
			line += fmt.Sprintf(" reason=%s description=%q", d.DeadLetterReason, d.DeadLetterDescription)
		}
		c.printf("%s", line)
	}
}

func (c *call) namedTokens() (tokens []Token) {
	for _, name := range c.values("token") {
		require.Contains(c.t, c.tokens, name, c.data.Pos)
		tokens = append(tokens, c.tokens[name])
	}
	return tokens
}

// <action> <queue> token=(...) [retry] [reason=] [description=]
func settleAs(action api.Action) func(*call) {
	return func(c *call) {
		how := &api.Settlement{Action: action, DeadLetterReason: c.text("reason"), DeadLetterDescription: c.text("description")}
		for _, s := range c.settle(c.fragment(), how, c.flag("retry"), c.namedTokens()...) {
			if !c.failed(s.Err) {
				c.printf("ok")
			}
		}
	}
}

// renew <queue> token=
func renewLock(c *call) {
	if until, _, err := c.Renew(c.entity().Id, c.namedTokens()[0]); !c.failed(err) {
		c.printf("locked for %s", api.FormatDuration(time.UnixMicro(until).Sub(c.clock.Now())))
	}
}

// purge <queue> [dead-letters] [meanwhile=(ids that are sent once it has begun)]
func purgeMessages(c *call) {
	ctx := interlude{c.t.Context(), sync.OnceFunc(func() {
		if c.flag("meanwhile") {
			_, err := c.append(c.batch(c.values("meanwhile")))
			c.failed(err)
		}
	})}
	if purged, err := c.Purge(ctx, c.fragment(), c.list()); !c.failed(err) {
		c.printf("purged=%d", purged)
	}
}

// An interlude is a context that does something whenever it is asked if it has ended.
type interlude struct {
	context.Context
	do func()
}

func (i interlude) Err() error {
	i.do()
	return i.Context.Err()
}

// counts <queue>
func showCounts(c *call) {
	counts := c.Counts(c.fragment())
	c.printf("active=%d locked=%d dead-letters=%d", counts.Active, counts.Locked, counts.DeadLetter)
}

// records <queue> counts what the fragment has on disk.
func showRecords(c *call) {
	census, id := c.census(), c.fragment()
	if census.directories[id] == nil {
		c.printf("none")
		return
	}
	kinds := census.records[id]
	c.printf("runs=%d dedup=%d senders=%d timers=%d staged=%d",
		kinds[runKind], kinds[dedupKind], kinds[senderKind], kinds[timerKind], len(census.directories[id].header.Staged))
}
