package port

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/gate"
)

func TestOnePortTellsProtocolsApart(t *testing.T) {
	certified := httptest.NewTLSServer(nil) // only for its certificate
	certified.Close()
	trust := certified.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	trust.ServerName = "127.0.0.1"
	echo := func(protocol string) func(*Conn) {
		return func(conn *Conn) {
			defer conn.Close()
			got, _ := io.ReadAll(conn)
			_, _ = fmt.Fprint(conn, protocol, " ", conn.Encrypted(), " ", string(got))
		}
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go Port{AMQP: echo("amqp"), HTTP: echo("http")}.Serve(gate.Listen(l, gate.Options{TLS: certified.TLS}))
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", l.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}

	silent := dial()
	for _, secure := range []bool{false, true} {
		for greeting, protocol := range map[string]string{"AMQP\x03\x01\x00\x00": "amqp", "GET / HTTP/1.1\r\n": "http"} {
			conn := dial()
			if secure {
				conn = tls.Client(conn, trust)
			}
			for i := range len(greeting) {
				_, err := io.WriteString(conn, greeting[i:i+1])
				require.NoError(t, err)
			}
			require.NoError(t, conn.(interface{ CloseWrite() error }).CloseWrite())
			got, err := io.ReadAll(conn)
			require.NoError(t, err)
			assert.Equal(t, fmt.Sprint(protocol, " ", secure, " ", greeting), string(got))
		}
	}
	require.NoError(t, l.Close())
	_, err = silent.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
}
