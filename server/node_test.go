package server

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/busd/busd/api"
)

func localConfig(t *testing.T) Config {
	return Config{DataDir: t.TempDir(), Stores: 1, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0"}
}

func startLocal(t *testing.T, c Config) (*Node, *grpc.ClientConn) {
	t.Helper()
	n, err := Start(t.Context(), c)
	require.NoError(t, err)
	conn, err := grpc.NewClient(n.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = conn.Close()
		require.NoError(t, n.Close())
	})
	return n, conn
}

func httpGet(t *testing.T, n *Node, path string, edits ...func(*http.Request)) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+n.HTTPAddr()+path, nil)
	require.NoError(t, err)
	for _, edit := range edits {
		edit(request)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func TestHealthFollowsTheStores(t *testing.T) {
	n, conn := startLocal(t, localConfig(t))
	for _, c := range []struct {
		enabled bool
		ready   int
		health  grpc_health_v1.HealthCheckResponse_ServingStatus
		metric  string
	}{
		{true, http.StatusOK, grpc_health_v1.HealthCheckResponse_SERVING, `busd_store_up{store="0"} 1`},
		{false, http.StatusServiceUnavailable, grpc_health_v1.HealthCheckResponse_NOT_SERVING, `busd_store_up{store="0"} 0`},
		{true, http.StatusOK, grpc_health_v1.HealthCheckResponse_SERVING, `busd_store_up{store="0"} 1`},
	} {
		_, err := api.NewAdminClient(conn).SetStoreEnabled(t.Context(), &api.SetStoreEnabledRequest{Enabled: c.enabled})
		require.NoError(t, err)

		status, _ := httpGet(t, n, "/healthz")
		assert.Equal(t, http.StatusOK, status)
		status, _ = httpGet(t, n, "/readyz")
		assert.Equal(t, c.ready, status)
		_, metrics := httpGet(t, n, "/metrics")
		assert.Contains(t, metrics, c.metric)
		assert.Contains(t, metrics, "go_goroutines")
		for _, service := range []string{"", "busd.v1.Messaging", "busd.v1.Admin"} {
			assert.Eventually(t, func() bool {
				health, _ := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})
				return health.GetStatus() == c.health
			}, 10*time.Second, time.Millisecond, service)
		}
	}
}

func TestHTTPKeepsWebPagesOut(t *testing.T) {
	n, _ := startLocal(t, localConfig(t))
	for _, c := range []struct{ host, origin, says string }{
		{"localhost:1", "", "ok"},
		{"LOCALHOST", "", "ok"},
		{"[::1]:1", "", "ok"},
		{"127.0.0.1:1", "http://127.0.0.1:1", "ok"},
		{"example.test", "", "Host header"},
		{"localhost.example.test:1", "", "Host header"},
		{"127.0.0.1:1", "http://127.0.0.1:2", "another origin"},
		{"127.0.0.1:1", "null", "another origin"},
	} {
		status, body := httpGet(t, n, "/healthz", func(r *http.Request) {
			r.Host = c.host
			r.Header.Set("Origin", c.origin)
		})
		assert.Contains(t, body, c.says, c)
		assert.Equal(t, c.says != "ok", status == http.StatusForbidden, c)
	}
}

func TestStartRefusesABadConfigAndFreesItsDirectory(t *testing.T) {
	other, _ := startLocal(t, localConfig(t))
	good := localConfig(t)
	for says, edit := range map[string]func(*Config){
		"no data directory":      func(c *Config) { c.DataDir = "" },
		"from 1 to 256":          func(c *Config) { c.Stores = MaxStores + 1 },
		"stall timeout":          func(c *Config) { c.StallTimeout = -1 },
		"bad address":            func(c *Config) { c.Listen = "127.0.0.1" },
		"address already in use": func(c *Config) { c.HTTP = other.Addr() },
	} {
		c := good
		edit(&c)
		_, err := Start(t.Context(), c)
		assert.ErrorContains(t, err, says)
	}
	startLocal(t, good)
}

func TestDirectoryServesOneNodeAtATime(t *testing.T) {
	c := localConfig(t)
	first, conn := startLocal(t, c)
	_, err := Start(t.Context(), c)
	require.ErrorContains(t, err, "in use by another busd")
	_, err = api.NewAdminClient(conn).CreateEntity(t.Context(), &api.CreateEntityRequest{Name: "q"})
	require.NoError(t, err)
	require.NoError(t, first.Close())

	c.Stores = 3 // too late to change
	_, conn = startLocal(t, c)
	stores, err := api.NewAdminClient(conn).ListStores(t.Context(), &api.ListStoresRequest{})
	require.NoError(t, err)
	require.Len(t, stores.Stores, 1)
	assert.EqualValues(t, 1, stores.Stores[0].Fragments)
}

func TestBadManifestStopsTheStartAndHarmsNothing(t *testing.T) {
	c := localConfig(t)
	n, conn := startLocal(t, c)
	_, err := api.NewAdminClient(conn).CreateEntity(t.Context(), &api.CreateEntityRequest{Name: "q"})
	require.NoError(t, err)
	require.NoError(t, n.Close())
	path := filepath.Join(c.DataDir, manifestName)
	whole, err := os.ReadFile(path)
	require.NoError(t, err)

	for text, says := range map[string]string{
		"":                           "is damaged",
		"{}":                         "is damaged",
		string(whole[:len(whole)/2]): "is damaged",
		`{"format": 1, "stores": 4}`: "is damaged",
		`{"format": 2}`:              "run a newer one",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := Start(t.Context(), c)
		assert.ErrorContains(t, err, says, text)
	}
	require.NoError(t, os.Remove(path))
	_, err = Start(t.Context(), c)
	require.ErrorContains(t, err, "has no node.json")

	require.NoError(t, os.WriteFile(path, whole, 0o600))
	_, conn = startLocal(t, c)
	_, err = api.NewAdminClient(conn).GetEntity(t.Context(), &api.GetEntityRequest{Name: "q"})
	require.NoError(t, err)
}

func TestInterruptedFoundingStartsOver(t *testing.T) {
	c := localConfig(t)
	founding := `{"format": 1, "node": "n", "stores": 1, "founding": true}`
	require.NoError(t, os.WriteFile(filepath.Join(c.DataDir, manifestName), []byte(founding), 0o600))
	n, _ := startLocal(t, c)
	assert.True(t, n.ready())
}

func TestNodeLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	c := localConfig(t)
	n, err := Start(t.Context(), c)
	require.NoError(t, err)
	httpGet(t, n, "/readyz")
	require.NoError(t, n.Close())

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Start(ctx, c)
	require.ErrorIs(t, err, context.Canceled)
}
