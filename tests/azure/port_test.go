package azure

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/pki"
	"github.com/busd/busd/server"
)

func (r *rig) trust() *tls.Config {
	return &tls.Config{RootCAs: must(pki.ReadRoots(r.node.AuthorityFile()))(r), ServerName: "localhost"}
}

// httpClient trusts the node, and dials nothing else.
func (r *rig) httpClient() *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: r.trust(), DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != r.address {
			return nil, fmt.Errorf("refusing to dial %s", address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}}
}

func TestOnePortCarriesAMQPInTLSAndWebSockets(t *testing.T) {
	// The emulator's key is public, and works where someone sets it.
	r := newRig(t, func(c *server.Config) { c.RootKey = "SAS_KEY_VALUE" })
	r.queue("q")
	webSocket := func(scheme, subprotocol string) *sb.ClientOptions {
		return &sb.ClientOptions{NewWebSocketConn: func(ctx context.Context, args sb.NewWebSocketConnArgs) (net.Conn, error) {
			options := &websocket.DialOptions{Subprotocols: []string{subprotocol}, HTTPClient: r.httpClient()}
			socket, _, err := websocket.Dial(ctx, strings.Replace(args.Host, "wss:", scheme, 1), options) //nolint:bodyclose // the library closes it
			if err != nil {
				return nil, err
			}
			assert.Equal(t, subprotocol, socket.Subprotocol())
			return websocket.NetConn(context.Background(), socket, websocket.MessageBinary), nil
		}}
	}
	body := strings.Repeat("x", 200<<10) // more than a stranger may send
	for _, options := range []*sb.ClientOptions{{TLSConfig: r.trust()}, webSocket("wss:", "amqp"), webSocket("ws:", "AMQPWSB10")} {
		options.RetryOptions = noRetries
		c := must(sb.NewClientFromConnectionString(strings.TrimSuffix(r.connectionString(), ";UseDevelopmentEmulator=true"), options))(r)
		r.send(r.sender(c, "q"), body)
		receiver := r.receiver(c, "q")
		m := r.receiveOne(receiver)
		assert.Len(t, m.Body, len(body))
		r.ok(receiver.CompleteMessage(r.ctx, m, nil))
		r.ok(c.Close(r.ctx))
	}
}

func TestOneMessageThroughHTTPAndAMQP(t *testing.T) {
	r := newRig(t)
	r.queue("q")
	c := r.sdk()
	call := func(method, path, body string, header http.Header) (http.Header, string) {
		request := must(http.NewRequestWithContext(r.ctx, method, "http://"+r.address+path, strings.NewReader(body)))(r)
		request.Header = header
		response, err := r.httpClient().Do(request)
		r.ok(err)
		defer response.Body.Close()
		text := string(must(io.ReadAll(response.Body))(r))
		require.Less(t, response.StatusCode, 300, text)
		return response.Header, text
	}
	call("POST", "/q/messages", "tea", http.Header{
		"Content-Type": {"text/plain"}, "BrokerProperties": {`{"MessageId":"id","Label":"subject","TimeToLive":3600}`},
		"tenantId": {`"7"`}, "qty": {"2"}, "ExactProperties": {`{"tier":{"type":"int32","value":"3"}}`},
	})
	receiver := r.receiver(c, "q")
	m := r.receiveOne(receiver)
	assert.Equal(t, &sb.Message{
		MessageID: new("id"), Subject: new("subject"), ContentType: new("text/plain"), TimeToLive: new(time.Hour), Body: []byte("tea"),
		ApplicationProperties: map[string]any{"tenantId": "7", "qty": int64(2), "tier": int32(3)},
	}, m.Message())
	r.ok(receiver.CompleteMessage(r.ctx, m, nil))
	r.ok(receiver.Close(r.ctx))

	r.ok(r.sender(c, "q").SendMessage(r.ctx, m.Message(), nil))
	header, body := call("DELETE", "/q/messages/head", "", http.Header{})
	assert.Equal(t, []string{"tea", "text/plain", `"7"`, "3", `{"tier":{"type":"int32","value":"3"}}`},
		[]string{body, header.Get("Content-Type"), header.Get("tenantId"), header.Get("tier"), header.Get("ExactProperties")})
	assert.Contains(t, header.Get("BrokerProperties"), `"MessageId":"id","Label":"subject"`)
}
