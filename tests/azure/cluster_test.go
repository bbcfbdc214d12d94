package azure

import (
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

// A member is a busd process in a cluster.
type member struct {
	grpc, http, azure, peer string
	process                 *exec.Cmd
}

func (r *rig) listen() net.Listener {
	l := must(net.Listen("tcp", "127.0.0.1:0"))(r)
	r.Cleanup(func() { l.Close() })
	return l
}

// startCluster chooses every port first, or one member might be given another's.
func (r *rig) startCluster(busd string) (members [3]member) {
	dir := r.TempDir()

	var reserved []net.Listener
	reserve := func() string {
		reserved = append(reserved, r.listen())
		return reserved[len(reserved)-1].Addr().String()
	}
	var founders []string
	for i := range members {
		members[i] = member{grpc: reserve(), http: reserve(), azure: reserve(), peer: reserve()}
		founders = append(founders, fmt.Sprintf("n%d=%s", i, members[i].peer))
	}
	for _, l := range reserved {
		l.Close()
	}
	for i := range members {
		m, name := &members[i], fmt.Sprint("n", i)
		m.process = exec.CommandContext(r.Context(), busd, "--data", filepath.Join(dir, name), "--node", name, "--stores", "3",
			"--listen", m.grpc, "--http", m.http, "--azure", m.azure, "--peer", m.peer,
			"--cluster", strings.Join(founders, ","), "--cluster-secret", "the-secret-of-this-test-0123456789")
		m.process.Env, m.process.Stderr = []string{}, r.Output()
		r.ok(m.process.Start())
		r.Cleanup(func() { _ = m.process.Wait() })
	}
	return members
}

// balance is a TCP load balancer that prefers the members in order.
func balance(l net.Listener, members []member) {
	for {
		near, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			for _, m := range members {
				if far, err := net.Dial("tcp", m.azure); err == nil {
					go func() {
						_, _ = io.Copy(far, near)
						far.Close()
					}()
					_, _ = io.Copy(near, far)
					return
				}
			}
		}()
	}
}

// The node that is killed may be the client's own, or only lead some of its messages.
func TestAReceiverRidesOutTheLossOfANode(t *testing.T) {
	busd := filepath.Join(t.TempDir(), "busd")
	output, err := exec.Command("go", "build", "-C", "../..", "-ldflags=-w", "-o", busd, "./cmd/busd").CombinedOutput()
	require.NoError(t, err, "%s", output)

	for name, victim := range map[string]int{"its own": 0, "another": 1} {
		t.Run(name, func(t *testing.T) {
			r := &rig{T: t, fragments: 16}
			members := r.startCluster(busd)
			var cancel context.CancelFunc
			r.ctx, cancel = context.WithTimeout(context.Background(), 90*time.Second)
			t.Cleanup(cancel)
			r.own = must(client.New(members[2].grpc))(r)
			defer r.own.Close()
			r.queue("q", client.LockDuration(2*time.Second), client.MaxDeliveries(100))
			front := r.listen()
			go balance(front, members[:])
			r.address = front.Addr().String()
			r.eventually(func() bool {
				conn, err := net.Dial("tcp", members[0].azure)
				return err == nil && conn.Close() == nil
			})
			r.rideOut(func() { assert.NoError(t, members[victim].process.Process.Kill()) })
		})
	}
}

// rideOut sends and receives, with a fault in the middle that no call may notice but a settlement.
func (r *rig) rideOut(fault func()) {
	const senders, each = 4, 100
	c := r.connect(r.connectionString(), quickRetries)
	sender, receiver := r.sender(c, "q"), r.receiver(c, "q")
	var working sync.WaitGroup
	defer working.Wait()
	var sent atomic.Int32
	for s := range senders {
		working.Go(func() {
			for i := range each {
				key, id := strconv.Itoa(i), fmt.Sprint(s, "-", i)
				if assert.NoError(r, sender.SendMessage(r.ctx, &sb.Message{MessageID: &id, PartitionKey: &key}, nil)); sent.Add(1) == senders*each/2 {
					fault()
				}
			}
		})
	}

	seen := map[string]bool{}
	for len(seen) < senders*each || r.counts("q").Bytes > 0 {
		patience, stop := context.WithTimeout(r.ctx, time.Second)
		messages, err := receiver.ReceiveMessages(patience, 20, nil)
		require.True(r, err == nil || patience.Err() != nil && r.ctx.Err() == nil, "%v, with %d messages seen", err, len(seen))
		for _, m := range messages {
			seen[m.MessageID] = true
			_ = receiver.CompleteMessage(patience, m, nil) // if it fails, the message comes again
		}
		stop()
	}
}
