package access

import (
	"context"
	"sync"
	"time"
)

// A Connection ends what one client has open, when the grant behind it ends. The zero value is ready.
type Connection struct {
	mu     sync.Mutex
	leases map[audience]*lease
}

// Tokens with one audience differ only in when they expire.
type audience struct{ keyName, secret, resource string }

func (g *Grant) audience() audience { return audience{g.key.GetName(), g.secret, g.resource} }

type lease struct {
	expires time.Time
	holders int
}

// Renew lets all that is held under an earlier token of the same key and resource last as long as this grant.
func (c *Connection) Renew(grant *Grant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.leases[grant.audience()]; l != nil && grant.expires.After(l.expires) {
		l.expires = grant.expires
	}
}

// Hold returns a context that ends, with the reason as its cause, when the grant
// expires or is revoked. release must be called once.
func (c *Connection) Hold(ctx context.Context, grant *Grant) (_ context.Context, release func()) {
	c.mu.Lock()
	if c.leases == nil {
		c.leases = map[audience]*lease{}
	}
	l := c.leases[grant.audience()]
	if l == nil {
		l = &lease{}
		c.leases[grant.audience()] = l
	}
	l.holders++
	c.mu.Unlock()
	c.Renew(grant)

	ctx, end := context.WithCancelCause(ctx)
	go func() { end(c.watch(ctx, grant, l)) }()
	return ctx, func() {
		end(nil)
		c.mu.Lock()
		defer c.mu.Unlock()
		if l.holders--; l.holders == 0 {
			delete(c.leases, grant.audience())
		}
	}
}

func (c *Connection) watch(ctx context.Context, grant *Grant, l *lease) error {
	for clock := grant.guard.clock; ctx.Err() == nil; {
		_, replaced, _ := grant.guard.source.Keys() // before the check, so that no change is missed
		if err := grant.Revoked(); err != nil {
			return err
		}
		c.mu.Lock()
		expires := l.expires
		c.mu.Unlock()
		var due <-chan time.Time
		if !expires.IsZero() {
			left := clock.Until(expires)
			if left <= 0 {
				return expiredAt(expires)
			}
			due = clock.After(left)
		}
		select {
		case <-ctx.Done():
		case <-replaced:
		case <-due:
		}
	}
	return context.Cause(ctx)
}
