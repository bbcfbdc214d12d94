package meter

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/jonboulle/clockwork"
)

const (
	// maxSketches bounds a node's memory for keys at about 11 MiB.
	maxSketches = 1024
	// About so many sends a second are looked at, but never fewer than one in maxInterval.
	entitySamples, nodeSamples = 256, 4096
	maxInterval                = 64
	// A send's weight falls to 1/e in fadeSeconds, and a stream is forgotten once all of it is below minWeight.
	fadeSeconds = 30
	minWeight   = 0.1
)

// A Sampler follows the hottest keys of a node's busiest entities.
type Sampler struct {
	clock clockwork.Clock
	pace  pace

	mu sync.Mutex
	// followed are the streams that have a sketch. hand is the next to be challenged for it.
	followed []*Stream
	hand     int
}

// NewSampler returns a sampler that has seen nothing.
func NewSampler(clock clockwork.Clock) *Sampler { return &Sampler{clock: clock} }

// A Stream is one entity's sends, for one [Sampler]. The zero value is ready.
type Stream struct {
	pace     pace
	weight   float64
	fadedAt  int64
	followed bool
	sketch   sketch
}

// A pace says how many sends are passed over for each that is looked at.
type pace struct {
	// skip is one less than a power of two.
	skip             atomic.Uint32
	second           int64
	sends, lastSends uint32
}

func (p *pace) note(second int64, sends, samples uint32) {
	if second != p.second {
		if p.lastSends = p.sends; second != p.second+1 {
			p.lastSends = 0
		}
		p.second, p.sends = second, 0
	}
	p.sends += sends
	if skip := min(uint32(1)<<bits.Len32(max(p.sends, p.lastSends)/samples), maxInterval) - 1; skip != p.skip.Load() {
		p.skip.Store(skip)
	}
}

// Note takes a send, whose key is "" if it has none.
func (s *Sampler) Note(stream *Stream, key string, fragment uint32) {
	if skip := stream.pace.skip.Load() | s.pace.skip.Load(); rand.Uint32()&skip == 0 {
		s.sample(stream, key, fragment, skip+1)
	}
}

func (s *Sampler) sample(stream *Stream, key string, fragment, sends uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now().Unix()
	s.pace.note(now, sends, nodeSamples)
	stream.pace.note(now, sends, entitySamples)
	stream.fade(now)
	stream.weight += float64(sends)
	if key != "" && (stream.followed || s.follow(stream, now)) {
		stream.sketch.add(key, fragment, float64(sends))
	}
}

// follow gives a stream a sketch: a new one, or else that of a stream that is much quieter.
func (s *Sampler) follow(stream *Stream, now int64) bool {
	if len(s.followed) < maxSketches {
		s.followed, stream.followed = append(s.followed, stream), true
		return true
	}
	s.hand = (s.hand + 1) % maxSketches
	other := s.followed[s.hand]
	if other.fade(now); 2*other.weight < stream.weight {
		other.followed, other.sketch = false, nil
		s.followed[s.hand], stream.followed = stream, true
	}
	return stream.followed
}

func (s *Stream) fade(now int64) {
	if now > s.fadedAt {
		by := math.Exp(float64(s.fadedAt-now) / fadeSeconds)
		if s.weight *= by; s.weight < minWeight {
			s.weight, s.sketch = 0, nil
		}
		s.sketch.scale(by)
	}
	s.fadedAt = now
}

// A Key has had about Weight of a stream's recent sends. The last went to Fragment.
type Key struct {
	Text     string
	Fragment uint32
	Weight   float64
}

// Keys returns a stream's heavy keys, in no order, and the weight of all its sends.
func (s *Sampler) Keys(stream *Stream) (keys []Key, weight float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream.fade(s.clock.Now().Unix())
	for _, c := range stream.sketch {
		if c.credible() {
			keys = append(keys, Key{c.key, c.fragment, c.own()})
		}
	}
	return keys, stream.weight
}
