package pki

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestIssuedCertificateIsAlwaysGood(t *testing.T) {
	clock := clockwork.NewFakeClock()
	authority := must(NewAuthority(clock.Now()))
	issuer := &Issuer{Names: []string{"bus.test", "::1"}, Clock: clock, Authority: func() (Authority, error) { return authority, nil }}
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(authority.PEM()))
	verify := func(name string) error {
		client := &tls.Config{RootCAs: roots, ServerName: name, Time: func() time.Time { return clock.Now().Add(7 * day) }}
		err, _ := shake(t, client, &tls.Config{GetCertificate: issuer.GetCertificate})
		return err
	}
	assert.ErrorContains(t, verify("other.test"), "not other.test")
	assert.NoError(t, verify("::1"))
	first := must(issuer.GetCertificate(nil))
	assert.Same(t, first, must(issuer.GetCertificate(nil)))
	for range 50 {
		require.NoError(t, verify("bus.test"), "with a week to spare")
		clock.Advance(5 * day)
	}
}

func TestFilesAreReadAgainAndTheLastGoodPairStays(t *testing.T) {
	clock, dir := clockwork.NewFakeClock(), t.TempDir()
	save := func(name, kind string, der []byte) string {
		text := "\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n")
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		clock.Advance(rereadAfter)
		return filepath.Join(dir, name)
	}
	first, second := must(NewAuthority(clock.Now())), must(NewAuthority(clock.Now()))
	var log strings.Builder
	files := must(LoadFiles(save("cert", "CERTIFICATE", first.Certificate), save("key", "PRIVATE KEY", first.PrivateKey),
		clock, slog.New(slog.NewTextHandler(&log, nil))))

	save("cert", "CERTIFICATE", second.Certificate)
	assert.Equal(t, first.Certificate, must(files.GetCertificate(nil)).Leaf.Raw)
	assert.Contains(t, log.String(), "does not match")
	save("key", "PRIVATE KEY", second.PrivateKey)
	assert.Equal(t, second.Certificate, must(files.GetCertificate(nil)).Leaf.Raw)

	must(ReadRoots(filepath.Join(dir, "cert")))
	_, err := ReadRoots(filepath.Join(dir, "key"))
	assert.ErrorContains(t, err, "no certificate")
}
