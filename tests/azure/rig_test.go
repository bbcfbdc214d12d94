package azure

import (
	"cmp"
	"context"
	"net"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
	"github.com/busd/busd/server"
)

// A rig is a real node, with a clock that the test moves.
type rig struct {
	*testing.T
	ctx    context.Context
	config server.Config
	node   *server.Node
	clock  *clockwork.FakeClock
	// address is that of the Azure port, and own a client of the gRPC one.
	address string
	own     *client.Client
	// fragments is how many the rig's entities get.
	fragments int
}

func newRig(t *testing.T, adjust ...func(*server.Config)) *rig {
	t.Parallel()
	return newSerialRig(t, adjust...)
}

// newSerialRig runs beside no other, which might take its ports while it restarts.
func newSerialRig(t *testing.T, adjust ...func(*server.Config)) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), 90*time.Second)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, clock: clockwork.NewFakeClockAt(time.Now()), fragments: 1}
	r.config = server.Config{DataDir: t.TempDir(), Stores: 2, Listen: "127.0.0.1:0", Azure: []string{"127.0.0.1:0"}, Clock: r.clock}
	for _, change := range adjust {
		change(&r.config)
	}
	r.start()
	t.Cleanup(func() { require.NoError(t, r.node.Close()) })
	var err error
	var options []client.Option
	if r.config.RootKey != "" {
		options = append(options, client.AccessKey(r.config.RootKey))
	}
	r.own, err = client.New(r.node.Addr(), options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.own.Close() })
	return r
}

// start starts the node, on the same ports as last time if there was one.
func (r *rig) start() {
	var err error
	r.node, err = server.Start(r.ctx, r.config)
	require.NoError(r, err)
	r.address = r.node.AzureAddrs()[0]
	r.config.Listen, r.config.Azure = r.node.Addr(), []string{r.address}
}

// onBothKinds runs a test on plain entities and on partitioned ones.
func onBothKinds(t *testing.T, test func(*rig), adjust ...func(*server.Config)) {
	t.Parallel()
	for name, fragments := range map[string]int{"plain": 1, "partitioned": 16} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, adjust...)
			r.fragments = fragments
			test(r)
		})
	}
}

// connectionString names a loopback address and a port, or an SDK would dial its default.
func connectionString(t testing.TB, address, keyName, key string) string {
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	require.True(t, net.ParseIP(host).IsLoopback() && port != "0", address)
	return "Endpoint=sb://" + address + ";SharedAccessKeyName=" + keyName + ";SharedAccessKey=" + key + ";UseDevelopmentEmulator=true"
}

func (r *rig) connectionString() string {
	return connectionString(r, r.address, "RootManageSharedAccessKey", cmp.Or(r.config.RootKey, "SAS_KEY_VALUE"))
}

// sdk returns a client whose first retry would outlast the test, so that none can hide a failure.
func (r *rig) sdk() *sb.Client {
	return r.connect(r.connectionString(), sb.RetryOptions{RetryDelay: time.Hour, MaxRetryDelay: time.Hour})
}

var quickRetries = sb.RetryOptions{MaxRetries: 100, RetryDelay: 20 * time.Millisecond, MaxRetryDelay: 200 * time.Millisecond}

func (r *rig) connect(connection string, retries sb.RetryOptions) *sb.Client {
	c, err := sb.NewClientFromConnectionString(connection, &sb.ClientOptions{RetryOptions: retries})
	require.NoError(r, err)
	r.Cleanup(func() { _ = c.Close(r.ctx) })
	return c
}

func (r *rig) queue(name string, settings ...client.Setting) {
	_, err := r.own.Queues().Create(r.ctx, name, append(settings, client.Fragments(r.fragments))...)
	require.NoError(r, err)
}

func (r *rig) topic(name string) {
	_, err := r.own.Topics().Create(r.ctx, name, client.Fragments(r.fragments))
	require.NoError(r, err)
}

func (r *rig) subscription(topic, name string, settings ...client.Setting) {
	_, err := r.own.Subscriptions(topic).Create(r.ctx, name, settings...)
	require.NoError(r, err)
}

func (r *rig) counts(entity string) *api.Counts {
	e, err := r.own.Entities().Get(r.ctx, entity)
	require.NoError(r, err)
	return e.Counts
}

func (r *rig) eventually(condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, 30*time.Second, 2*time.Millisecond)
}

func (r *rig) ok(err error) {
	r.Helper()
	require.NoError(r, err)
}

// must(f())(r) is f's result, if it has no error.
func must[T any](value T, err error) func(*rig) T {
	return func(r *rig) T {
		r.Helper()
		require.NoError(r, err)
		return value
	}
}
