package fragment

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

// Receivers race with each other, and with the expiry of locks, delays and messages.
func TestContendedMessagesAreCompletedOnceOrDeadLettered(t *testing.T) {
	const batches, batchSize, receivers = 40, 50, 4
	for _, sessions := range []bool{false, true} {
		t.Run(fmt.Sprint("sessions=", sessions), func(t *testing.T) {
			r := newRig(t)
			c := &contest{rig: r, completed: map[string][]uint64{}, q: r.createQueue(&api.Settings{
				Sessions: &sessions, LockDuration: seconds(1), MaxDeliveries: new(uint32(3)), DeadLetterOnExpiry: new(true),
			})}
			done := make(chan struct{})
			var running sync.WaitGroup
			for seed := range uint64(receivers) {
				running.Go(func() { c.receive(rand.New(rand.NewPCG(seed, 0)), done) })
			}
			stop := sync.OnceFunc(func() {
				close(done)
				running.Wait()
			})
			defer stop()
			for range batches {
				b := &Batch{Fragment: c.q.id}
				for i := range batchSize {
					r.add(b, &api.Message{Id: "m", SessionId: new(fmt.Sprint(i % 7)), TimeToLive: seconds(1 + i%20)}, 0)
				}
				_, err := r.append(b)
				require.Nil(t, err)
				c.pass(300 * time.Millisecond)
			}
			require.Eventually(t, func() bool {
				c.pass(300 * time.Millisecond)
				counts := r.Counts(c.q.id, 0)
				return counts.Active+counts.Locked+counts.Retrying == 0
			}, 20*time.Second, time.Millisecond)
			stop()

			var all []uint64
			for _, d := range r.peek(c.q.id, c.q.list(DeadLetters), 0, batches*batchSize) {
				all = append(all, d.Sequence)
			}
			require.NotEmpty(t, c.completed)
			for _, completed := range c.completed {
				require.True(t, !sessions || slices.IsSorted(completed), "a session is out of order: %v", completed)
				all = append(all, completed...)
			}
			require.Len(t, all, batches*batchSize)
			require.Len(t, slices.Compact(slices.Sorted(slices.Values(all))), len(all))
			r.advance(time.Second)
			r.checkInvariants()
		})
	}
}

type contest struct {
	*rig
	q  site
	mu sync.Mutex
	// completed has each session's sequence numbers, in the order of their deliveries.
	completed map[string][]uint64
}

// pass moves the clock, and leaves what comes due to the leader's own tick.
func (c *contest) pass(d time.Duration) {
	c.clock.Advance(d)
	c.ticks.Advance(tickEvery)
}

func (c *contest) receive(random *rand.Rand, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		default:
		}
		if !c.q.Settings.GetSessions() {
			haul := newHaul()
			c.Take(c.q.id, List{}, 5, haul)
			c.work(random, haul.Found)
		} else if granted := c.AcceptNextSession(c.q.id, 0, ""); granted != nil {
			// The session may be lost at any point, and then it is another's.
			haul := newHaul()
			_ = c.TakeFromSession(c.q.Id, 0, Token(granted.Token), 5, true, haul)
			c.work(random, haul.Found)
			_ = c.CloseSession(c.q.Id, 0, Token(granted.Token))
		}
		c.commit(&request{cmd: command(ID{})}) // paces an idle receiver
	}
}

// work completes messages in order, until one fails.
func (c *contest) work(random *rand.Rand, found []Found) {
	deliveries, whole := Load(found)
	assert.True(c.t, whole, c.store.Err())
	for _, d := range deliveries {
		if random.IntN(8) == 0 {
			c.settle(c.q, &api.Settlement{Action: api.Action_ACTION_ABANDON, Delay: seconds(random.IntN(2))}, false, Token(d.LockToken))
			return
		}
		// The session's next holder must not record its work before this is recorded.
		c.mu.Lock()
		err := c.settle(c.q, complete, false, Token(d.LockToken))[0].Err
		if id := c.messageOf(d).GetSessionId(); err == nil {
			c.completed[id] = append(c.completed[id], d.Sequence)
		}
		c.mu.Unlock()
		if err != nil {
			return
		}
	}
}
