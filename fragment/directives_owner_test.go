package fragment

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

const ownerTimeout = 10 * time.Second

func init() {
	directives["own"], directives["renew-ownership"], directives["disown"], directives["receive-as"] = ownFragment, renewOwnership, disown, receiveAs
}

// AcceptNextSession is that of a receiver outside any group.
func (r *rig) AcceptNextSession(id ID, consumer uint64, holder string) *api.Session {
	haul := &SessionHaul{Haul: Haul{Holder: holder}, Sessions: 1}
	_, err := r.AcceptNextSessions(Right{}, id, consumer, haul)
	require.Nil(r.t, err)
	if len(haul.Accepted) == 0 {
		return nil
	}
	return haul.Accepted[0].Session
}

func (c *call) member() (id []byte, epoch uint64) {
	return []byte(c.text("member")), c.epochs[c.text("member")]
}

// own <queue> member=
func ownFragment(c *call) {
	id, _ := c.member()
	switch epoch, err := c.Own(c.fragment(), c.site().consumer, id, ownerTimeout); {
	case c.failed(err):
	case epoch == 0:
		c.printf("not yet")
	default:
		for _, earlier := range c.epochs {
			require.Greater(c.t, epoch, earlier)
		}
		c.epochs[string(id)] = epoch
	}
}

// renew-ownership <queue> member=
func renewOwnership(c *call) {
	id, epoch := c.member()
	c.failed(c.RenewOwnership(c.fragment(), c.site().consumer, id, epoch))
}

// disown <queue> member=
func disown(c *call) {
	id, epoch := c.member()
	c.failed(c.Disown(c.fragment(), c.site().consumer, id, epoch))
}

// receive-as <queue> member= [max=] [after-loss]
func receiveAs(c *call) {
	_, epoch := c.member()
	haul := newHaul()
	if _, err := c.TakeAs(Right{epoch, c.flag("after-loss")}, c.fragment(), c.list(), c.number("max", 1), haul); !c.failed(err) {
		c.show(c.loadAll(haul.Found))
	}
}
