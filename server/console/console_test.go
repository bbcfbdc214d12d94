package console_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/busdtest"
	"github.com/busd/busd/client"
	"github.com/busd/busd/sas"
	"github.com/busd/busd/server"
	"github.com/busd/busd/server/console"
)

const (
	rootKey = "root-secret"
	oneSend = `{"entity":"orders","messages":[{"body":"dGVh"}]}`
)

type rig struct {
	*busdtest.Broker
	t *testing.T

	mu  sync.Mutex
	log bytes.Buffer
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func start(t *testing.T, key string) *rig {
	r := &rig{t: t}
	r.Broker = busdtest.Start(t, func(c *server.Config) {
		c.HTTP, c.RootKey, c.Logger = "127.0.0.1:0", key, slog.New(slog.NewTextHandler(r, nil))
	})
	r.Queue("orders")
	return r
}

type answer struct {
	status int
	header http.Header
	body   string
}

// ask posts a body as JSON or, with none, gets. The headers are names and values in turn.
func (r *rig) ask(path, body string, headers ...string) answer {
	r.t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(r.t.Context(), method, "http://"+r.Node.HTTPAddr()+path, strings.NewReader(body))
	require.NoError(r.t, err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	return answer{response.StatusCode, response.Header, string(text)}
}

func token(name, secret, entity string) string {
	return sas.Sign(name, secret, sas.Resource(entity), time.Now().Add(time.Hour))
}

func TestPagesNeedNoKeyAndForbidOtherScripts(t *testing.T) {
	r := start(t, rootKey)
	page := r.ask("/", "")
	assert.Equal(t, http.StatusOK, page.status)
	assert.Contains(t, page.body, `src="js/main.js"`)
	for _, directive := range []string{"default-src 'none';", "script-src 'self';", "frame-ancestors 'none';", "trusted-types 'none'"} {
		assert.Contains(t, page.header.Get("Content-Security-Policy"), directive)
	}
	assert.Contains(t, r.ask("/js/main.js", "").header.Get("Content-Type"), "javascript")
	assert.Equal(t, http.StatusNotFound, r.ask("/js/", "").status)
}

func TestOtherSitesCannotCall(t *testing.T) {
	r := start(t, "")
	for _, c := range []struct {
		name, value string
		status      int
	}{
		{"Origin", "http://shop.test", http.StatusForbidden},
		{"Origin", "null", http.StatusForbidden},
		{"Sec-Fetch-Site", "same-site", http.StatusForbidden},
		{"Host", "rebound.test", http.StatusForbidden},
		{"Content-Type", "text/plain", http.StatusBadRequest},
	} {
		assert.Equal(t, c.status, r.ask("/api/Send", oneSend, c.name, c.value).status, "%s: %s", c.name, c.value)
	}
	assert.Empty(t, r.Messages("orders"))
	assert.Equal(t, http.StatusOK, r.ask("/api/Send", oneSend, "Origin", "http://"+r.Node.HTTPAddr()).status)
	assert.Len(t, r.Messages("orders"), 1)
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	r := start(t, "")
	for _, c := range []struct{ call, body, cause string }{
		{"ListKeys", "{}", "has no call"},
		{"DeleteEntity", `{"name":"orders"}`, "has no call"},
		{"Send", `{"entity":`, "cannot be read"},
		{"Send", `{"entty":"orders"}`, "entty"},
		{"Send", `{"entity":"orders","messages":[null]}`, "cannot be read"},
		{"Send", oneSend + strings.Repeat(" ", console.MaxRequestBytes+1-len(oneSend)), "limit of 4 MiB"},
		{"Find", `{"entity":"absent"}`, "not_found"},
	} {
		got := r.ask("/api/"+c.call, c.body)
		assert.Contains(t, []int{http.StatusBadRequest, http.StatusNotFound}, got.status, c.cause)
		assert.Contains(t, got.body, c.cause)
	}
	assert.Empty(t, r.Messages("orders"))
}

func TestCallsObeyRightsAndAreAudited(t *testing.T) {
	r := start(t, rootKey)
	r.Queue("other")
	key, err := r.Keys("orders").Create(t.Context(), "reader", client.RightListen)
	require.NoError(t, err)
	root, reader := token(api.RootKey, rootKey, ""), token("reader", key.Primary, "orders")
	const redrive = `{"entity":"orders","subqueue":"SUBQUEUE_DEAD_LETTER"}`

	for _, c := range []struct {
		token, call, body string
		status            int
	}{
		{"", "caller", "", http.StatusUnauthorized},
		{"", "Find", `{"entity":"orders"}`, http.StatusUnauthorized},
		{token(api.RootKey, "wrong", ""), "Find", `{"entity":"orders"}`, http.StatusUnauthorized},
		// A browser would add this by itself, once it had been typed for /metrics.
		{"Basic Um9vdE1hbmFnZVNoYXJlZEFjY2Vzc0tleTpyb290LXNlY3JldA==", "Find", `{"entity":"orders"}`, http.StatusUnauthorized},
		{reader, "Find", `{"entity":"orders"}`, http.StatusOK},
		{reader, "Find", `{"entity":"other"}`, http.StatusForbidden},
		{reader, "Send", oneSend, http.StatusForbidden},
		{reader, "ListStats", "{}", http.StatusForbidden},
		{reader, "StartRedrive", redrive, http.StatusForbidden},
		{root, "StartRedrive", redrive, http.StatusOK},
		// More than the gate takes from a stranger.
		{root, "Send", oneSend + strings.Repeat(" ", 200<<10), http.StatusOK},
	} {
		got := r.ask("/api/"+c.call, c.body, "Authorization", c.token)
		assert.Equal(t, c.status, got.status, "%s: %s", c.call, got.body)
	}
	assert.JSONEq(t, `{"key":"reader","scope":"orders","rights":["listen"]}`, r.ask("/api/caller", "", "Authorization", reader).body)
	assert.Regexp(t, `call=StartRedrive by="reader on orders" from=127.0.0.1:\d+ .* error=permission_denied`, r.logged())
	assert.Regexp(t, `call=StartRedrive by=RootManageSharedAccessKey from=127.0.0.1:\d+`, r.logged())
}
