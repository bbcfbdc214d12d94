package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
	"github.com/busd/busd/cluster"
	"github.com/busd/busd/fragment"
)

// What a session's holder can do.

// A Session is a token, and where its session is.
type Session struct {
	entity *entity
	token  fragment.Token
}

// Session looks up a session's token. Each call on it checks that the lock still holds.
func (b *Broker) Session(name string, token []byte) (*Session, error) {
	e, lookup := b.sessionEntity(name)
	if lookup != nil {
		return nil, lookup
	}
	e.touch()
	s := &Session{entity: e}
	var err *api.Error
	if s.token, err = e.parseSessionToken(token); err == nil {
		err = e.checkUp(s.token.Fragment())
	}
	return s, api.OrNil(err)
}

func askSession[Response any](
	s *Session, repeat cluster.Repetition, call *pb.SessionCall, local localCall[pb.SessionCall, Response], remote remoteCall[pb.SessionCall, Response],
) (*Response, error) {
	call.Place, call.Token = s.entity.at(s.token.Fragment()), s.token[:]
	response, err := ask(s.entity, s.token.Fragment(), repeat, call, local, remote)
	return response, api.OrNil(err)
}

// withSession runs a host's part of a holder's call.
func withSession[Response any](h host, call *pb.SessionCall, run func(led, fragment.Token) (*Response, *api.Error)) (*Response, error) {
	f, err := h.lead(call.Place)
	if err != nil {
		return nil, err
	}
	response, err := run(f, fragment.Token(call.Token))
	return response, api.OrNil(err)
}

// Renew extends the session's lock, and so those of its messages.
func (s *Session) Renew() (*api.Session, error) {
	return askSession(s, cluster.Repeatable, &pb.SessionCall{}, host.RenewSession, pb.HostClient.RenewSession)
}

func (h host) RenewSession(_ context.Context, call *pb.SessionCall) (*api.Session, error) {
	return withSession(h, call, func(f led, token fragment.Token) (*api.Session, *api.Error) {
		return f.RenewSession(f.id.Entity, f.consumer, token)
	})
}

// Close releases the session and its messages.
func (s *Session) Close() error {
	_, err := askSession(s, cluster.Repeatable, &pb.SessionCall{}, host.CloseSession, pb.HostClient.CloseSession)
	return err
}

func (h host) CloseSession(_ context.Context, call *pb.SessionCall) (*pb.Nothing, error) {
	return withSession(h, call, func(f led, token fragment.Token) (*pb.Nothing, *api.Error) {
		return &pb.Nothing{}, f.CloseSession(f.id.Entity, f.consumer, token)
	})
}

// State returns the session's state.
func (s *Session) State() (*api.SessionState, error) {
	return askSession(s, cluster.Repeatable, &pb.SessionCall{}, host.GetState, pb.HostClient.GetState)
}

func (h host) GetState(_ context.Context, call *pb.SessionCall) (*api.SessionState, error) {
	return withSession(h, call, func(f led, token fragment.Token) (*api.SessionState, *api.Error) {
		return f.State(f.id.Entity, f.consumer, token)
	})
}

// SetState replaces the session's state. nil clears it.
func (s *Session) SetState(data []byte) error {
	if err := s.entity.checkState(data); err != nil {
		return err
	}
	_, err := askSession(s, cluster.OnceOnly, &pb.SessionCall{State: data}, host.SetState, pb.HostClient.SetState)
	return err
}

func (h host) SetState(_ context.Context, call *pb.SessionCall) (*pb.Nothing, error) {
	return withSession(h, call, func(f led, token fragment.Token) (*pb.Nothing, *api.Error) {
		return &pb.Nothing{}, f.SetState(f.id.Entity, f.consumer, token, call.State)
	})
}

func (e *entity) checkState(data []byte) *api.Error {
	if limit := min(int(e.root().settings().GetMaxMessageBytes()), api.MaxStateBytes); len(data) > limit {
		return api.ErrTooLarge.Withf("the session's state is %s", api.OverLimit(len(data), limit))
	}
	return nil
}

// await takes the session's next messages, waiting for the first until ctx ends.
// Taking and waiting are calls of their own, so that only the wait is ever cut short.
func (s *Session) await(ctx context.Context, n int, oneByOne bool, c *catch) error {
	defer s.entity.wait()()
	for {
		current := s.entity.current.Load()
		if err := s.entity.checkReceivable(fragment.Main); err != nil {
			return err
		}
		if err := s.awaitLeader(); err != nil {
			return err
		}
		if err := c.reserve(); err != nil {
			return err
		}
		call := &pb.SessionCall{Messages: uint32(n), Bytes: int64(c.Bytes), OneByOne: oneByOne, Room: c.left()}
		taken, err := askSession(s, cluster.OnceOnly, call, host.TakeFromSession, pb.HostClient.TakeFromSession)
		if c.add(taken.GetMessages()); c.count() > 0 {
			return nil
		}
		err = cmp.Or(err, checkFitted(taken))
		switch c.memory.Release(); {
		case errors.Is(err, fragment.ErrCrowded) && ctx.Err() != nil:
			return s.entity.refuseCrowded(ctx)
		case errors.Is(err, fragment.ErrCrowded):
			time.Sleep(redrawWait)
		case err != nil || ctx.Err() != nil:
			return err
		default:
			s.awaitNews(ctx, current, call)
		}
	}
}

// A wait that was given up may yet take the next one's news on its host, so none there lasts longer than this.
const maxRemoteWait = 2 * time.Second

// awaitNews leaves its errors for the next take to meet.
func (s *Session) awaitNews(ctx context.Context, current *version, call *pb.SessionCall) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(current.latest, cancel)()
	_ = s.entity.do(ctx, s.token.Fragment(), cluster.OnceOnly, func(ctx context.Context, route *cluster.Route) error {
		if route.Conn != nil {
			defer time.AfterFunc(maxRemoteWait, cancel).Stop()
		}
		_, err := callHost(ctx, s.entity.broker, route, call, host.AwaitSession, pb.HostClient.AwaitSession)
		return err
	})
}

func (h host) TakeFromSession(ctx context.Context, call *pb.SessionCall) (*pb.Taken, error) {
	return withSession(h, call, func(f led, token fragment.Token) (*pb.Taken, *api.Error) {
		haul := &fragment.Haul{Bytes: int(call.Bytes)}
		if err := f.TakeFromSession(f.id.Entity, f.consumer, token, int(call.Messages), call.OneByOne, haul); err != nil {
			return nil, err
		}
		taken, err := h.lend(ctx, new(loan), f.entity, haul, call.Room)
		if err.Is(errNotLed) { // their locks may have been handed over
			err = err.Unsure()
		}
		return taken, err
	})
}

func (h host) AwaitSession(ctx context.Context, call *pb.SessionCall) (*pb.Nothing, error) {
	return withSession(h, call, func(f led, token fragment.Token) (*pb.Nothing, *api.Error) {
		return &pb.Nothing{}, f.AwaitSession(ctx, f.id.Entity, f.consumer, token)
	})
}
