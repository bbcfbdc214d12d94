package gate

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/pki"
)

const home, away = "127.0.0.1", "192.0.2.1"

// disguised makes loopback connections seem to come from an address that the test chooses.
type disguised struct {
	net.Listener
	from string
}

type disguisedConn struct {
	net.Conn
	from net.Addr
}

func (c disguisedConn) RemoteAddr() net.Addr { return c.from }

func (d *disguised) Accept() (net.Conn, error) {
	conn, err := d.Listener.Accept()
	return disguisedConn{conn, &net.TCPAddr{IP: net.ParseIP(d.from)}}, err
}

// newGate returns a function that makes a connection, and gives both of its ends.
func newGate(t *testing.T, options Options) func(from string) (net.Conn, *Conn) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	d := &disguised{Listener: socket}
	l := Listen(d, options)
	return func(from string) (net.Conn, *Conn) {
		d.from = from
		client, err := net.Dial("tcp", socket.Addr().String())
		require.NoError(t, err)
		server, err := l.Accept()
		require.NoError(t, err)
		require.NoError(t, client.SetDeadline(time.Now().Add(20*time.Second)))
		t.Cleanup(func() { _, _ = client.Close(), server.Close() })
		return client, server.(*Conn)
	}
}

func passes(client net.Conn, server *Conn) bool {
	go func() { _, _ = client.Write([]byte("hi")) }()
	got := make([]byte, 2)
	_, _ = io.ReadFull(server, got)
	return string(got) == "hi"
}

func TestAClientThatHangsUpIsNotLoggedAsRefused(t *testing.T) {
	var log strings.Builder
	connect := newGate(t, Options{TLS: &tls.Config{}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	fail := func(sent string) {
		client, server := connect(home)
		_, err := io.WriteString(client, sent)
		require.NoError(t, errors.Join(err, client.Close()))
		require.Error(t, server.Handshake())
	}
	fail("\x16")
	assert.Empty(t, log.String())
	fail("\x16not TLS after all")
	assert.Contains(t, log.String(), "refused a connection")
}

func TestClearTextIsOnlyForThisMachine(t *testing.T) {
	authority, err := pki.NewAuthority(time.Now())
	require.NoError(t, err)
	issuer := &pki.Issuer{Clock: clockwork.NewRealClock(), Authority: func() (pki.Authority, error) { return authority, nil }}
	served := &tls.Config{GetCertificate: issuer.GetCertificate}
	for name, c := range map[string]struct {
		options              Options
		from                 string
		tls, passes, private bool
	}{
		"local":         {Options{TLS: served}, home, false, true, true},
		"remote":        {Options{TLS: served}, away, false, false, false},
		"remote by TLS": {Options{TLS: served}, away, true, true, true},
		"allowed":       {Options{AllowPlaintext: true}, away, false, true, true},
		"probe":         {Options{Probes: true}, away, false, true, false},
		"no TLS served": {Options{}, away, true, false, false},
	} {
		client, server := newGate(t, c.options)(c.from)
		if c.tls {
			client = tls.Client(client, &tls.Config{InsecureSkipVerify: true})
		}
		assert.Equal(t, c.passes, passes(client, server), name)
		assert.Equal(t, c.private, server.Private(), name)
	}
}

func TestStrangersHaveFewBytes(t *testing.T) {
	connect := newGate(t, Options{})
	for trusted, want := range map[bool]int64{false: MaxStrangerBytes, true: 2 * MaxStrangerBytes} {
		client, server := connect(home)
		if trusted {
			server.Trust()
		}
		go func() {
			_, _ = client.Write(make([]byte, 2*MaxStrangerBytes))
			_ = client.Close()
		}()
		n, _ := io.Copy(io.Discard, server)
		assert.Equal(t, want, n)
	}
}

func TestStrangersHaveLittleTime(t *testing.T) {
	connect := newGate(t, Options{strangerTime: time.Second})
	friend, trusted := connect(home)
	trusted.Trust()
	silent, _ := connect(home)
	_, err := silent.Read(make([]byte, 1))
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	assert.True(t, passes(friend, trusted))
}

func TestACrowdPutsOutOnlyItsOwn(t *testing.T) {
	connect := newGate(t, Options{AllowPlaintext: true})
	slow, slowEnd := connect(home)
	friend, friendEnd := connect(away)
	friendEnd.Trust()
	var crowd []*Conn
	for range MaxStrangers + 10 {
		_, server := connect(away)
		crowd = append(crowd, server)
	}
	for i, c := range crowd {
		assert.Equal(t, i < 11, c.SetDeadline(time.Time{}) != nil, "whether %d is closed", i)
	}
	assert.GreaterOrEqual(t, time.Since(crowd[0].arrived), grace)
	assert.True(t, passes(slow, slowEnd))
	assert.True(t, passes(friend, friendEnd))
	assert.True(t, passes(connect(away)), "a newcomer gets in, even from the crowd's address")
}
