package fragment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

func (c *call) hold() Token {
	require.Contains(c.t, c.holds, c.text("hold"), c.data.Pos)
	return c.holds[c.text("hold")]
}

// accept <queue> [session=]
func acceptSession(c *call) {
	s, name := c.site(), fmt.Sprint("h", len(c.holds)+1)
	var granted *api.Session
	var err *api.Error
	if c.flag("session") {
		granted, err = c.AcceptSession(s.id, s.consumer, c.text("session"), name)
	} else {
		granted = c.AcceptNextSession(s.id, s.consumer, name)
	}
	switch {
	case c.failed(err):
	case granted == nil:
		c.printf("none")
	default:
		c.holds[name] = Token(granted.Token)
		c.printf("session=%q hold=%s", granted.Id, name)
	}
}

func receiveFromSession(c *call) {
	s, haul := c.site(), newHaul()
	if err := c.TakeFromSession(s.id.Entity, s.consumer, c.hold(), c.number("max", 1), c.flag("one-by-one"), haul); !c.failed(err) {
		c.show(c.loadAll(haul.Found))
	}
}

// renew-session <queue> hold=
func renewSession(c *call) {
	if renewed, err := c.RenewSession(c.fragment().Entity, c.site().consumer, c.hold()); !c.failed(err) {
		c.printf("locked for %s", c.fromNow(renewed.LockedUntilUnixMicros))
	}
}

// close <queue> hold=
func closeSession(c *call) {
	c.failed(c.CloseSession(c.fragment().Entity, c.site().consumer, c.hold()))
}

// state <queue> hold=
func showState(c *call) {
	switch state, err := c.State(c.fragment().Entity, c.site().consumer, c.hold()); {
	case c.failed(err):
	case state.Data == nil:
		c.printf("none")
	default:
		c.printf("%q", state.Data)
	}
}

// set-state <queue> hold= [state=]
func setState(c *call) {
	c.failed(c.SetState(c.fragment().Entity, c.site().consumer, c.hold(), c.state()))
}

func (c *call) state() []byte {
	if !c.flag("state") {
		return nil
	}
	return []byte(c.text("state"))
}

// sessions <queue>
func listSessions(c *call) {
	infos, err := c.Sessions(c.fragment(), c.site().consumer, nil, 100)
	if !c.failed(err) && len(infos) == 0 {
		c.printf("none")
	}
	slices.SortFunc(infos, func(a, b *api.SessionInfo) int { return strings.Compare(a.Id, b.Id) })
	for _, info := range infos {
		c.printf("%q backlog=%d state-bytes=%d holder=%q", info.Id, info.Backlog, info.StateBytes, info.Holder)
	}
}
