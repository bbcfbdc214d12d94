package fragment

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
)

// commit <queue> tx= [<action>=(tokens)] [id=(...) and the rest of a send] [via=<target> via-id=(...)] [hold= [state=]]
func commitTransaction(c *call) {
	t := &Transaction{ID: []byte(c.text("tx")), Fragment: c.fragment(), Consumer: c.site().consumer, FirstAttempt: c.flag("first")}
	for action, key := range []string{"complete", "abandon", "release", "dead-letter", "defer"} {
		t.Settlements = append(t.Settlements, settlementsOf(c.settlement(api.Action(action)), c.namedTokens(key)...)...)
	}
	if c.flag("id") {
		t.Direct = c.batch(c.values("id"))
	}
	if c.flag("via") {
		t.Via = []ViaBatch{{Target: c.named(c.text("via")).Id, Messages: c.batch(c.values("via-id")).Messages}}
	}
	if c.flag("hold") {
		t.Session, t.State = new(c.hold()), c.state()
	}
	c.showOutcomes(c.transact(t))
}

// forward <queue> to= [dead-letters] moves the ready messages to the outbox.
func forwardMessages(c *call) {
	if moved, err := c.Forward(c.fragment(), c.list(), c.named(c.text("to")).Id); !c.failed(err) && !moved {
		c.printf("empty")
	}
}

// transfer <queue> to= [refuse=(ids)] [uncleared] delivers an outbox, whose messages
// must have one history. An uncleared transfer stops as at a crash, before its last step.
func transferMessages(c *call) {
	target, haul := c.named(c.text("to")), newHaul()
	if c.Take(c.fragment(), c.outbox(target), 100, haul); len(haul.Found) == 0 {
		c.printf("empty")
		return
	}
	transfer := &pb.Transfer{
		Source: Source(c.fragment(), c.outbox(target)), Oldest: haul.Found[0].counter(),
		History: haul.Found[0].History(), Refusals: map[uint32]*api.Error{},
	}
	b := &Batch{Fragment: target.id, Transfer: transfer, Timed: true}
	for i, d := range c.loadAll(haul.Found) {
		b.Messages = append(b.Messages, d.EncodedMessage)
		transfer.Positions, transfer.Origins = append(transfer.Positions, d.Sequence), append(transfer.Origins, d.EnqueuedSequence)
		if slices.Contains(c.values("refuse"), c.messageOf(d).Id) {
			transfer.Refusals[uint32(i)] = &api.Error{Code: "Refused", Message: "by the script"}
		}
	}
	outcomes, err := c.append(b)
	require.Nil(c.t, err)
	c.printf("hop %d", transfer.History.Hops)
	c.showOutcomes(outcomes, nil)
	if !c.flag("uncleared") {
		refusals := make([]*api.Error, len(outcomes))
		for i, o := range outcomes {
			refusals[i] = o.Err
		}
		c.failed(c.Clear(haul.Found, refusals))
	}
}
