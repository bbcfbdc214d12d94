package e2e

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/pki"
)

func TestInPlaceOfTheEmulator(t *testing.T) {
	n := newNode(t, "--topology", filepath.Join(moduleRoot, "examples", "Config.json"), "--azure", anyPort, "--azure", anyPort)
	n.stdout.await(t, "keytool")
	printed := regexp.MustCompile(`(?s)(Endpoint=sb://localhost:(\d+);\S+=true)\n.*NODE_EXTRA_CA_CERTS=(\S+)`).FindStringSubmatch(n.stdout.String())
	require.NotNil(t, printed, "%s", &n.stdout)
	assert.Equal(t, printed[1]+"\n", n.run("connection-string --emulator localhost:"+printed[2]))
	roots, err := pki.ReadRoots(printed[3])
	require.NoError(t, err)
	status, body := fetch(t, &tls.Config{RootCAs: roots, ServerName: "localhost"}, "https://127.0.0.1:"+printed[2]+"/health", "")
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, body, `"healthy"`)

	n.run("send events a --prop total=101")
	assert.Contains(t, n.run("receive orders --wait 1m"), "review=true")
	n.stop()
	n.start()
	assert.NotContains(t, n.stderr.String(), "msg=topology")
	assert.Len(t, n.messages("peek events/subscriptions/audit"), 1)
}

// answersAMQP reports whether a port returns the header with which a client begins.
func answersAMQP(t *testing.T, conn net.Conn, err error) bool {
	const header = "AMQP\x03\x01\x00\x00"
	require.NoError(t, err)
	defer conn.Close()
	_, _ = io.WriteString(conn, header)
	answer, _ := io.ReadAll(io.LimitReader(conn, int64(len(header))))
	return string(answer) == header
}

func TestAzurePortsBeyondLoopback(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	keyless := start(t, command(t, "busd", "--data", t.TempDir(), "--listen", anyPort, "--http", anyPort, "--azure", "0.0.0.0:0")).exits(1)
	assert.Contains(t, keyless.stderr.String(), "set --root-key")

	const first, second = elsewhere + ":15672", elsewhere + ":15300"
	n := newSecureNode(t, "--azure", "0.0.0.0:15672", "--azure", second)
	roots, err := pki.ReadRoots(filepath.Join(n.data, "tls", "ca.pem"))
	require.NoError(t, err)
	trust, key := &tls.Config{RootCAs: roots}, basic(api.RootKey, rootKey)
	check := func(plainStatus int, plainAMQP bool) {
		for _, address := range []string{first, second} {
			for _, c := range []struct {
				url, authorization string
				status             int
			}{
				{"http://" + address + "/health", "", http.StatusOK},
				{"http://" + address + "/$namespaceinfo", key, plainStatus},
				{"https://" + address + "/$namespaceinfo", "", http.StatusUnauthorized},
				{"https://" + address + "/$namespaceinfo", key, http.StatusOK},
			} {
				status, _ := fetch(t, trust, c.url, c.authorization)
				assert.Equal(t, c.status, status, c.url)
			}
			plain, err := net.Dial("tcp", address)
			assert.Equal(t, plainAMQP, answersAMQP(t, plain, err))
			secure, err := tls.Dial("tcp", address, trust)
			assert.True(t, answersAMQP(t, secure, err))
		}
	}
	check(http.StatusForbidden, false)
	status, _ := fetch(t, trust, "http://"+first+"/$servicebus/websocket", "")
	assert.Equal(t, http.StatusForbidden, status)
	n.stderr.await(t, "refused AMQP without TLS")
	n.stdout.await(t, "keytool")
	assert.NotContains(t, n.stdout.String()+n.stderr.String(), rootKey)
	assert.Equal(t, "Endpoint=sb://"+first+";SharedAccessKeyName="+api.RootKey+";SharedAccessKey="+rootKey+"\n", n.run("connection-string", first))

	n.stop()
	n.flags = append(n.flags, "--allow-plaintext")
	n.start()
	check(http.StatusOK, true)
}
