package rest_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/pki"
	"github.com/busd/busd/sas"
	"github.com/busd/busd/server"
)

const rootSecret = "the-root-key-of-the-test"

var asRoot = basic(api.RootKey, rootSecret)

func basic(name, secret string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+secret))
}

// token is signed by a key that keyed has made.
func token(key, path string) string {
	return sas.Sign(key, "secret-of-"+key, "https://host/"+path, time.Now().Add(time.Hour))
}

func as(key, path string) string { return "Authorization: " + token(key, path) }

// keyed gives an entity a key for each right, under that name.
func keyed(rights ...string) string {
	var rules strings.Builder
	for _, right := range rights {
		fmt.Fprintf(&rules, "<AuthorizationRule><KeyName>%[1]s</KeyName><PrimaryKey>secret-of-%[1]s</PrimaryKey>"+
			"<Rights><AccessRights>%[1]s</AccessRights></Rights></AuthorizationRule>", right)
	}
	return "<AuthorizationRules>" + rules.String() + "</AuthorizationRules>"
}

func TestEachRightAgainstEachOperation(t *testing.T) {
	r := newRig(t, server.Config{RootKey: rootSecret})
	all := keyed("Send", "Listen", "Manage")
	r.create("Topic", "t", all, asRoot)
	r.create("Topic", "t/other", "", asRoot)
	r.create("Subscription", "t/Subscriptions/s", "", asRoot)
	const s, lock = "t/Subscriptions/s", "/messages/1/00000000-0000-0000-0000-000000000000"
	for _, op := range []struct {
		method, path, body, right string
		status                    int
	}{
		{"POST", s + "/messages/head?timeout=0", "", "Listen", 204},
		{"DELETE", s + "/$DeadLetterQueue/messages/head?timeout=0", "", "Listen", 204},
		{"DELETE", s + lock, "", "Listen", 404},
		{"PUT", s + lock, "", "Listen", 404},
		{"POST", s + lock, "", "Listen", 404},
		{"POST", "t/messages", "", "Send", 201},
		{"GET", s + "/Rules", "", "Listen", 200},
		{"GET", s + "/Rules/$Default", "", "Listen", 200},
		{"PUT", s + "/Rules/$Default", entry("Rule", ""), "Listen", 409},
		{"DELETE", s + "/Rules/none", "", "Listen", 404},
		{"GET", "t", "", "Manage", 200},
		{"GET", "t/Subscriptions", "", "Manage", 200},
		{"PUT", "t/Subscriptions/new", entry("Subscription", ""), "Manage", 201},
		{"DELETE", "t/Subscriptions/new", "", "Manage", 200},
		{"POST", "t/other/messages", "", "root", 201},
		{"GET", "t/other", "", "root", 200},
		{"GET", "$Resources/Queues", "", "root", 200},
		{"GET", "$Resources/Topics", "", "root", 200},
		{"GET", "$namespaceinfo", "", "root", 200},
	} {
		request := op.method + " /" + op.path
		r.expect(401, request, op.body)
		r.expect(401, request, op.body, "Authorization: "+sas.Sign(api.RootKey, rootSecret, "sb://host/elsewhere", time.Now().Add(time.Hour)))
		r.expect(401, request, op.body, "Authorization: "+sas.Sign(api.RootKey, rootSecret, "sb://host/", time.Now().Add(-time.Hour)))
		for _, key := range []string{"Send", "Listen", "Manage"} {
			if key == op.right || key == "Manage" && op.right != "root" {
				r.expect(op.status, request, op.body, as(key, op.path))
			} else {
				r.expect(401, request, op.body, as(key, op.path))
				r.expect(401, request, op.body, as(key, "t"))
				r.expect(401, request, op.body, basic(key, "secret-of-"+key))
			}
		}
		if op.right == "root" {
			r.expect(op.status, request, op.body, asRoot)
		}
	}
	r.expect(201, "POST /T/messages", "", basic("Send", "secret-of-Send"))
	r.expect(200, "GET /"+s+"/Rules", "", basic("Listen", "secret-of-Listen"))
	// A token for a part is good for no other.
	r.expect(401, "POST /"+s+"/messages/head", "", as("Listen", s+"/$DeadLetterQueue"))
	r.expect(401, "GET /t", "", as("Manage", "t/messages"))
	r.expect(200, "GET /health", "")
}

func TestForwardingNeedsARightOnTheTarget(t *testing.T) {
	r := newRig(t, server.Config{RootKey: rootSecret})
	r.create("Queue", "q", keyed("Manage"), asRoot)
	r.create("Queue", "target", keyed("Send", "Listen"), asRoot)
	for property, header := range map[string]string{
		"ForwardTo": "ServiceBusSupplementaryAuthorization: ", "ForwardDeadLetteredMessagesTo": "ServiceBusDlqSupplementaryAuthorization: ",
	} {
		body := entry("Queue", keyed("Manage")+"<"+property+">target</"+property+">")
		r.expect(401, "PUT /q", body, atom, update, as("Manage", "q"))
		r.expect(401, "PUT /q", body, atom, update, basic("Manage", "secret-of-Manage"))
		r.expect(401, "PUT /q", body, atom, update, as("Manage", "q"), header+token("Listen", "target"))
		r.expect(200, "PUT /q", body, atom, update, as("Manage", "q"), header+token("Send", "target"))
	}
}

func TestRemovingAKeyEndsItsReceiveAndIsLogged(t *testing.T) {
	var log bytes.Buffer
	r := newRig(t, server.Config{RootKey: rootSecret, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	r.create("Queue", "q", keyed("Listen"), asRoot)
	waited := make(chan reply)
	go func() {
		got, _ := r.do("POST /q/messages/head", "", as("Listen", "q"))
		waited <- got
	}()
	r.expect(200, "PUT /q", entry("Queue", keyed("Send")), atom, update, asRoot)
	assert.Equal(t, 401, (<-waited).status)

	r.create("Queue", "keyless", "", asRoot)
	for _, path := range []string{"q", "keyless", "$Resources/Queues"} {
		r.expect(200, "GET /"+path, "", asRoot)
	}

	require.NoError(t, r.node.Close())
	assert.Regexp(t, `call=ShowKeys by=RootManageSharedAccessKey \S+ path=q\n.*call=ShowKeys .* path=\$Resources/Queues\n`, log.String())
	assert.Regexp(t, `call=PutEntity by=RootManageSharedAccessKey from=127.0.0.1:\d+ path=q`, log.String())
	assert.NotContains(t, log.String(), "secret-of")
}

func TestAKeyThatIsRevokedBeforeTheBodyArrivesDoesNothing(t *testing.T) {
	r := newRig(t, server.Config{RootKey: rootSecret})
	r.create("Queue", "q", "", asRoot)
	for request, body := range map[string]string{"POST /q/messages": "late", "PUT /q": entry("Queue", keyed("Manage"))} {
		r.expect(200, "PUT /q", entry("Queue", keyed("Manage")), atom, update, asRoot)
		conn, err := net.Dial("tcp", r.node.AzureAddrs()[0])
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		replies := bufio.NewReader(conn)
		answer := func(text string) int {
			_, err := io.WriteString(conn, text)
			require.NoError(t, err)
			response, err := http.ReadResponse(replies, nil)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			return response.StatusCode
		}
		require.Equal(t, 100, answer(fmt.Sprintf("%s HTTP/1.1\r\nHost: localhost\r\n%s\r\n%s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n",
			request, update, as("Manage", "q"), len(body))))
		r.expect(200, "PUT /q", entry("Queue", ""), atom, update, asRoot)
		assert.Equal(t, 401, answer(body), request)
	}
}

func TestAStrangerCannotTellWhetherAPathIsAnEntity(t *testing.T) {
	r := newRig(t, server.Config{RootKey: rootSecret})
	r.create("Queue", "a/messages/head", keyed("Manage"), asRoot)
	allowed := func(path string) string { return r.expect(405, "PATCH /"+path+version, "").Get("Allow") }
	assert.Equal(t, allowed("b/messages/head"), allowed("a/messages/head"))
	r.expect(200, "DELETE /a/messages/head"+version, "", as("Manage", "a/messages/head"))
}

func TestAPageWithAKeyCanUseOnlyWebSockets(t *testing.T) {
	r := newRig(t, server.Config{RootKey: rootSecret})
	page := []string{"Origin: https://page.test", "Host: bus.test"}
	r.expect(403, "GET /$namespaceinfo", "", append(page, asRoot)...)
	r.expect(200, "GET /$namespaceinfo", "", "Host: bus.test", asRoot)
	// Without a key of its own, the handshake gets as far as saying so.
	handshake := []string{"Upgrade: websocket", "Connection: Upgrade", "Sec-Websocket-Version: 13"}
	assert.Contains(t, r.expect(400, "GET /$servicebus/websocket", "", slices.Concat(page, handshake)...).body, "Sec-WebSocket-Key")
}

func TestTheSamePortServesTLS(t *testing.T) {
	r := newRig(t, server.Config{})
	r.create("Queue", "q", "")
	roots, err := pki.ReadRoots(r.node.AuthorityFile())
	require.NoError(t, err)
	r.base, r.http.Transport = "https://"+r.node.AzureAddrs()[0], &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	r.expect(201, "POST /q/messages", strings.Repeat("x", 1<<20), "tenantId: a")
	assert.Contains(t, r.peekOnly("q").Properties, "tenantId")
	assert.True(t, strings.HasPrefix(r.expect(201, "POST /q/messages/head", "").Get("Location"), r.base+"/q/"))
}
