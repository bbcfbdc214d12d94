package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
	"github.com/busd/busd/sas"
	"github.com/busd/busd/server"
)

const rootKey = "root+secret/with=signs"

func keyed(c *server.Config) { c.RootKey = rootKey }

func (r rig) signIn(key string) {
	r.Fill("Access key", key)
	r.Press("Sign in")
}

func (r rig) kept() string {
	return r.MustEval(`() => JSON.stringify([{ ...sessionStorage }, { ...localStorage }, document.cookie, location.href])`).Str()
}

func TestKeyIsAskedForAndNeverKept(t *testing.T) {
	r := start(t, keyed)
	r.Queue("orders")
	r.open("entities")
	r.signIn("wrong")
	r.See("The access key is wrong")
	r.signIn(" " + rootKey + " ")
	r.listed("orders")
	assert.Contains(t, r.kept(), sas.Scheme)
	assert.NotContains(t, r.kept(), "secret")

	r.MustReload()
	r.listed("orders")
	r.Press("Sign out")
	r.See("This broker needs an access key")
	assert.NotContains(t, r.kept(), sas.Scheme)
}

func TestKeysGetWhatTheirRightsAllow(t *testing.T) {
	r := start(t, keyed)
	r.Queue("orders")
	r.Queue("payments")
	r.failOrders("Declined", orders(2)...)
	r.send("orders", orders(1)...)
	reader, err := r.Keys("orders").Create(t.Context(), "reader", client.RightListen)
	require.NoError(t, err)
	watcher, err := r.Keys("").Create(t.Context(), "watcher", client.RightMonitor)
	require.NoError(t, err)

	r.open("")
	r.signIn(sas.AccessKey("orders", "reader", reader.Primary))
	r.Press("o-0")
	r.See("0 teas.")
	assert.NotContains(t, r.offered("button"), "Delete")
	r.Press("Close")
	assert.Equal(t, []string{"orders", "Messages", "Dead letters", "Sessions", "Locks"}, r.offered("nav a"))
	r.Press("Dead letters")
	r.See("because of Declined 2")
	assert.NotContains(t, r.Text(), "Redrive")
	r.Press("Sessions")
	r.See("No sessions")
	r.Go("entity?name=payments")
	r.See(`needs the listen right on "payments"`)

	require.NoError(t, r.Keys("orders").Delete(t.Context(), "reader"))
	r.Go("entity?name=orders")
	r.See("Sign in", "The access key is wrong")
	assert.NotContains(t, r.kept(), sas.Scheme)

	token, err := r.Connect(client.AccessKey(sas.AccessKey("", "watcher", watcher.Primary))).Token("", r.Now().AddDate(0, 0, 1))
	require.NoError(t, err)
	r.signIn(token)
	r.See("Backlog 1", "need the manage right")
	assert.Equal(t, []string{"Overview", "Entities", "Summary"}, r.offered("nav a"))
}

func TestUsersTextIsNeverMarkup(t *testing.T) {
	const markup = `"><img src=x id=made onerror=faults.push(1)><script>faults.push(2)</script>`
	r := start(t)
	r.Queue("orders")
	r.Queue("carts", client.Sessions())
	r.failOrders(markup, &client.Message{
		ID: markup, Subject: markup, ContentType: "text/html", Body: []byte(markup),
		Properties: client.Properties{markup: client.ValueOf(markup), "__proto__": client.ValueOf("plain")},
	})
	r.send("carts", &client.Message{SessionID: markup})
	shown := func(texts ...string) {
		t.Helper()
		r.See(texts...)
		assert.False(t, r.MustHas("#made"))
	}

	r.open("entity?name=" + url.QueryEscape(markup))
	shown(markup)
	r.Go("entity/sessions?name=carts")
	shown(markup + " Free")
	r.Go("entity/dead-letters?name=orders")
	shown("because of " + markup)
	r.Press("Browse")
	shown("Reason: " + markup)
	r.Press(markup)
	shown(markup+" string "+markup, "__proto__ string plain", "Download "+markup)

	refusal := r.MustEval(`() => { try { document.body.innerHTML = '<p>'; } catch (error) { return error.name; } }`).Str()
	assert.Equal(t, "TypeError", refusal, "the browser itself refuses markup")
	r.Until(`() => faults.pop() === 'require-trusted-types-for'`)
}

func TestAnotherSiteCannotCallOrFrameIt(t *testing.T) {
	r := start(t)
	r.Queue("orders")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><iframe src=%q></iframe>`, r.url())
	}))
	defer other.Close()
	const send = `(url, mode) => fetch(url + '/api/Send', {
		method: 'POST', mode, headers: { 'Content-Type': 'application/json' }, body: '{"entity":"orders","messages":[{}]}',
	}).then((response) => response.status, () => -1)`

	r.MustNavigate(other.URL).MustWaitLoad()
	assert.Equal(t, -1, r.MustEval(send, r.url(), "cors").Int())
	assert.Equal(t, 0, r.MustEval(send, r.url(), "no-cors").Int(), "it is sent, and its answer hidden")
	tree, err := proto.PageGetFrameTree{}.Call(r.Page)
	require.NoError(t, err)
	require.Len(t, tree.FrameTree.ChildFrames, 1)
	assert.NotEmpty(t, tree.FrameTree.ChildFrames[0].Frame.UnreachableURL)

	r.MustNavigate(strings.Replace(r.url(), "127.0.0.1", "rebound.test", 1)).MustWaitLoad()
	r.See("the Host header must be localhost")
	assert.Equal(t, http.StatusForbidden, r.MustEval(send, "", "cors").Int())
	assert.Empty(t, r.Messages("orders"))

	r.open("")
	assert.Equal(t, http.StatusOK, r.MustEval(send, "", "cors").Int())
}
