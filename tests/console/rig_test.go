package console

import (
	"errors"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/go-rod/rod"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/busd/busd/busdtest"
	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
)

var browser *rod.Browser

func TestMain(m *testing.M) {
	launched, stop, err := Launch()
	if errors.Is(err, ErrNoBrowser) && os.Getenv("CI") == "" {
		fmt.Println("skipped:", err)
		return
	}
	if err != nil {
		log.Fatal(err)
	}
	defer stop()
	browser = launched
	m.Run()
}

// A rig is a broker, and a tab that shares nothing with other tests'.
type rig struct {
	*busdtest.Broker
	Tab
	t *testing.T
}

const watchForFaults = `
	window.faults = [];
	addEventListener('error', (event) => faults.push(event.message));
	addEventListener('unhandledrejection', (event) => faults.push(String(event.reason)));
	addEventListener('securitypolicyviolation', (event) => faults.push(event.violatedDirective));`

func start(t *testing.T, options ...busdtest.Option) rig {
	broker := busdtest.Start(t, append(options, func(c *server.Config) { c.HTTP = "127.0.0.1:0" })...)
	private := browser.MustIncognito()
	tab := Tab{Page: private.MustPage(), Fail: func(err error) { t.Fatal(err) }}
	tab.MustEvalOnNewDocument(watchForFaults)
	t.Cleanup(func() {
		assert.Empty(t, tab.MustEval(`() => window.faults ?? []`).Arr(), "errors in the page")
		private.MustClose()
	})
	return rig{broker, tab, t}
}

func (r rig) url() string { return "http://" + r.Node.HTTPAddr() }

func (r rig) open(route string) { r.MustNavigate(r.url() + "/#/" + route).MustWaitLoad() }

func (r rig) send(entity string, messages ...*client.Message) {
	_, err := r.Sender(entity).SendBatch(r.t.Context(), messages)
	require.NoError(r.t, err)
}

// take locks so many messages.
func (r rig) take(entity string, count int) []*client.Received {
	received, err := r.Receiver(entity).Fetch(r.t.Context(), count, 0)
	require.NoError(r.t, err)
	require.Len(r.t, received, count)
	return received
}

// failOrders sends messages to the queue of orders, and dead-letters as many from its front.
func (r rig) failOrders(reason string, messages ...*client.Message) {
	r.send("orders", messages...)
	var settling errgroup.Group
	for _, m := range r.take("orders", len(messages)) {
		settling.Go(func() error { return m.DeadLetter(r.t.Context(), reason, "because of "+reason) })
	}
	require.NoError(r.t, settling.Wait())
}

func orders(count int) (messages []*client.Message) {
	for n := range count {
		messages = append(messages, &client.Message{
			ID: fmt.Sprint("o-", n), Body: fmt.Appendf(nil, "%d teas.", n), Properties: client.Properties{"qty": client.ValueOf(n)},
		})
	}
	return messages
}

// listed waits until the first column of the page's table has exactly these texts.
func (r rig) listed(texts ...string) {
	r.Until(`(texts) => [...document.querySelectorAll('main tbody td:first-child')].map((cell) => cell.textContent).join() === texts.join()`, texts)
}

func (r rig) offered(selector string) (names []string) {
	for _, name := range r.MustEval(`(selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent)`, selector).Arr() {
		names = append(names, name.Str())
	}
	return names
}

func (r rig) focused(name string) {
	r.Until(`(name) => (document.activeElement.ariaLabel ?? document.activeElement.textContent) === name`, name)
}
