package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/sas"
)

// A Source has the keys, or says why they are not known. replaced is closed when there are newer.
type Source interface {
	Keys() (_ *catalog.Keys, replaced <-chan struct{}, _ error)
}

// A Guard checks credentials against a node's keys.
type Guard struct {
	source   Source
	clock    clockwork.Clock
	required atomic.Bool
	refusals *prometheus.CounterVec
}

// NewGuard returns a guard. metrics may be nil.
func NewGuard(source Source, metrics prometheus.Registerer) *Guard {
	g := &Guard{source: source, clock: clockwork.NewRealClock(), refusals: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "busd_access_refused_total", Help: "Calls that were refused for their credentials, by error code.",
	}, []string{"code"})}
	g.refusals.WithLabelValues(api.ErrUnauthenticated.Code)
	g.refusals.WithLabelValues(api.ErrPermissionDenied.Code)
	return g
}

// Require refuses everyone, from now on, whenever the keys are unknown or missing.
// Without it, a node is keyless until its catalog says otherwise.
func (g *Guard) Require() { g.required.Store(true) }

// Required reports whether callers need credentials.
func (g *Guard) Required() bool {
	keys, err := g.keys()
	return keys != nil || err != nil
}

// Shut reports whether every caller is refused, for lack of keys to check them against.
func (g *Guard) Shut() bool {
	_, err := g.keys()
	return err != nil
}

var (
	errNoKeys = api.ErrStoreUnavailable.Withf(
		"authentication is on, but the catalog has no keys; give busd --root-key, which takes effect once the catalog has a majority")
	errNoToken = api.ErrUnauthenticated.Withf("this broker needs an access key, and the call has none")
	// errWrongKey does not say which of the two it is, so that names cannot be probed.
	errWrongKey = api.ErrUnauthenticated.Withf("the access key is wrong: no key of that name, on the namespace or that entity, has that secret")
)

// keys is nil, with no error, on a keyless node.
func (g *Guard) keys() (*catalog.Keys, error) {
	switch keys, _, err := g.source.Keys(); {
	case err == nil && keys.Required():
		return keys, nil
	case !g.required.Load():
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return nil, errNoKeys
	}
}

func (g *Guard) refuse(err error) error {
	g.refusals.WithLabelValues(api.AsError(err).Code).Inc()
	return err
}

func (g *Guard) counted(grant *Grant, err error) (*Grant, error) {
	if err != nil {
		return nil, g.refuse(err)
	}
	return grant, nil
}

// Authenticate checks a shared access signature, which is "" if the caller has shown none.
func (g *Guard) Authenticate(text string) (*Grant, error) {
	return g.counted(g.authenticate(text, func(scope string) string { return scope }))
}

func (g *Guard) authenticate(text string, rescope func(string) string) (*Grant, error) {
	return g.admit(func(keys *catalog.Keys) (*Grant, error) {
		if text == "" {
			return nil, errNoToken
		}
		token, err := sas.Parse(text)
		if err != nil {
			return nil, err
		}
		grant := &Grant{scope: rescope(catalog.Fold(token.Path)), resource: token.Resource, expires: token.Expires}
		if !grant.find(keys.Of(""), token.KeyName, token.SignedWith) &&
			!grant.find(keys.Of(ownerOf(grant.scope)), token.KeyName, token.SignedWith) {
			return nil, errWrongKey
		}
		if now := g.clock.Now(); !now.Before(token.Expires) {
			return nil, api.ErrUnauthenticated.Withf("the token expired at %s, and the broker's clock says %s", showTime(token.Expires), showTime(now))
		}
		return grant, nil
	})
}

// AuthenticateSecret checks the name and secret of one of the namespace's keys,
// for clients that cannot sign. The grant does not expire.
func (g *Guard) AuthenticateSecret(name, secret string) (*Grant, error) {
	return g.counted(g.authenticateSecret(name, secret, Namespace))
}

// authenticateSecret also looks among the keys that cover a folded entity.
func (g *Guard) authenticateSecret(name, secret, entity string) (*Grant, error) {
	given := sha256.Sum256([]byte(secret)) // so that not even the length shows in the time taken
	matches := func(secret string) bool {
		own := sha256.Sum256([]byte(secret))
		return subtle.ConstantTimeCompare(own[:], given[:]) == 1
	}
	return g.admit(func(keys *catalog.Keys) (*Grant, error) {
		for _, owner := range []string{Namespace, ownerOf(entity)} {
			if grant := (&Grant{scope: owner}); grant.find(keys.Of(owner), name, matches) {
				return grant, nil
			}
		}
		return nil, errWrongKey
	})
}

func (g *Guard) admit(identify func(*catalog.Keys) (*Grant, error)) (*Grant, error) {
	keys, err := g.keys()
	grant := &Grant{}
	if keys != nil {
		grant, err = identify(keys)
	}
	if err != nil {
		return nil, err
	}
	grant.guard = g
	grant.checked.Store(keys)
	return grant, nil
}

// find gives the grant the key of a name, if one of its secrets is the one that the caller has.
func (g *Grant) find(keys []*api.Key, name string, matches func(secret string) bool) bool {
	key := catalog.FindKey(keys, name)
	if key == nil {
		return false
	}
	secrets := []string{key.Primary, key.Secondary}
	i := slices.IndexFunc(secrets, matches)
	if i >= 0 {
		g.key, g.secret = key, secrets[i]
	}
	return i >= 0
}

// ownerOf gives the queue or topic whose keys cover a folded path. No name has a $,
// which begins the address of a part of an entity.
func ownerOf(path string) string {
	path, _, _ = strings.Cut(path, "/$")
	if topic, _, ok := api.SplitSubscription(path); ok {
		return topic
	}
	return path
}

func showTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
