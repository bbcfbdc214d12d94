package client

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/busd/busd/api"
	"github.com/busd/busd/sas"
)

// AccessKey sets the credential, which is one of:
//
//	SECRET                        the root key's
//	SharedAccessKeyName=NAME;SharedAccessKey=SECRET[;EntityPath=ENTITY]
//	SharedAccessSignature sr=...  a token
//
// A secret never leaves this process. The client signs tokens with it, and renews
// them without breaking its streams. Given a token, it works until that expires.
func AccessKey(key string) Option {
	return func(c *Client) {
		var err error
		if c.tokens.credential, err = sas.ParseCredential(key); err != nil {
			c.badOption = err
		}
	}
}

// TokenLifetime sets how long the tokens that the client signs for itself last: at
// least 3 s, and 1 h by default. Its clock must not be behind the broker's by a third of that.
func TokenLifetime(d time.Duration) Option {
	return func(c *Client) {
		if c.tokens.lifetime = d; d < minTokenLifetime {
			c.badOption = ErrInvalidArgument.Withf("the token lifetime is %s, and must be at least %s", d, minTokenLifetime)
		}
	}
}

const (
	defaultTokenLifetime = time.Hour
	minTokenLifetime     = 3 * time.Second
)

// Token signs a token for another program, without asking the broker. It has the
// rights of this client's key, on an entity and all below it or, for "", on all that the key covers.
func (c *Client) Token(entity string, expires time.Time) (string, error) {
	key := c.tokens.credential
	if !c.tokens.renewable() {
		return "", ErrInvalidArgument.Withf("signing a token needs an access key with a secret")
	}
	if entity == "" {
		entity = key.Entity
	}
	return sas.Sign(key.KeyName, key.Secret, sas.Resource(entity), expires), nil
}

// tokens puts a token on each call.
type tokens struct {
	credential sas.Credential
	lifetime   time.Duration

	mu sync.Mutex
	// resource is unique, so that behind a proxy that shares connections these tokens renew no other client's.
	resource string
	headers  map[string]string
	signed   time.Time
}

func (t *tokens) renewable() bool { return t.credential.Secret != "" }

func (t *tokens) dialOptions() []grpc.DialOption {
	switch {
	case t.renewable():
		return []grpc.DialOption{
			grpc.WithPerRPCCredentials(t), grpc.WithChainUnaryInterceptor(outliveUnary), grpc.WithChainStreamInterceptor(outliveStream),
		}
	case t.credential.Token != "":
		return []grpc.DialOption{grpc.WithPerRPCCredentials(t)}
	default:
		return nil
	}
}

func (*tokens) RequireTransportSecurity() bool { return false } // connect decides

func (t *tokens) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if !t.renewable() {
		return map[string]string{"authorization": t.credential.Token}, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.resource == "" {
		t.resource = sas.Resource(t.credential.Entity) + "?client=" + rand.Text()
	}
	// By the wall clock, which goes on while the machine sleeps.
	if now := time.Now().Round(0); now.Sub(t.signed).Abs() >= time.Second/2 {
		expires := now.Add(t.lifetime + time.Second) // it is rounded down
		t.signed, t.headers = now, map[string]string{"authorization": sas.Sign(t.credential.KeyName, t.credential.Secret, t.resource, expires)}
	}
	return t.headers, nil
}

// keepFresh makes a call now and then, since a newer token on any call renews all that its connection has open.
func (t *tokens) keepFresh(ctx context.Context, conn *grpc.ClientConn) {
	every := t.lifetime / 4
	for conn.GetState() != connectivity.Shutdown {
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
		if conn.GetState() == connectivity.Ready {
			call, cancel := context.WithTimeout(ctx, every)
			_, _ = api.NewMessagingClient(conn).Locate(call, &api.LocateRequest{}) // only its header matters
			cancel()
		}
	}
}

// outlive turns the expiry of a token whose renewal came too late into an outage, which every call rides out.
func outlive(err error) error {
	if err != nil && errors.Is(api.AsError(err), ErrTokenExpired) {
		return ErrUnavailable.Withf("%s", api.AsError(err).Message)
	}
	return err
}

func outliveUnary(
	ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	return outlive(invoke(ctx, method, request, response, conn, options...))
}

func outliveStream(
	ctx context.Context, kind *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, kind, conn, method, options...)
	if err != nil {
		return nil, err
	}
	return outlivingStream{stream}, nil
}

type outlivingStream struct{ grpc.ClientStream }

func (s outlivingStream) RecvMsg(response any) error {
	return outlive(s.ClientStream.RecvMsg(response))
}
