package pki

import (
	"crypto/tls"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shake runs a handshake over loopback, and returns how it ended on each side.
func shake(t *testing.T, client, server *tls.Config) (clientErr, serverErr error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	dialled, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	defer dialled.Close()
	accepted, err := l.Accept()
	require.NoError(t, err)
	defer accepted.Close()
	served := make(chan error)
	go func() { served <- tls.Server(accepted, server).Handshake() }()
	return tls.Client(dialled, client).Handshake(), <-served
}

func TestPeersNeedTheSameSecret(t *testing.T) {
	config := func(secret string) *tls.Config {
		c, err := PeerConfig(secret)
		require.NoError(t, err)
		return c
	}
	ours, theirs := config("ours"), config("theirs")

	clientErr, serverErr := shake(t, config("ours"), ours)
	assert.NoError(t, clientErr)
	assert.NoError(t, serverErr)

	clientErr, serverErr = shake(t, theirs, ours)
	assert.ErrorIs(t, clientErr, ErrOtherSecret)
	assert.Error(t, serverErr)

	theirs.VerifyConnection = nil
	_, serverErr = shake(t, theirs, ours)
	assert.ErrorIs(t, serverErr, ErrOtherSecret, "the server checks too")

	theirs.Certificates[0].Certificate = ours.Certificates[0].Certificate
	_, serverErr = shake(t, theirs, ours)
	assert.ErrorContains(t, serverErr, "signature", "the certificate is no use without its key")

	_, serverErr = shake(t, &tls.Config{InsecureSkipVerify: true}, ours)
	assert.Error(t, serverErr, "no certificate")
}
