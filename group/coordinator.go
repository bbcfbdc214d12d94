package group

import (
	"strings"
	"sync"
	"time"

	"github.com/busd/busd/api"
)

// A Coordinator has the groups of all entities, by entity. The zero value has none.
type Coordinator struct {
	mu      sync.Mutex
	groups  map[uint64]*group
	members int
}

// Heartbeat takes a request that is well formed and has its timeout, for an entity with so many fragments.
func (c *Coordinator) Heartbeat(entity uint64, fragments uint32, r *api.HeartbeatRequest, now time.Time) (*api.HeartbeatResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id, timeout := memberID(r.Member), r.Timeout.AsDuration()
	c.dismiss(entity, func(m *member) bool { return m.silent(now) || r.Leave && m.id == id })
	if r.Leave {
		return &api.HeartbeatResponse{}, nil
	}
	g := c.groups[entity]
	if g == nil {
		g = &group{learningUntil: now.Add(timeout)}
	}
	g.grow(fragments)
	m := g.find(id)
	if m == nil {
		switch {
		case len(g.members) == api.MaxMembersEach:
			return nil, api.ErrLimitExceeded.Withf("the group has %d members, which is the limit", api.MaxMembersEach)
		case c.members == api.MaxMembers:
			return nil, api.ErrLimitExceeded.Withf("the groups have %d members in all, which is the limit", api.MaxMembers)
		case c.groups == nil:
			c.groups = map[uint64]*group{}
		}
		m = &member{id: id, name: strings.Clone(r.Name)}
		c.groups[entity], c.members = g, c.members+1
		g.join(m, r.Owned, int(r.Members))
	}
	m.until, m.owned = now.Add(timeout), api.FragmentSetOf(r.Owned...)
	g.balance(now)
	return &api.HeartbeatResponse{Assigned: g.assignedTo(m), Members: uint32(max(len(g.members), g.expected))}, nil
}

// Members describes an entity's group.
func (c *Coordinator) Members(entity uint64, now time.Time) (members []*api.Member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dismiss(entity, func(m *member) bool { return m.silent(now) })
	if g := c.groups[entity]; g != nil {
		g.balance(now)
		for _, m := range g.members {
			members = append(members, &api.Member{Name: m.name, Assigned: g.assignedTo(m), Owned: m.owned.Below(api.MaxFragments)})
		}
	}
	return members
}

// Expire forgets the members that have fallen silent.
func (c *Coordinator) Expire(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for entity := range c.groups {
		c.dismiss(entity, func(m *member) bool { return m.silent(now) })
	}
}

func (c *Coordinator) dismiss(entity uint64, gone func(*member) bool) {
	if g := c.groups[entity]; g != nil {
		if c.members -= g.dismiss(gone); len(g.members) == 0 {
			delete(c.groups, entity)
		}
	}
}
