package client_test

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
	"github.com/busd/busd/pki"
	"github.com/busd/busd/server"
)

func TestAGivenTLSConfigDecidesWhomToTrustEvenOnLoopback(t *testing.T) {
	node, err := server.Start(t.Context(), server.Config{DataDir: t.TempDir(), Stores: 1, Listen: "127.0.0.1:0", TLS: true})
	require.NoError(t, err)
	defer node.Close()
	roots, err := pki.ReadRoots(node.AuthorityFile())
	require.NoError(t, err)
	call := func(config *tls.Config) error {
		c, err := client.New(node.Addr(), client.TLS(config), client.RetryFor(0))
		require.NoError(t, err)
		defer c.Close()
		_, err = c.Stores(t.Context())
		return err
	}

	require.NoError(t, call(&tls.Config{RootCAs: roots}))
	require.ErrorContains(t, call(&tls.Config{}), "unknown authority")
	require.ErrorContains(t, call(&tls.Config{RootCAs: roots, ServerName: "other.example"}), "not other.example")
}
