package azure

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/busd/busd/amqp"
	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
)

const (
	sessionFilter = microsoft + "session-filter"
	// defaultSessionWait is for a client that asks for the next session and does not say how long it will wait.
	defaultSessionWait = time.Minute
)

// acceptSession locks the session that a filter names, or else the next. It returns none if the link ends first.
func (c *connection) acceptSession(link *amqp.Link, from address, filter amqp.Value) (*api.Session, error) {
	if err := from.checkMain("accept a session of"); err != nil {
		return nil, err
	}
	var id *string
	if _, named := filter.Described(); named.IsText() {
		id = new(named.Text())
	} else if !named.IsNull() {
		return nil, api.ErrInvalidArgument.Withf("the session filter must be a string or null")
	}
	wait := defaultSessionWait
	if millis, ok := link.Properties.Get(microsoft + "timeout").Uint(); ok {
		wait = time.Duration(min(millis, math.MaxUint32)) * time.Millisecond
	}
	ctx, cancel := context.WithCancel(link.Context())
	defer cancel()
	defer c.Clock.AfterFunc(wait, cancel).Stop()
	session, err := c.Broker.AcceptSession(ctx, from.entity, id, c.peer)
	if session == nil && err == nil && link.Context().Err() == nil {
		err = api.ErrTimeout.Withf("no session of %q had a message and no holder within %s", from.entity, api.FormatDuration(wait))
	}
	return session, err
}

// describeSession answers a filter in the form in which it came, since each SDK reads only its own.
func describeSession(asked amqp.Value, session *api.Session) (filter, properties amqp.Value) {
	filter = object(sessionFilter, (*amqp.Encoder).Symbol, func(e *amqp.Encoder) {
		if descriptor, _ := asked.Described(); descriptor != nil {
			e.DescribeAs(descriptor)
		}
		e.String(session.Id)
	})
	return filter, object(microsoft+"locked-until-utc", (*amqp.Encoder).Symbol, func(e *amqp.Encoder) {
		e.Long(unixEpochTicks + session.LockedUntilUnixMicros*int64(time.Microsecond/tick))
	})
}

// holds are the sessions that a connection's links hold. Management requests name
// one by its id or by its link, and never carry its token.
type holds struct {
	mu     sync.Mutex
	byName map[holdName]*api.Session
}

type holdName struct {
	entity, name string
	ofLink       bool
}

// hold records a link's session, and returns what closes it.
func (c *connection) hold(link *amqp.Link, entity string, session *api.Session) (release func()) {
	h, folded := &c.holds, catalog.Fold(entity)
	names := [...]holdName{{folded, session.Id, false}, {folded, link.Name, true}}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byName == nil {
		h.byName = map[holdName]*api.Session{}
	}
	for _, name := range names {
		h.byName[name] = session
	}
	return func() {
		if held, err := c.Broker.Session(entity, session.Token); err == nil {
			_ = held.Close() // or it has expired, or will
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, name := range names {
			if h.byName[name] == session {
				delete(h.byName, name)
			}
		}
	}
}

// find returns the session of a link or, failing that, the one with an id. The link
// comes first, so that a receiver whose lock has expired cannot use its successor's.
func (h *holds) find(entity, link string, id *string) *api.Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	entity = catalog.Fold(entity)
	session := h.byName[holdName{entity, link, true}]
	if id != nil && (session == nil && link == "" || session != nil && session.Id != *id) {
		return h.byName[holdName{entity, *id, false}]
	}
	return session
}
