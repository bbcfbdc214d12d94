package fragment

import "github.com/busd/busd/api"

// Forward moves some of a list's ready messages to the outbox for a target, and
// reports whether there were any.
func (l *Leader) Forward(id ID, name List, target uint64) (moved bool, _ *api.Error) {
	c, err := l.acquire(id, name.Consumer)
	if err != nil {
		return false, err
	}
	s, now := c.list(name), l.store.Now()
	s.expect(maxWindow)
	r, cmd := newSettle(s)
	cmd.Forward = List{name.Consumer, Outbox, target}.record()
	for len(r.ends) < maxWindow && s.ready() > 0 {
		m, ok := l.next(s, now)
		if !ok {
			break
		}
		l.seize(r, cmd, s, m)
	}
	c.release()
	if len(r.ends) == 0 {
		return false, nil
	}
	return true, l.commit(r)[0].err
}

// Clear removes messages that were taken from an outbox and have been delivered.
// Those with a refusal go to the transfer dead-letter queue, under its code.
func (l *Leader) Clear(found []Found, refusals []*api.Error) *api.Error {
	c, err := l.acquire(found[0].id, found[0].list.Consumer)
	if err != nil {
		return err
	}
	s := c.list(found[0].list)
	if s.locks.get(found[0].counter()).nonce&nonceMask != found[0].Token.nonce(c.entity.Id) { // a seal has released them
		c.release()
		return ErrMoved
	}
	r, cmd := newSettle(s)
	for i, f := range found {
		var how *api.Settlement
		if refusal := refusals[i]; refusal != nil {
			how = &api.Settlement{Action: api.Action_ACTION_DEAD_LETTER, DeadLetterReason: refusal.Code, DeadLetterDescription: refusal.Message}
		}
		r.end(cmd, s, s.locks.get(f.counter()), how)
	}
	c.release()
	return l.commit(r)[0].err
}

// Source names an outbox to the fragments that it delivers to.
func Source(id ID, outbox List) []byte { return id.listKey(dataSpace, runKind, outbox) }
