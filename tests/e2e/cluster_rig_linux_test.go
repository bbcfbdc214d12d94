package e2e

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
	"github.com/busd/busd/internal/race"
)

// A cluster is busd processes whose traffic with each other passes through proxies that can be cut.
type cluster struct {
	t *testing.T
	// subnet is a part of loopback of its own, so that a node's ports are still free when it restarts.
	subnet string
	flags  []string

	mu      sync.Mutex
	members []*member
	// cuts has the pairs of which the first cannot call the second.
	cuts    map[[2]*member]bool
	mending *sync.Cond
}

type member struct {
	*node
	name, peer, proxy string
	pid               atomic.Int64
}

var subnets atomic.Int32

func newCluster(t *testing.T, flags ...string) *cluster {
	t.Parallel()
	c := &cluster{t: t, subnet: fmt.Sprintf("127.%d.%d", 1+os.Getpid()%250, subnets.Add(1)), cuts: map[[2]*member]bool{}, flags: flags}
	c.mending = sync.NewCond(&c.mu)
	if race.Enabled() { // its nodes are many times slower
		c.flags = append(c.flags, "--election-timeout", "1500ms")
	}
	t.Cleanup(c.mend)
	return c
}

// patient is for a test that no unplanned election may disturb.
func (c *cluster) patient() *cluster {
	c.flags = append(c.flags, "--election-timeout", "3s")
	return c
}

// add gives the cluster a node that is not yet started.
func (c *cluster) add(flags ...string) *member {
	c.mu.Lock()
	defer c.mu.Unlock()
	number := len(c.members) + 1
	host := fmt.Sprintf("%s.%d", c.subnet, number)
	m := &member{name: fmt.Sprint("n", number), peer: host + ":17422", proxy: host + ":17423"}
	m.node = &node{t: c.t, data: c.t.TempDir(), grpc: host + ":17420", http: host + ":17421"}
	m.flags = slices.Concat(c.flags, flags, []string{"--node", m.name})
	c.members = append(c.members, m)

	listener, err := net.Listen("tcp", m.proxy)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = listener.Close() })
	go c.forward(listener, m)
	return m
}

func (m *member) peered(flags ...string) *member {
	m.flags = slices.Concat(m.flags, []string{"--peer", m.peer, "--peer-advertise", m.proxy, "--cluster-secret", "secret"}, flags)
	return m
}

// found starts nodes with --cluster.
func (c *cluster) found(count int) *cluster {
	var founders []string
	for range count {
		m := c.add()
		founders = append(founders, m.name+"="+m.proxy)
	}
	for _, m := range c.members {
		m.peered("--cluster", strings.Join(founders, ","))
	}
	c.start(c.members...)
	c.rest()
	return c
}

// start returns once the nodes are ready.
func (c *cluster) start(members ...*member) {
	c.t.Helper()
	for _, m := range members {
		m.launch()
		m.pid.Store(int64(m.cmd.Process.Pid))
		process := m.process
		c.t.Cleanup(func() {
			if c.t.Failed() {
				c.t.Logf("%s's log:\n%s", m.name, &process.stderr)
			}
		})
	}
	for _, m := range members {
		m.awaitReady()
	}
}

func (m *member) ready() bool {
	status, _ := m.get("/readyz")
	return status == http.StatusOK
}

func (m *member) wipe(parts ...string) {
	require.NoError(m.t, os.RemoveAll(filepath.Join(m.data, filepath.Join(parts...))))
}

// client is given one address, and must learn the others.
func (c *cluster) client(through *member, options ...client.Option) *client.Client {
	sdk, err := client.New(through.grpc, append(options, client.Logger(slog.New(slog.DiscardHandler)))...)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = sdk.Close() }) // its nodes have been killed by then
	return sdk
}

// up is a node that is ready.
func (c *cluster) up() (m *member) {
	c.t.Helper()
	require.Eventually(c.t, func() bool {
		return slices.ContainsFunc(c.members, func(other *member) bool { m = other; return m.process != nil && m.running() && m.ready() })
	}, patience, poll)
	return m
}

func (m *member) running() bool {
	select {
	case <-m.exited:
		return false
	default:
		return true
	}
}

func (c *cluster) status() *api.Cluster {
	c.t.Helper()
	sdk := c.client(c.up(), client.GivenAddressesOnly())
	defer sdk.Close()
	status, err := sdk.Cluster().Status(c.t.Context())
	require.NoError(c.t, err)
	return status
}

// rest waits until every node is in reach, and has all that it should.
func (c *cluster) rest() (status *api.Cluster) {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		status = c.status()
		assert.Empty(t, status.Pending)
		assert.False(t, slices.ContainsFunc(status.Nodes, func(n *api.Node) bool { return !n.Reachable }))
	}, patience, 10*poll)
	return status
}

func (c *cluster) named(name string) *member {
	return c.members[slices.IndexFunc(c.members, func(m *member) bool { return m.name == name })]
}

// busiest is the node that leads the most stores.
func (c *cluster) busiest() *member {
	return c.named(slices.MaxFunc(c.rest().Nodes, func(a, b *api.Node) int { return int(a.Leaders) - int(b.Leaders) }).Name)
}

// cut keeps a node from calling the others, or them from calling it. What is sent is held up, as on a dead link.
func (c *cluster) cut(m *member, outward, inward bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.members {
		c.cuts[[2]*member{m, other}], c.cuts[[2]*member{other, m}] = outward, inward
	}
}

func (c *cluster) mend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.cuts)
	c.mending.Broadcast()
}

func (c *cluster) forward(listener net.Listener, to *member) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			far, err := net.Dial("tcp", to.peer)
			if err != nil {
				return
			}
			defer far.Close()
			pair := sync.OnceValue(func() [2]*member { return [2]*member{c.caller(near), to} })
			go func() {
				defer near.Close()
				_, _ = io.Copy(cuttable{near, c, pair}, far) // either end's closing ends both
			}()
			_, _ = io.Copy(cuttable{far, c, pair}, near)
		}()
	}
}

type cuttable struct {
	io.Writer
	cluster *cluster
	// pair is costly to find, and is needed only once something is cut.
	pair func() [2]*member
}

func (w cuttable) Write(p []byte) (int, error) {
	if w.cluster.hasCuts() {
		w.cluster.awaitMending(w.pair())
	}
	return w.Writer.Write(p)
}

func (c *cluster) hasCuts() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.cuts) > 0
}

func (c *cluster) awaitMending(pair [2]*member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.cuts[pair] {
		c.mending.Wait()
	}
}

// caller finds the process that has the other end of a connection.
func (c *cluster) caller(conn net.Conn) *member {
	hex := func(address net.Addr) string {
		a := address.(*net.TCPAddr)
		ip := a.IP.To4()
		return fmt.Sprintf("%02X%02X%02X%02X:%04X", ip[3], ip[2], ip[1], ip[0], a.Port)
	}
	table, _ := os.ReadFile("/proc/net/tcp") // a socket that is not found has closed
	_, row, _ := strings.Cut(string(table), hex(conn.RemoteAddr())+" "+hex(conn.LocalAddr()))
	const inodeColumn = 6
	fields := strings.Fields(row[:min(len(row), 150)])
	c.mu.Lock()
	members := slices.Clone(c.members)
	c.mu.Unlock()
	for _, m := range members {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", m.pid.Load()))
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); len(fields) > inodeColumn && target == "socket:["+fields[inodeColumn]+"]" {
				return m
			}
		}
	}
	return nil
}
