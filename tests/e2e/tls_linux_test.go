package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/pki"
)

// elsewhere is an address that is not loopback, and exists only in a test's own network.
const elsewhere = "192.0.2.1"

// inOwnNetwork runs the test again in a network namespace that leads nowhere, and reports whether this is that run.
func inOwnNetwork(t *testing.T) bool {
	if os.Getenv(binariesVariable) != "" {
		for _, words := range []string{"link set lo up", "address add " + elsewhere + "/32 dev lo"} {
			start(t, exec.CommandContext(t.Context(), "ip", strings.Fields(words)...)).exits(0)
		}
		return true
	}
	if _, err := exec.LookPath("ip"); err != nil && os.Getenv("CI") == "" {
		t.Skip("this test needs ip, from iproute2")
	}
	t.Parallel()
	require.NoError(t, watchSources())
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=3m", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), binariesVariable+"="+binaries)
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := again.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// firstCall is in the HTTP/2 frame of a connection's first headers, and so of its token.
const firstCall = "\x01\x04\x00\x00\x00\x01"

func TestANodeBeyondLoopback(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	for _, flags := range [][]string{{"--listen", "0.0.0.0:0"}, {"--listen", ":0"}, {"--http", elsewhere + ":0"}} {
		keyless := start(t, command(t, "busd", append(flags, "--data", t.TempDir())...)).exits(1)
		assert.Contains(t, keyless.stderr.String(), "set --root-key")
	}

	const grpc, web = elsewhere + ":7420", elsewhere + ":7421"
	open := []string{"--listen", "0.0.0.0:7420", "--http", "0.0.0.0:7421", "--tls-name", "bus.test"}
	n := newSecureNode(t, open...)
	ca := filepath.Join(n.data, "tls", "ca.pem")
	roots, err := pki.ReadRoots(ca)
	require.NoError(t, err)

	published, sent := relay(t, anyPort, grpc)
	n.run("queue create q --server", published)
	assert.Contains(t, n.with("").fail(1, "queue list --server", published), "needs an access key")
	n.fail(1, "queue list --retry-for 0s --plaintext --server", published)
	n.stderr.await(t, "does not use TLS")
	assert.Contains(t, sent.String(), "PRI * HTTP/2.0")
	assert.NotContains(t, sent.String(), firstCall)

	n.run("send q hello --server", grpc, "--ca-file", ca)
	assert.Contains(t, n.fail(1, "queue list --retry-for 0s --server", grpc), "--ca-file")

	for _, c := range []struct {
		url, authorization string
		status             int
	}{
		{"http://" + web + "/readyz", "", http.StatusOK},
		{"https://" + web + "/healthz", "", http.StatusOK},
		{"http://" + web + "/metrics", basic(api.RootKey, rootKey), http.StatusForbidden},
		{"https://" + web + "/metrics", "", http.StatusUnauthorized},
		{"https://" + web + "/metrics", basic(api.RootKey, rootKey), http.StatusOK},
	} {
		status, _ := fetch(t, &tls.Config{RootCAs: roots, ServerName: "bus.test"}, c.url, c.authorization)
		assert.Equal(t, c.status, status, c.url)
	}

	// The key and the authority are the catalog's, and outlast the flag and the file.
	kept := saveFile(t, string(readFile(t, ca)))
	n.kill()
	require.NoError(t, os.RemoveAll(filepath.Dir(ca)))
	require.NoError(t, os.Remove(filepath.Join(n.data, "SECURED")))
	n.flags = append(open, "--allow-plaintext")
	n.start()
	assert.Equal(t, readFile(t, kept), readFile(t, ca))
	n.run("queue show q --server", grpc, "--ca-file", kept)
	n.run("queue show q --plaintext --server", published)
	assert.Contains(t, sent.String(), firstCall)
}

func TestTheSDKNeverFallsBackToClearTextForAnotherMachine(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	n := newSecureNode(t)
	remote, sent := relay(t, elsewhere+":0", n.grpc)
	assert.Contains(t, n.fail(1, "queue list --retry-for 100ms --server", remote), "TLS handshake failed")
	assert.NotContains(t, sent.String(), "PRI * HTTP/2.0")
}

func readFile(t *testing.T, path string) []byte {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return text
}

func TestOwnCertificateIsReloaded(t *testing.T) {
	pair := filepath.Join(t.TempDir(), "pair.pem")
	renew := func() (ca string) {
		authority, err := pki.NewAuthority(time.Now())
		require.NoError(t, err)
		issuer := pki.Issuer{Names: []string{"127.0.0.1"}, Clock: clockwork.NewRealClock(), Authority: func() (pki.Authority, error) { return authority, nil }}
		issued, err := issuer.GetCertificate(nil)
		require.NoError(t, err)
		key, err := x509.MarshalPKCS8PrivateKey(issued.PrivateKey)
		require.NoError(t, err)
		text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Leaf.Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
		require.NoError(t, os.WriteFile(pair, text, 0o600))
		return saveFile(t, string(authority.PEM()))
	}
	first := renew()
	n := newNode(t, "--tls-cert", pair, "--tls-key", pair)
	n.run("queue create q --ca-file", first)
	n.run("queue show q --ca-file", renew())
	assert.Contains(t, n.fail(1, "queue list --retry-for 0s --ca-file", first), "unknown authority")
	assert.NoDirExists(t, filepath.Join(n.data, "tls"))
}
