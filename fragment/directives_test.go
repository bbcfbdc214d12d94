package fragment

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/dedup"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// directives are the words of a script. A new feature adds its own here.
var directives = map[string]func(*call){
	"create":          createEntity,
	"update":          updateEntity,
	"drop":            dropEntity,
	"send":            sendMessages,
	"begin-send":      beginSend,
	"receive":         receiveMessages,
	"peek":            peekMessages,
	"complete":        settleAs(api.Action_ACTION_COMPLETE),
	"abandon":         settleAs(api.Action_ACTION_ABANDON),
	"release":         settleAs(api.Action_ACTION_RELEASE),
	"dead-letter":     settleAs(api.Action_ACTION_DEAD_LETTER),
	"defer":           settleAs(api.Action_ACTION_DEFER),
	"fetch":           fetchDeferred,
	"cancel":          cancelScheduled,
	"accept":          acceptSession,
	"renew-session":   renewSession,
	"close":           closeSession,
	"state":           showState,
	"set-state":       setState,
	"sessions":        listSessions,
	"commit":          commitTransaction,
	"forward":         forwardMessages,
	"transfer":        transferMessages,
	"salvage":         salvageStore,
	"stored":          showStored,
	"rule-errors":     func(c *call) { c.printf("%d", c.ruleErrors) },
	"renew":           renewLock,
	"purge":           purgeMessages,
	"find":            findMessages,
	"reasons":         showReasons,
	"redrive":         beginRedrive,
	"redrive-step":    stepRedrive,
	"cancel-redrive":  cancelRedrive,
	"fix":             fixMessage,
	"release-session": releaseSession,
	"clear-stale":     clearStale,
	"counts":          showCounts,
	"records":         showRecords,
	"advance":         func(c *call) { c.advance(c.duration(c.subject())) },
	"restart":         func(c *call) { c.restart() },
}

// create <name> [topic] [<setting>=], where a subscription's name is <topic>/<name>
// and its rules follow, as in rules.
func createEntity(c *call) {
	entity := &catalogpb.Entity{Name: c.subject(), Kind: api.Kind_KIND_QUEUE, Settings: c.settings()}
	if topic, _, found := strings.Cut(entity.Name, "/"); found {
		entity.Topic, entity.Rules = c.named(topic).Id, c.rules()
	} else if c.flag("topic") {
		entity.Kind = api.Kind_KIND_TOPIC
	}
	c.sites[entity.Name] = c.create(0, entity)
}

// rules reads lines of "<name>: <filter> [=> <action>]". With none, all messages match.
func (c *call) rules() (rules []*api.Rule) {
	for line := range strings.Lines(cmp.Or(c.data.Input, "all: 1=1")) {
		name, rest, _ := strings.Cut(strings.TrimSpace(line), ": ")
		sql, action, _ := strings.Cut(rest, " => ")
		rules = append(rules, sqlRule(name, sql, action))
	}
	return rules
}

// update <name> [<setting>=], with any new rules
func updateEntity(c *call) {
	c.sites[c.subject()] = c.change(c.site(), func(entity *catalogpb.Entity) {
		var err error
		entity.Settings, err = catalog.ChangeSettings(entity.Kind, entity.Settings, c.settings())
		require.NoError(c.t, err)
		if c.data.Input != "" {
			entity.Rules = c.rules()
		}
	})
}

// drop <name>
func dropEntity(c *call) {
	c.sites[c.subject()] = c.change(c.site(), func(entity *catalogpb.Entity) { entity.Deleted = true })
}

func (c *call) settings() *api.Settings {
	s := &api.Settings{
		LockDuration: c.span("lock", 0), DedupWindow: c.span("dedup", 0), TimeToLive: c.span("ttl", 0),
		RetryDelay: c.span("retry-delay", 0), RetryMaxDelay: c.span("retry-max-delay", 0),
	}
	for key, setting := range map[string]**uint32{"max-deliveries": &s.MaxDeliveries, "fragments": &s.Fragments} {
		if c.flag(key) {
			*setting = new(uint32(c.number(key, 0)))
		}
	}
	for key, setting := range map[string]**bool{
		"sessions": &s.Sessions, "ordered-by-key": &s.OrderedByKey,
		"dead-letter-on-expiry": &s.DeadLetterOnExpiry, "dead-letter-on-filter-error": &s.DeadLetterOnFilterError,
	} {
		if c.flag(key) {
			*setting = new(c.text(key) != "false")
		}
	}
	return s
}

// properties reads set=(<name>:<integer>, ...).
func (c *call) properties() map[string]*api.Value {
	properties := map[string]*api.Value{}
	for _, pair := range c.values("set") {
		name, text, _ := strings.Cut(pair, ":")
		n, err := strconv.Atoi(text)
		require.NoError(c.t, err, c.data.Pos)
		properties[name] = integer(n)
	}
	return properties
}

// send <queue> id=(...) [size=] [key=] [keys=(...)] [set=] [session=(...)] [ttl=(...)] [after=(...)]
// [sender= frame= [epoch=] [previous=] [oldest=] [keyless]]
func sendMessages(c *call) { c.showOutcomes(c.append(c.batch(c.values("id")))) }

func (c *call) showOutcomes(outcomes []Outcome, err *api.Error) {
	c.failed(err)
	for _, o := range outcomes {
		switch {
		case c.failed(o.Err):
		case o.Sequence == 0 && o.Duplicate:
			c.printf("stored before")
		case o.Sequence == 0:
			c.printf("ok")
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
	c.propose(e)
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
		m := &api.Message{Id: id, Properties: c.properties(), TimeToLive: c.span("ttl", position)}
		if c.flag("session") {
			m.SessionId = new(cell(c.values("session"), position))
		}
		if after := c.span("after", position); after != nil {
			m.ScheduledAt = timestamppb.New(c.clock.Now().Add(after.AsDuration()))
		}
		c.add(b, m, c.number("size", 0))
		if c.site().Settings.DedupWindow.AsDuration() > 0 {
			key := cmp.Or(c.text("key"), id)
			b.Hashes, b.Identities = append(b.Hashes, api.KeyHash(key)), append(b.Identities, dedup.Identity(key, id))
		}
		if key := cell(c.values("keys"), position); key == "-" {
			b.Hashes = append(b.Hashes, 0)
		} else if key != "" {
			b.Hashes = append(b.Hashes, api.KeyHash(key))
		}
		if b.Origin != nil {
			b.Origin.Positions = append(b.Origin.Positions, uint32(position))
		}
	}
	return b
}

// receive <queue> [dead-letters] [max=] [hold= [one-by-one]]
func receiveMessages(c *call) {
	if c.flag("hold") {
		receiveFromSession(c)
		return
	}
	c.show(c.take(c.fragment(), c.list(), c.number("max", 1)))
}

// fetch <queue> seq=(...) [hold=]
func fetchDeferred(c *call) {
	var hold *Token
	if c.flag("hold") {
		hold = new(c.hold())
	}
	if haul := newHaul(); !c.failed(c.TakeDeferred(c.fragment(), c.site().consumer, c.counters(), hold, nil, haul)) {
		c.show(c.loadAll(haul.Found))
	}
}

// cancel <queue> seq=(...)
func cancelScheduled(c *call) { c.showOutcomes(c.Cancel(c.fragment(), c.counters())) }

// peek <queue> [dead-letters] [from=] [max=] [session=]
func peekMessages(c *call) {
	var session *string
	if c.flag("session") {
		session = new(c.text("session"))
	}
	found, err := c.Peek(c.fragment(), c.list(), uint64(c.number("from", 0)), c.number("max", 100), session)
	if !c.failed(err) {
		c.show(c.loadAll(found))
	}
}

func (c *call) show(deliveries []*api.Delivery) {
	if len(deliveries) == 0 {
		c.printf("empty")
	}
	for _, d := range deliveries {
		m := c.messageOf(d)
		line := fmt.Sprintf("%s seq=%d", m.Id, d.Sequence)
		if d.LockToken != nil {
			name := fmt.Sprint("t", len(c.tokens)+1)
			c.tokens[name] = Token(d.LockToken)
			line += " token=" + name
		}
		line += fmt.Sprint(" deliveries=", d.DeliveryCount)
		if size := len(m.Body); size >= 1<<10 {
			line += fmt.Sprintf(" size=%q", humanize.IBytes(uint64(size)))
		}
		if d.DeadLetterReason != "" {
			line += fmt.Sprintf(" reason=%s description=%q", d.DeadLetterReason, d.DeadLetterDescription)
		}
		c.printf("%s%s", line, c.particulars(d, m))
	}
}

// particulars are the fields that most messages lack.
func (c *call) particulars(d *api.Delivery, m *api.Message) (line string) {
	if m.SessionId != nil {
		line += fmt.Sprintf(" session=%q", *m.SessionId)
	}
	if d.State != api.MessageState_MESSAGE_STATE_ACTIVE {
		line += " " + strings.ToLower(strings.TrimPrefix(d.State.String(), "MESSAGE_STATE_"))
	}
	if d.DueUnixMicros != 0 {
		line += " due=" + c.fromNow(d.DueUnixMicros)
	}
	if d.ExpiresUnixMicros != 0 {
		line += " expires=" + c.fromNow(d.ExpiresUnixMicros)
	}
	if d.EnqueuedSequence != 0 {
		line += fmt.Sprint(" was=", d.EnqueuedSequence)
	}
	if d.DeadLetterSource != "" {
		line += " source=" + d.DeadLetterSource
	}
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		value := m.Properties[name]
		line += fmt.Sprintf(" %s:%s", name, cmp.Or(value.GetText(), fmt.Sprint(value.GetInt64())))
	}
	return line
}

func (c *call) namedTokens(key string) (tokens []Token) {
	for _, name := range c.values(key) {
		require.Contains(c.t, c.tokens, name, c.data.Pos)
		tokens = append(tokens, c.tokens[name])
	}
	return tokens
}

// <action> <queue> token=(...) [retry] [reason=] [description=] [delay=] [set=]
func settleAs(action api.Action) func(*call) {
	return func(c *call) {
		how := c.settlement(action)
		at, tokens := c.site(), c.namedTokens("token")
		if c.failed(how.Check(tokens[0].Subqueue())) {
			return
		}
		for _, s := range c.settle(at, how, c.flag("retry"), tokens...) {
			if !c.failed(s.Err) {
				c.printf("ok")
			}
		}
	}
}

func (c *call) settlement(action api.Action) *api.Settlement {
	return &api.Settlement{
		Action: action, DeadLetterReason: c.text("reason"), DeadLetterDescription: c.text("description"),
		Delay: c.span("delay", 0), Properties: c.properties(),
	}
}

// renew <queue> token=
func renewLock(c *call) {
	if until, _, err := c.Renew(c.fragment().Entity, c.site().consumer, c.namedTokens("token")[0]); !c.failed(err) {
		c.printf("locked for %s", api.FormatDuration(time.UnixMicro(until).Sub(c.clock.Now())))
	}
}

// purge <queue> [dead-letters] [<selection>] [dry-run] [meanwhile=(ids that are sent once it has begun)]
func purgeMessages(c *call) {
	ctx := interlude{c.t.Context(), sync.OnceFunc(func() {
		if c.flag("meanwhile") {
			_, err := c.append(c.batch(c.values("meanwhile")))
			c.failed(err)
		}
	})}
	if purged, err := c.Purge(ctx, c.fragment(), c.list(), c.query(), math.MaxUint64, c.flag("dry-run")); !c.failed(err) {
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
	counts := c.Counts(c.fragment(), c.site().consumer)
	line := fmt.Sprintf("active=%d locked=%d dead-letters=%d", counts.Active, counts.Locked, counts.DeadLetter)
	names := []string{"scheduled", "deferred", "retrying", "transfer", "transfer-dead-letters"}
	for i, n := range []uint64{counts.Scheduled, counts.Deferred, counts.Retrying, counts.Transfer, counts.TransferDeadLetter} {
		if n > 0 {
			line += fmt.Sprintf(" %s=%d", names[i], n)
		}
	}
	c.printf("%s", line)
}

// stored sums the blobs of the whole store.
func showStored(c *call) {
	var bytes uint64
	blobs := c.census().blobs
	for _, size := range blobs {
		bytes += uint64(size)
	}
	c.printf("blobs=%d size=%q", len(blobs), humanize.IBytes(bytes))
}

// records <queue> counts what the fragment has on disk.
func showRecords(c *call) {
	census, id := c.census(), c.fragment()
	if census.directories[id] == nil {
		c.printf("none")
		return
	}
	kinds := census.records[id]
	if n := kinds[verdictKind]; n > 0 {
		c.printf("verdicts=%d", n)
	}
	c.printf("runs=%d dedup=%d senders=%d timers=%d staged=%d",
		kinds[runKind], kinds[dedupKind], kinds[senderKind], kinds[timerKind], len(census.directories[id].header.Staged))
}
