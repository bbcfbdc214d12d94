package client

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/busd/busd/api"
)

const (
	minBackoff = 5 * time.Millisecond
	maxBackoff = 500 * time.Millisecond
	// An outage is logged once it has lasted quietOutage.
	quietOutage = 2 * time.Second
)

// An outage paces the attempts to reach the broker. The zero value is none.
type outage struct {
	began  time.Time
	logged bool
}

// pause waits before the next attempt, for longer as the outage goes on.
func (o *outage) pause(ctx context.Context, c *Client, cause *Error) {
	if o.began.IsZero() {
		o.began = time.Now()
	}
	if o.lasted(quietOutage) && !o.logged {
		o.logged = true
		c.log.Warn("waiting for busd", "cause", cause.Message)
	}
	select {
	case <-time.After(min(minBackoff+time.Since(o.began)/10, maxBackoff)):
	case <-ctx.Done():
	}
}

func (o *outage) lasted(d time.Duration) bool {
	return d == 0 || !o.began.IsZero() && time.Since(o.began) >= d
}

var errClientClosed = ErrClosed.Withf("the client is closed")

// explain turns the error of a call into ours. One that never left this process
// surely had no effect.
func (c *Client) explain(err error, sent bool) *Error {
	e := api.AsError(err)
	switch {
	case c.open.Err() != nil:
		return withOutcome(errClientClosed, sent)
	case sent:
		return e
	case errors.Is(e, ErrUnavailable):
		return ErrUnavailable.Withf("cannot reach busd at %s: %s", c.address, status.Convert(err).Message())
	default:
		return withOutcome(e, false)
	}
}

// cancelAfter calls cancel once ctx has been over for grace.
func cancelAfter(ctx context.Context, grace time.Duration, cancel context.CancelFunc) (stop func() bool) {
	return context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
}

// What a plain call does after an attempt whose outcome is unknown.
const repeatable, onceOnly = true, false

// invoke makes a plain call, and tries again while the broker is out of reach.
func invoke[Request, Response any](
	ctx context.Context, c *Client,
	method func(context.Context, *Request, ...grpc.CallOption) (*Response, error),
	request *Request, repeat bool,
) (*Response, error) {
	var o outage
	for unknown := false; ; {
		var reached peer.Peer
		response, err := method(ctx, request, grpc.Peer(&reached))
		if err == nil {
			return response, nil
		}
		e := c.explain(err, reached.Addr != nil)
		unknown = unknown || e.OutcomeUnknown
		if !errors.Is(e, ErrUnavailable) || unknown && !repeat || o.lasted(c.retryFor) {
			return nil, withOutcome(e, unknown)
		}
		o.pause(ctx, c, e)
	}
}
