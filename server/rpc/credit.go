package rpc

import (
	"cmp"
	"context"
	"math"
	"strings"
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/internal/bell"
)

// credit is what a receiver has allowed and not yet been sent.
type credit struct {
	mu              sync.Mutex
	messages, bytes int64
	granted         chan struct{}
}

// maxCredit keeps the sums from overflowing, and stands for no limit on bytes.
const maxCredit = math.MaxInt64 / 4

func (c *credit) add(messages, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.messages, c.bytes = min(c.messages+messages, maxCredit), min(c.bytes+bytes, maxCredit)
}

func (c *credit) grant(g *api.Credit) {
	c.add(int64(g.Messages), int64(min(g.Bytes, maxCredit)))
	bell.Ring(c.granted)
}

// await returns the credit once there is some, or none when ctx ends.
func (c *credit) await(ctx context.Context) (messages, bytes int) {
	for ctx.Err() == nil {
		c.mu.Lock()
		messages, bytes := min(c.messages, api.MaxBatchMessages), min(c.bytes, math.MaxInt32)
		c.mu.Unlock()
		if messages > 0 && bytes > 0 {
			return int(messages), int(bytes)
		}
		select {
		case <-c.granted:
		case <-ctx.Done():
		}
	}
	return 0, 0
}

var errNoCredit = api.ErrInvalidArgument.Withf("the stream ended before its first credit, which names the entity")

// readCredits adds up a stream's grants until it ends. It returns after the first, which names the entity.
func (m *messaging) readCredits(ctx context.Context, stream api.Messaging_ReceiveStreamServer, end context.CancelCauseFunc) (*credit, *api.Credit, error) {
	c, opening := &credit{granted: make(chan struct{}, 1)}, make(chan *api.Credit, 1)
	var once sync.Once
	go read(m, stream, func(g *api.Credit, done func()) error {
		defer done()
		c.grant(g)
		once.Do(func() {
			first := g.CloneVT() // it outlives g's bytes, and a clone shares strings
			first.Entity = strings.Clone(g.Entity)
			opening <- first
		})
		return nil
	}, end)
	context.AfterFunc(ctx, func() { once.Do(func() { close(opening) }) })

	first := <-opening
	if first == nil {
		return nil, nil, cmp.Or(endOf(ctx), error(errNoCredit))
	}
	if first.Bytes == 0 {
		c.add(0, maxCredit)
	}
	return c, first, nil
}
