package broker

import (
	"cmp"
	"slices"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/txn"
)

// plan checks a transaction's work, and prepares its sends.
func (c *commit) plan(leader *fragment.Leader, work *api.Work) *api.Error {
	e := c.entity
	if err := cmp.Or(c.checkKeys(leader, work), e.checkState(c.State)); err != nil {
		return err
	}
	c.room = e.root().quota()
	if len(work.Sends) > 0 {
		if err := c.planDirect(work.Sends); err != nil {
			return err
		}
	}
	var decoded api.Message
	for _, via := range work.SendsVia {
		target, err := e.broker.entity(via.GetEntity())
		if err != nil {
			return api.AsError(err)
		}
		if target.topic != nil {
			return target.checkSendable()
		}
		if e.definition().Kind == api.Kind_KIND_TOPIC {
			return api.ErrNotAllowed.Withf("%q is a topic, and has no transfer dead-letter queue; send via a queue or subscription", e.name())
		}
		batch := fragment.ViaBatch{Target: target.definition().Id}
		for _, m := range via.Messages {
			if m != nil && m.Fragment != nil {
				return errViaFragment
			}
			encoded, err := target.encodeRouted(m, &decoded)
			if err == nil {
				err = c.checkRegion(target, &decoded)
			}
			// They wait here while their target is full. One who also settles must be able to drain this entity.
			if err == nil && len(c.Settlements) == 0 {
				err = c.room.claim(len(encoded))
			}
			if err != nil {
				return err
			}
			batch.Messages = append(batch.Messages, encoded)
		}
		c.Via = append(c.Via, batch)
	}
	return nil
}

func (c *commit) planDirect(messages []*api.Message) *api.Error {
	root, direct := c.entity.root(), &part{}
	if err := root.checkSendable(); err != nil {
		return err
	}
	v := root.current.Load()
	if c.Generation = new(v.generation()); c.routedBy != nil { // if either is out of date, the leader says so
		c.Generation = new(min(*c.routedBy, v.generation()))
	}
	diverted := false
	var decoded api.Message
	for i, m := range messages {
		encoded, err := root.encode(m, &decoded)
		if err = cmp.Or(err, c.room.claim(len(encoded))); err != nil {
			return err
		}
		route, err := v.route(&decoded)
		if err = cmp.Or(err, c.checkRegion(root, &decoded)); err != nil {
			return err
		}
		if diverted = diverted || !route.Fixed || route.Fragment != c.Fragment.Index; diverted && v.generation() == 0 {
			return v.errElsewhere()
		}
		direct.add(v, route, &decoded, encoded, i)
	}
	if direct.seal(); diverted { // what it settles was stored before its key moved
		c.Via = append(c.Via, fragment.ViaBatch{Target: fragment.Diverted, Messages: direct.Messages})
	} else {
		c.Direct = &direct.Batch
	}
	return nil
}

func (c *commit) checkKeys(leader *fragment.Leader, work *api.Work) *api.Error {
	v := c.entity.root().current.Load()
	lone := len(c.Settlements) == 1 && c.Session == nil && len(work.Sends) == 0
	if v.table.Plain() || lone {
		return nil
	}
	var keys []txn.Key
	if c.Session != nil {
		if c.Session.Fragment() != c.Fragment.Index {
			return errSpansFragments
		}
		id, err := leader.SessionID(c.Fragment.Entity, c.Consumer, *c.Session)
		if err != nil {
			return err
		}
		route, err := v.route(&api.Message{SessionId: &id})
		if err != nil {
			return err
		}
		keys = append(keys, txn.Key{Text: route.Key, Keyed: true})
	}
	for _, m := range work.Sends {
		route, err := v.route(m)
		if err != nil {
			return err
		}
		keys = append(keys, transactionKey(route, true))
	}
	settled, err := c.settledKeys(leader, keys)
	if err != nil {
		return err
	}
	return txn.CheckKeys(append(settled, keys...))
}

var errSpansFragments = api.ErrNotAllowed.Withf(
	"a transaction on a partitioned entity has one key, and this settles messages with different keys or none; use one transaction for each")

// settledKeys reads the keys that the settled messages were sent with. One that a
// rule's action has set says nothing of where its message lies.
func (c *commit) settledKeys(leader *fragment.Leader, others []txn.Key) (keys []txn.Key, err *api.Error) {
	found := make([]fragment.Found, len(c.Settlements))
	for i, s := range c.Settlements {
		if s.Token.Fragment() != c.Fragment.Index {
			return nil, errSpansFragments
		}
		if found[i], err = leader.Locked(c.Fragment.Entity, c.Consumer, s.Token); err != nil {
			return nil, err
		}
	}
	// One at a time, since each may be large; and not at all where the hash shows a key in hand.
	for one := range slices.Chunk(found, 1) {
		known := others
		if len(keys) > 0 {
			known = keys
		}
		if len(known) > 0 && known[0].Keyed && !known[0].Spread && api.KeyHash(known[0].Text) == one[0].KeyHash() {
			keys = append(keys, txn.Key{Text: known[0].Text, Keyed: true})
			continue
		}
		deliveries, _ := fragment.Load(one)
		if len(deliveries) == 0 {
			return nil, api.ErrLockLost.Withf("the message is gone")
		}
		var m api.Message
		_ = m.UnmarshalVTUnsafe(deliveries[0].EncodedMessage) // it was checked when it was sent
		keys = append(keys, c.entity.root().current.Load().storedKey(c.Fragment.Index, &m, one[0].KeyHash()))
	}
	return keys, nil
}
