package meter

import "time"

// An Event is something that happens to a message.
type Event int

// The events. api.Rates says what each means.
const (
	Sent Event = iota
	Delivered
	Completed
	Abandoned
	LockExpired
	DeadLettered
	Expired
	events
)

// Counts are indexed by [Event].
type Counts [events]uint64

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	for event, n := range other {
		c[event] += n
	}
}

// Since is what has been added to an earlier value of c.
func (c Counts) Since(earlier Counts) Counts {
	for event, n := range earlier {
		c[event] -= n
	}
	return c
}

// Rates are events a second, indexed by [Event].
type Rates [events]float64

// windowSeconds is the time that rates are averaged over.
const windowSeconds = 10

// A Flow counts events, in all and over the last 10 s. It is not safe for concurrent use.
type Flow struct {
	Total Counts
	// recent is a ring, with the events of each Unix second up to latest.
	recent [windowSeconds + 1][events]uint32
	latest int64
}

// Add counts events.
func (f *Flow) Add(now time.Time, counts Counts) {
	f.Total.Add(counts)
	f.advance(now.Unix())
	for event, n := range counts {
		f.during(f.latest)[event] += uint32(n)
	}
}

func (f *Flow) during(second int64) *[events]uint32 {
	return &f.recent[uint64(second)%uint64(len(f.recent))]
}

func (f *Flow) advance(to int64) {
	if to < f.latest-1 || to > f.latest+windowSeconds { // the clock was set back, or all is old
		clear(f.recent[:])
		f.latest = to
	}
	for f.latest < to {
		f.latest++
		clear(f.during(f.latest)[:])
	}
}

// Rates averages the last 10 s.
func (f *Flow) Rates(now time.Time) (rates Rates) {
	f.advance(now.Unix())
	// The oldest second leaves the window as the current one enters it.
	weight := 1 - float64(now.Nanosecond())/float64(time.Second)
	for second := f.latest - windowSeconds; second <= f.latest; second, weight = second+1, 1 {
		for event, n := range f.during(second) {
			rates[event] += weight * float64(n)
		}
	}
	for event := range rates {
		rates[event] /= windowSeconds
	}
	return rates
}
