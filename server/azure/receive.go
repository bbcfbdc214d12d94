package azure

import (
	"cmp"
	"context"
	"slices"

	"github.com/busd/busd/access"
	"github.com/busd/busd/amqp"
	"github.com/busd/busd/api"
	"github.com/busd/busd/broker"
	"github.com/busd/busd/budget"
)

// A push is small, so that its receiver works on one while the next is read.
const pushBytes = 128 << 10

// A receiver is a link on which a client receives.
type receiver struct {
	*connection
	link        *amqp.Link
	entity      string
	source      *broker.Receiver
	settlements pipeline[settlement]
}

func (c *connection) serveReceiver(link *amqp.Link, from address, cost *budget.Claim) error {
	err := c.guard(link, access.Listen, from)
	if err != nil {
		return err
	}
	if link.Source.Browses { // a JMS browser also asks for settled messages, which would be deleted
		return api.ErrNotAllowed.Withf("a link cannot browse; peek through %s instead", managementNode)
	}
	c.listed.ReceivesFrom(from.entity)
	r := &receiver{connection: c, link: link, entity: from.entity}
	terms := amqp.Terms{OnDisposition: r.take}
	var session *api.Session
	if filter := link.Source.Filter.Get(sessionFilter); filter != nil {
		if session, err = c.acceptSession(link, from, filter); session == nil {
			return err
		}
		defer c.hold(link, from.entity, session)()
		terms.Filter, terms.Properties = describeSession(filter, session)
	}
	if r.source, err = c.Broker.Receiver(from.entity, from.subqueue, session.GetToken()); err != nil {
		return err
	}
	r.source.Holder, r.source.Memory = c.peer, c.Broker.Memory().Deliveries.Hold(link.Context(), &c.client)
	c.receivers.Add(1)
	defer c.receivers.Add(-1)
	r.settlements.conn, r.settlements.start = c, r.start
	defer r.settlements.close()
	link.Accept(terms)
	if err := r.pump(cost); err != nil && link.Context().Err() == nil {
		return detachError(err)
	}
	return nil
}

// pump delivers messages as credit allows, until the link ends.
func (r *receiver) pump(cost *budget.Claim) error {
	haulBytes := pushBytes
	if r.link.Presettled { // each haul waits for an fsync
		haulBytes = broker.MaxResponseBytes
	}
	for paid := 0; ; {
		demand, ok := r.link.AwaitDemand()
		if !ok {
			return nil
		}
		if due := demand.Unsettled / unsettledStep * unsettledStep; due != paid {
			if err := cost.Resize(budget.StreamBytes + due*unsettledBytes); err != nil {
				return err
			}
			paid = due
		}
		found := 0
		if demand.Credit > 0 {
			err := r.source.Lend(demand.Patience, min(demand.Credit, api.MaxBatchMessages), haulBytes, func(haul *api.ReceiveResponse) error {
				found = len(haul.Deliveries)
				return r.push(haul.Deliveries)
			})
			if err != nil {
				return err
			}
		}
		if demand.Drain && found == 0 {
			r.link.Drained()
		}
	}
}

// push delivers what it can, even if its error is to end the link.
func (r *receiver) push(deliveries []*api.Delivery) error {
	n, bytes, ending := r.fit(deliveries)
	if ending != nil {
		r.abandon(deliveries[n])
		deliveries = slices.Delete(deliveries, n, n+1)
	}
	// Links that were waiting for messages when the client stopped reading give theirs back.
	if r.heldBytes.Add(bytes)-bytes > maxHeldBytes && !r.link.HasRoom() {
		n = 0
	}
	defer r.heldBytes.Add(-bytes)
	if n < len(deliveries) {
		ending = cmp.Or(ending, r.source.Release(deliveries[n:]))
	}
	if deliveries = deliveries[:n]; n > 0 && r.link.Presettled {
		deleted, err := r.source.Delete(deliveries)
		if err != nil {
			return err
		}
		deliveries = deleted.Deliveries
	}

	out := r.newRendering()
	defer out.free()
	defer r.link.Flush()
	r.client.Out.Begin()
	defer r.client.Out.End()
	for i, d := range deliveries {
		var token [16]byte
		copy(token[:], d.LockToken)
		if !r.link.Send(dotNetOrder(token), r.link.Presettled, out.render(d, pushed)) {
			if !r.link.Presettled {
				ending = cmp.Or(ending, r.source.Release(deliveries[i:]))
			}
			break
		}
	}
	return ending
}

// fit says how many of some deliveries the client takes now, which may be fewer than when they were asked for.
func (r *receiver) fit(deliveries []*api.Delivery) (n int, bytes int64, _ error) {
	for _, d := range deliveries[:min(len(deliveries), r.link.Credit())] {
		if err := r.checkSize(d); err != nil {
			return n, bytes, err
		}
		n, bytes = n+1, bytes+int64(len(d.EncodedMessage))
	}
	return n, bytes, nil
}

// checkSize measures a message as the client will, with all that the broker adds to it.
func (r *receiver) checkSize(d *api.Delivery) error {
	limit := r.link.MaxMessageBytes
	if limit == 0 || limit >= api.MaxFrameBytes || r.isPythonSDK() {
		return nil
	}
	out := r.newRendering()
	defer out.free()
	if size := len(out.render(d, pushed)); size > int(limit) {
		return api.ErrTooLarge.Withf("message %d is %s for this receiver", d.Sequence, api.OverLimit(size, int(limit)))
	}
	return nil
}

// abandon counts a delivery, so that a message that no receiver takes is dead-lettered in the end.
func (r *receiver) abandon(d *api.Delivery) {
	request := &api.SettleRequest{Entity: r.entity, Settlements: []*api.Settlement{{LockToken: d.LockToken, Action: api.Action_ACTION_ABANDON}}}
	if settling, err := r.Broker.Settle(request); err == nil { // if it fails, the lock expires
		settling.Wait()
	}
}

// checkAttached fails for a link that has begun to end, and whose right may have.
func checkAttached(link *amqp.Link) error {
	if link.Context().Err() != nil {
		return amqp.Errorf(amqp.DetachForced, "the link has ended: %v", context.Cause(link.Context()))
	}
	return nil
}
