package routing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// collidingKeys have one hash.
func collidingKeys() (a, b string) {
	for seen, i := map[uint32]string{}, 0; ; i++ {
		key := fmt.Sprint("ab"[i%2:][:1], i)
		if other, found := seen[api.KeyHash(key)]; found && other[0] != key[0] {
			return other, key
		}
		seen[api.KeyHash(key)] = key
	}
}

// vary makes one or two changes, which Plan may refuse.
func (s strategy) vary(r *rand.Rand, named []string) strategy {
	for range 1 + r.IntN(2) {
		key := named[r.IntN(len(named))]
		pin := &api.Pin{Key: key, Prefix: r.IntN(3) == 0, Fragments: 1 + r.Uint32N(3)}
		if r.IntN(4) == 0 {
			pin.Store = new(r.Uint32N(2))
		}
		switch r.IntN(6) {
		case 0:
			s.fragments += r.Uint32N(4)
		case 1:
			s.pins = append(slices.DeleteFunc(slices.Clone(s.pins), pin.Covers), pin)
		case 2:
			s.hot = append(slices.DeleteFunc(slices.Clone(s.hot), func(hot *api.HotKey) bool { return hot.Key == key }),
				&api.HotKey{Key: key, Fragments: 2 + r.Uint32N(2), By: []string{"", "user", "user % 2"}[r.IntN(3)]})
		case 3:
			s.pins = s.pins[min(1, len(s.pins)):]
		case 4:
			s.hot = s.hot[min(1, len(s.hot)):]
		}
	}
	return s
}

func TestWhatIsSaidOfKeysAgreesWithTheirRoutes(t *testing.T) {
	twin, otherTwin := collidingKeys()
	named := []string{"a", "a1", "a12", "b", "b3", twin}
	var messages []*api.Message
	for _, key := range append(named, otherTwin) {
		for i := range 8 {
			messages = append(messages, byUser(key, i, i))
		}
	}
	for i := range 120 {
		messages = append(messages, byUser(fmt.Sprint("abc"[i%3:][:1], i), i, i))
	}
	var moves, stays, kept int
	for seed := range uint64(120) {
		r := rand.New(rand.NewPCG(seed, 0))
		s := strategy{fragments: 2 + r.Uint32N(4), partitioner: []string{"", "", api.Murmur2}[seed%3]}
		var stored *pb.Routing
		// held has the fragments that each message has ever gone to.
		held := make([][]uint32, len(messages))
		for range 14 {
			varied := s.vary(r, named)
			next, err := varied.after(stored)
			if err != nil {
				continue
			}
			require.True(t, proto.Equal(next, varied.plan(t, next)), "seed %d: planning again changes it", seed)
			c := Change{To: New(next)}
			if stored != nil {
				c.From = New(stored)
			}
			for i, m := range messages {
				to, hash := route(t, c.To, m), api.KeyHash(m.PartitionKey)
				check := func(ok bool, what string) {
					if !ok {
						t.Fatalf("seed %d: %s, for %v\nfrom %v\nto %v", seed, what, m, stored, next)
					}
				}
				check(to.Fragment < Width(next), "out of range")
				check(slices.Contains(c.To.Homes(to.Key), to.Fragment), "Homes misses one")
				for _, fragment := range held[i] {
					if c.To.Keeps(fragment, hash) {
						kept++
						check(fragment == to.Fragment, "Keeps is wrongly sure")
					}
				}
				if held[i] = append(held[i], to.Fragment); c.From == nil {
					continue
				}
				if from := route(t, c.From, m); from.Fragment != to.Fragment && !from.Unordered && !to.Unordered {
					moves++
					check(c.Gains(to.Fragment), "Gains misses one")
					check(c.Loses(from.Fragment, hash), "Loses misses one")
				} else if !c.Loses(from.Fragment, hash) {
					stays++
				}
			}
			s, stored = varied, next
		}
	}
	assert.Greater(t, min(moves, stays, kept), 10_000)
}

func TestOnlyWhatMovesInOrderWaits(t *testing.T) {
	before := strategy{fragments: 4, pins: []*api.Pin{{Key: "p", Prefix: true}}}
	old := before.plan(t, nil)
	change := func(edit func(*strategy)) (gains []uint32, loses []string) {
		s := before
		edit(&s)
		c := Change{New(old), New(s.plan(t, old))}
		for fragment := range Width(c.To.stored) {
			if c.Gains(fragment) {
				gains = append(gains, fragment)
			}
		}
		for _, key := range []string{"a", "b", "c", "d", "e", "f", "p1"} {
			if c.Loses(route(t, c.From, keyed(key)).Fragment, api.KeyHash(key)) {
				loses = append(loses, key)
			}
		}
		return gains, loses
	}
	gains, loses := change(func(s *strategy) { s.pins = append(s.pins, &api.Pin{Key: "a"}) })
	assert.Equal(t, []uint32{5}, gains)
	assert.Equal(t, []string{"a"}, loses)

	gains, loses = change(func(s *strategy) { s.hot = []*api.HotKey{{Key: "a", Fragments: 4}} })
	assert.Empty(t, gains)
	assert.Empty(t, loses)

	gains, loses = change(func(s *strategy) { s.fragments = 6 })
	assert.Equal(t, []uint32{5, 6}, gains)
	assert.NotContains(t, loses, "p1")
}
