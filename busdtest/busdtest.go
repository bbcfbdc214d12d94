// Package busdtest gives a test its own broker, with a clock that the test moves.
//
//	b := busdtest.Start(t)
//	b.Queue("orders", client.LockDuration(time.Minute))
//	...
//	b.Advance(time.Minute) // the locks have now lapsed
//
// The broker is a real node in the test's process, on a free loopback port.
package busdtest

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
)

// A Broker is a node, and a client of it. Its own methods fail the test on an
// error, and so must be called on the test's goroutine.
type Broker struct {
	*client.Client
	// Node has the addresses, for the code under test to connect to.
	Node *server.Node

	t     testing.TB
	clock *clockwork.FakeClock
}

// An Option changes the node's configuration before it starts. Any such function will do.
type Option = func(*server.Config)

// Topology creates the entities of a file, as `busd --topology` does.
func Topology(path string) Option { return func(c *server.Config) { c.Topology = path } }

// Azure opens a port for Azure's SDKs.
func Azure() Option { return func(c *server.Config) { c.Azure = []string{anyPort} } }

const anyPort = "127.0.0.1:0"

// Start runs a broker with one store until the test ends. Its clock begins at
// the real time, and stands still but for [Broker.Advance].
func Start(t testing.TB, options ...Option) *Broker {
	t.Helper()
	// The broker counts whole microseconds, so what is due at Now()+d is due after Advance(d).
	b := &Broker{t: t, clock: clockwork.NewFakeClockAt(time.Now().Truncate(time.Microsecond))}
	config := server.Config{DataDir: t.TempDir(), Stores: 1, Listen: anyPort, Clock: b.clock}
	for _, change := range options {
		change(&config)
	}
	var err error
	b.Node, err = server.Start(t.Context(), config)
	b.check("starting the broker", err)
	t.Cleanup(func() { b.check("stopping the broker", b.Node.Close()) })

	var access []client.Option
	if config.RootKey != "" {
		access = append(access, client.AccessKey(config.RootKey))
	}
	if ca := b.Node.AuthorityFile(); config.TLS && ca != "" {
		access = append(access, client.CAFile(ca))
	}
	b.Client = b.Connect(access...)
	return b
}

// Connect returns another client, which is closed when the test ends.
func (b *Broker) Connect(options ...client.Option) *client.Client {
	b.t.Helper()
	c, err := client.New(b.Node.Addr(), options...)
	b.check("connecting", err)
	b.t.Cleanup(func() { _ = c.Close() }) // what a test leaves unfinished is no failure
	return c
}

// Queue creates a queue, and returns its sender.
func (b *Broker) Queue(name string, settings ...client.Setting) *client.Sender {
	b.t.Helper()
	b.create(b.Queues(), name, settings)
	return b.Sender(name)
}

// Topic creates a topic, and returns its sender.
func (b *Broker) Topic(name string, settings ...client.Setting) *client.Sender {
	b.t.Helper()
	b.create(b.Topics(), name, settings)
	return b.Sender(name)
}

// Subscription creates a subscription, and returns the name by which it is received from.
func (b *Broker) Subscription(topic, name string, settings ...client.Setting) string {
	b.t.Helper()
	return b.create(b.Subscriptions(topic), name, settings).Name
}

func (b *Broker) create(kind client.Entities, name string, settings []client.Setting) *client.Entity {
	b.t.Helper()
	entity, err := kind.Create(b.t.Context(), name, settings...)
	b.check("creating "+name, err)
	return entity
}

// Messages lists all that an entity holds, oldest first, and takes nothing.
func (b *Broker) Messages(entity string, options ...client.ReceiveOption) (all []*client.Stored) {
	b.t.Helper()
	for cursor := []byte(nil); ; {
		page, err := b.Peek(b.t.Context(), entity, cursor, 1000, options...)
		b.check("listing "+entity, err)
		if len(page.Messages) == 0 {
			return all
		}
		all, cursor = append(all, page.Messages...), page.Cursor
	}
}

// Now is the broker's time.
func (b *Broker) Now() time.Time { return b.clock.Now() }

// Advance moves the broker's clock forward, and returns once all that came due has happened:
// locks have lapsed, scheduled and retrying messages are active, expired ones are gone, and
// so are idle entities. Only forwarding may still be under way.
func (b *Broker) Advance(d time.Duration) {
	b.t.Helper()
	if d < 0 {
		b.t.Fatalf("busdtest: cannot advance by %s; the clock only moves forward", d)
	}
	b.clock.Advance(d)
	b.check("moving the clock", b.Node.FireTimers(b.t.Context()))
}

func (b *Broker) check(doing string, err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("busdtest: %s: %v", doing, err)
	}
}
