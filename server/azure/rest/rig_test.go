package rest_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
)

// A rig is a real node, and a caller who does what curl would.
type rig struct {
	*testing.T
	node *server.Node
	base string
	http *http.Client
}

func newRig(t *testing.T, c server.Config) *rig {
	t.Parallel()
	c.DataDir, c.Stores, c.Listen, c.Azure = t.TempDir(), 1, "127.0.0.1:0", []string{"127.0.0.1:0"}
	node, err := server.Start(t.Context(), c)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, node.Close()) })
	return &rig{t, node, "http://" + node.AzureAddrs()[0], &http.Client{Transport: &http.Transport{}}}
}

func (r *rig) sdk() *client.Client {
	c, err := client.New(r.node.Addr())
	require.NoError(r, err)
	r.Cleanup(func() { _ = c.Close() })
	return c
}

type reply struct {
	status int
	http.Header
	body string
}

// field gives one of the BrokerProperties, as JSON.
func (r reply) field(name string) string {
	var fields map[string]jsontext.Value
	_ = json.Unmarshal([]byte(r.Get("BrokerProperties")), &fields)
	return string(fields[name])
}

// do takes a request such as "POST /q/messages", and headers such as "Name: value", whose case it keeps.
func (r *rig) do(request, body string, headers ...string) (reply, error) {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(r.Context(), method, r.base+strings.TrimPrefix(path, r.base), strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header[name] = append(req.Header[name], value); name == "Host" {
			req.Host = value
		}
	}
	response, err := r.http.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(text)}, err
}

func (r *rig) expect(status int, request, body string, headers ...string) reply {
	r.Helper()
	got, err := r.do(request, body, headers...)
	require.NoError(r, err)
	require.Equal(r, status, got.status, "%s: %s", request, got.body)
	return got
}

func entry(description, properties string) string {
	return `<entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml"><` + description +
		`Description xmlns:i="http://www.w3.org/2001/XMLSchema-instance">` + properties + `</` + description + `Description></content></entry>`
}

const (
	atom    = "Content-Type: application/atom+xml"
	update  = "If-Match: *"
	version = "?api-version=2021-05"
)

func (r *rig) create(kind, name, properties string, headers ...string) reply {
	r.Helper()
	return r.expect(201, "PUT /"+name+version, entry(kind, properties), append(headers, atom)...)
}
