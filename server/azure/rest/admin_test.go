package rest_test

import (
	"html"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/server"
)

// The real SDKs are in tests/azure. These are the cases that they cannot make.

func TestNamesThatLookLikeOperations(t *testing.T) {
	r := newRig(t, server.Config{})
	names := []string{
		"q", "health", "messages", "q/messages", "q/messages/head", "q/subscriptions", "q/rules/r", "Fault--Shop/Order--", "a.b~c",
		"q/messages/1/00000000-0000-0000-0000-000000000000",
	}
	for _, name := range names {
		r.create("Queue", name, "")
		r.expect(201, "POST /"+name+"/messages", name)
	}
	for _, name := range names {
		assert.Contains(t, r.expect(200, "GET /"+name+version, "").body, `<title type="text">`+name+"</title>")
		got := r.expect(201, "POST /"+name+"/messages/head", "")
		assert.Equal(t, name, got.body)
		r.expect(200, "DELETE "+got.Get("Location"), "")
	}
	r.expect(204, "DELETE /q/messages/head?timeout=0", "")
	for _, name := range names {
		r.expect(200, "DELETE /"+name+version, "")
	}
	assert.NotContains(t, r.expect(200, "GET /$Resources/Queues", "").body, "<entry")
}

func TestAnUpdateKeepsWhatAzureCannotSay(t *testing.T) {
	file := filepath.Join(t.TempDir(), "topology.yaml")
	require.NoError(t, os.WriteFile(file, []byte(
		"queues: [{name: q, fragments: 4, max-size: 1500, max-message-size: 1500, retry-delay: 5s, ttl: 36500d, forward-to: r}, {name: r}]"), 0o600))
	r := newRig(t, server.Config{Topology: file})
	before, err := r.sdk().Queues().Get(t.Context(), "q")
	require.NoError(t, err)

	read := r.expect(200, "GET /q", "").body
	r.expect(200, "PUT /q", strings.Replace(read, "<LockDuration>PT1M", "<LockDuration>PT1.5S", 1), atom, update)
	after, err := r.sdk().Queues().Get(t.Context(), "q")
	require.NoError(t, err)
	before.Settings.LockDuration = durationpb.New(1500 * time.Millisecond)
	assert.True(t, proto.Equal(before.Settings, after.Settings), "%v", after.Settings)
}

func TestTextStaysTextInXML(t *testing.T) {
	r := newRig(t, server.Config{})
	const text = `</UserMetadata><Status>Disabled</Status>&amp;&#34;]]>`
	body := r.create("Queue", "q", "<UserMetadata>"+html.EscapeString(text)+"</UserMetadata>").body
	assert.Contains(t, body, "<UserMetadata>"+html.EscapeString(text)+"</UserMetadata>")
	assert.NotContains(t, r.expect(400, "DELETE /%3Cscript%3E", "").body, "<script>")
	assert.NotContains(t, r.expect(200, `GET /none?"<script>`, "").body, "<script>")
}

func TestBadXMLIsRefusedWithTheCause(t *testing.T) {
	r := newRig(t, server.Config{})
	key := func(name, right string) string {
		return "<AuthorizationRule><KeyName>" + name + "</KeyName><Rights><AccessRights>" + right + "</AccessRights></Rights></AuthorizationRule>"
	}
	for body, says := range map[string]string{
		"":                        "must be one XML element",
		"<entry>":                 "unexpected EOF",
		"<entry/>":                "whose content is one description",
		entry("Relay", ""):        "is not a QueueDescription",
		entry("Queue", "&x;"):     "invalid character entity",
		strings.Repeat("<a>", 33): "nested 32 deep",

		entry("Queue", strings.Repeat("<a/>", 20_000)):                                                   "20000 elements",
		`<!DOCTYPE entry [<!ENTITY x "y">]>` + entry("Queue", "<UserMetadata>&x;</UserMetadata>"):        "DOCTYPE",
		entry("Queue", "<LockDuration>60</LockDuration><Status>Off</Status>"):                            "PT5M or P7D; Status:",
		entry("Queue", "<DefaultMessageTimeToLive>PT0S</DefaultMessageTimeToLive>"):                      "above zero",
		entry("Queue", "<LockDuration>P2D</LockDuration>"):                                               "must be from 1s to 1d",
		entry("Queue", "<AuthorizationRules>"+key("a", "Read")+"</AuthorizationRules>"):                  "is not Send, Listen or Manage",
		entry("Queue", "<AuthorizationRules>"+key("a b", "Send")+"</AuthorizationRules>"):                "bad key name",
		entry("Queue", "<AuthorizationRules>"+key("a", "Send")+key("A", "Send")+"</AuthorizationRules>"): "two authorization rules",
	} {
		assert.Contains(t, r.expect(400, "PUT /q", body, atom).body, says)
	}
	r.expect(413, "PUT /q", entry("Queue", strings.Repeat(" ", 1<<20)), atom)
	r.expect(400, "GET /$Resources/Queues?$top=1001", "")
	r.expect(400, "GET /$Resources/Queues?$skip=-1", "")

	// Nothing was made, and a file as an editor saves it is read.
	r.expect(201, "PUT /q", "\ufeff<?xml version='1.0' encoding='UTF-8'?>\r\n"+
		entry("Queue", "\r\n <!-- c --><RequiresSession>\r\n True </RequiresSession><ForwardTo i:nil='true'/>"), atom)
	assert.Contains(t, r.expect(200, "GET /Q/", "").body, "<RequiresSession>true<")
}

func TestAWebPageCannotReachAKeylessNode(t *testing.T) {
	r := newRig(t, server.Config{})
	r.create("Queue", "q", "")
	for _, header := range []string{"Origin: http://page.test", "Origin: null", "Host: page.test"} {
		r.expect(403, "POST /q/messages", "", header)
		r.expect(403, "GET /q", "", header)
		r.expect(403, "GET /$servicebus/websocket", "", header, "Upgrade: websocket", "Connection: Upgrade")
	}
	r.expect(204, "POST /q/messages/head?timeout=0", "", "Host: localhost:5672")
}

func TestHealth(t *testing.T) {
	r := newRig(t, server.Config{})
	assert.Contains(t, r.expect(200, "GET /health", "").body, `"status":"healthy"`)
	_, err := r.sdk().SetStoreEnabled(t.Context(), 0, false)
	require.NoError(t, err)
	assert.Contains(t, r.expect(503, "GET /health", "").body, `"status":"unhealthy"`)
}

func TestXMLThatNamesItsEncoding(t *testing.T) {
	r := newRig(t, server.Config{})
	body := `<?xml version="1.0" encoding="utf-16"?>` + entry("Queue", "<UserMetadata>café</UserMetadata>")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(body)
	require.NoError(t, err)
	assert.Contains(t, r.expect(201, "PUT /wide", wide).body, "café")
	assert.Contains(t, r.expect(201, "PUT /mislabelled", body).body, "café")
	assert.Contains(t, r.expect(400, "PUT /other", strings.Replace(body, "utf-16", "koi8-r", 1)).body, "write it in UTF-8")
}
