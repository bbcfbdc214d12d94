package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/busd/busd/api"
)

type memberID [api.MemberIDBytes]byte

type member struct {
	id    memberID
	name  string
	until time.Time
	// owned is what it last reported.
	owned api.FragmentSet
}

func (m *member) silent(now time.Time) bool { return !now.Before(m.until) }

type group struct {
	// members are in order of joining.
	members []*member
	// assigned has each fragment's member, or nil.
	assigned []*member
	balanced bool
	// Until learningUntil, the group may be one that another coordinator had. It is then
	// left as it is until the expected number of members have been heard from.
	learningUntil time.Time
	expected      int
}

func (g *group) find(id memberID) *member {
	if at := slices.IndexFunc(g.members, func(m *member) bool { return m.id == id }); at >= 0 {
		return g.members[at]
	}
	return nil
}

func (g *group) grow(fragments uint32) {
	if added := int(fragments) - len(g.assigned); added > 0 {
		g.assigned, g.balanced = append(g.assigned, make([]*member, added)...), false
	}
}

// join leaves a member what it owns already.
func (g *group) join(m *member, owned []uint32, peers int) {
	g.members, g.expected, g.balanced = append(g.members, m), max(g.expected, min(peers, api.MaxMembersEach)), false
	for _, fragment := range owned {
		if int(fragment) < len(g.assigned) {
			g.assigned[fragment] = m
		}
	}
}

// dismiss returns how many members it removed.
func (g *group) dismiss(gone func(*member) bool) int {
	before := len(g.members)
	if g.members = slices.DeleteFunc(g.members, gone); len(g.members) == before {
		return 0
	}
	for fragment, m := range g.assigned {
		if m != nil && gone(m) {
			g.assigned[fragment] = nil
		}
	}
	g.balanced, g.expected = false, g.expected-(before-len(g.members))
	return before - len(g.members)
}

// balance makes the shares even to within one, and moves the fewest fragments.
func (g *group) balance(now time.Time) {
	if g.balanced || len(g.members) < g.expected && now.Before(g.learningUntil) {
		return
	}
	g.balanced, g.expected = true, 0
	has := map[*member]int{}
	for _, m := range g.assigned {
		has[m]++
	}
	// The larger shares go to those who have most.
	room := map[*member]int{}
	for rank, m := range slices.SortedStableFunc(slices.Values(g.members), func(a, b *member) int { return cmp.Compare(has[b], has[a]) }) {
		room[m] = (len(g.assigned)+len(g.members)-1-rank)/len(g.members) - has[m]
	}
	// A member gives up first what it has not yet taken over.
	for _, owned := range []bool{false, true} {
		for fragment, m := range slices.Backward(g.assigned) {
			if room[m] < 0 && m.owned.Has(uint32(fragment)) == owned {
				g.assigned[fragment], room[m] = nil, room[m]+1
			}
		}
	}
	takers := g.members
	for fragment, m := range g.assigned {
		if m == nil {
			for room[takers[0]] == 0 {
				takers = takers[1:]
			}
			g.assigned[fragment] = takers[0]
			room[takers[0]]--
		}
	}
}

func (g *group) assignedTo(m *member) (fragments []uint32) {
	for fragment, other := range g.assigned {
		if other == m {
			fragments = append(fragments, uint32(fragment))
		}
	}
	return fragments
}
