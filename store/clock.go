package store

import (
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
)

// storeClock never runs backward and never jumps. It follows the monotonic clock
// and slews toward the wall clock, so that a step of the wall clock expires nothing.
type storeClock struct {
	source clockwork.Clock

	mu   sync.Mutex
	read time.Time // the source at the last reading
	now  int64     // Unix nanoseconds
}

// maxSlew is the share of elapsed time by which the clock may gain or lose.
const maxSlew = 20 // 5%

func newStoreClock(source clockwork.Clock, loggedMicros int64) *storeClock {
	read := source.Now()
	return &storeClock{source: source, read: read, now: max(read.UnixNano(), loggedMicros*1000)}
}

func (c *storeClock) micros() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	read := c.source.Now()
	c.advance(read.Sub(c.read), read.UnixNano())
	c.read = read
	return c.now / 1000
}

func (c *storeClock) advance(elapsed time.Duration, wall int64) {
	step := max(int64(elapsed), 0)
	c.now += step
	c.now += min(max(wall-c.now, -step/maxSlew), step/maxSlew)
}
