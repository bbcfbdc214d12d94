package access

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
)

// The rights. Manage includes the others.
const (
	Send    = api.Right_RIGHT_SEND
	Listen  = api.Right_RIGHT_LISTEN
	Manage  = api.Right_RIGHT_MANAGE
	Monitor = api.Right_RIGHT_MONITOR
)

// Namespace stands in for an entity's name, for what concerns the whole broker.
const Namespace = ""

// A Grant is what one credential allows. It is safe for concurrent use.
type Grant struct {
	guard *Guard
	// key is nil on a keyless node.
	key    *api.Key
	secret string
	// resource is as the token has it, and scope is its folded path.
	resource, scope string
	// expires is zero for never.
	expires time.Time
	// checked is the last keys that the grant was found good under.
	checked atomic.Pointer[catalog.Keys]
}

// Who names the key, for the log.
func (g *Grant) Who() string {
	switch {
	case g.key == nil:
		return "anonymous"
	case g.key.Entity == "":
		return g.key.Name
	default:
		return g.key.Name + " on " + g.key.Entity
	}
}

var errRevoked = api.ErrUnauthenticated.Withf("the access key has been regenerated or deleted")

// Revoked returns an error once the secret behind the grant is no longer its key's.
// Expiry is for [Connection.Hold], since a later token may have put it off.
func (g *Grant) Revoked() error {
	keys, err := g.guard.keys()
	if err != nil || keys == g.checked.Load() {
		return err
	}
	if g.key == nil {
		return errNoToken
	}
	if keys == nil {
		return errRevoked
	}
	key := catalog.FindKey(keys.Of(g.key.Entity), g.key.Name)
	if key == nil || key.Primary != g.secret && key.Secondary != g.secret || !slices.Equal(key.Rights, g.key.Rights) {
		return errRevoked
	}
	g.checked.Store(keys)
	return nil
}

// Lapsed returns an error once the grant has expired or been revoked. It is for a request
// whose body has just arrived, which its sender can put off for long after its token was checked.
func (g *Grant) Lapsed() error {
	if !g.expires.IsZero() && !g.guard.clock.Now().Before(g.expires) {
		return g.guard.refuse(expiredAt(g.expires))
	}
	return g.Revoked()
}

func expiredAt(t time.Time) error {
	return api.ErrTokenExpired.Withf("the token expired at %s", showTime(t))
}

// Check returns an error unless the grant has one of some rights on an entity or
// the [Namespace]. It does not ask whether the entity exists, and so reveals nothing of that.
func (g *Grant) Check(entity string, anyOf ...api.Right) error {
	if err := g.Revoked(); err != nil || g.key == nil {
		return err
	}
	if !slices.ContainsFunc(g.key.Rights, func(r api.Right) bool { return r == Manage || slices.Contains(anyOf, r) }) {
		return g.guard.refuse(api.ErrPermissionDenied.Withf("this needs the %s right on %s, and key %q has only %s",
			nouns(anyOf, " or "), catalog.Scope(entity), g.key.Name, nouns(g.key.Rights, " and ")))
	}
	if !g.covers(entity) {
		return g.guard.refuse(api.ErrPermissionDenied.Withf("this needs the %s right on %s, and the token of key %q is only for %s",
			nouns(anyOf, " or "), catalog.Scope(entity), g.key.Name, catalog.Scope(g.scope)))
	}
	return nil
}

// CheckWork checks the work of a transaction on an entity.
func (g *Grant) CheckWork(entity string, work *api.Work) error {
	needed := []api.Right{Send, Listen}
	if len(work.GetSettlements()) > 0 || work.GetSessionState() != nil {
		needed = []api.Right{Listen}
	}
	err := g.Check(entity, needed...)
	if err == nil && len(work.GetSends()) > 0 {
		err = g.Check(ownerOf(catalog.Fold(entity)), Send) // from a subscription, they go to its topic
	}
	for _, via := range work.GetSendsVia() {
		if err == nil {
			err = g.Check(via.GetEntity(), Send)
		}
	}
	return err
}

// CheckSettings checks the creation or update of an entity. To forward is to send,
// and to join a partition group is to have a say over other entities.
func (g *Grant) CheckSettings(entity string, settings *api.Settings) error {
	err := g.Check(entity, Manage)
	if err == nil && settings.GetPartitionGroup() != "" {
		err = g.Check(Namespace, Manage)
	}
	for _, target := range []string{settings.GetForwardTo(), settings.GetForwardDeadLettersTo()} {
		if err == nil && target != "" {
			err = g.Check(target, Send)
		}
	}
	return err
}

// covers follows Azure in that a token is good for all below its path. An entity's
// key stops at that entity, though "a/b" is a name that a second queue can have.
func (g *Grant) covers(entity string) bool {
	if g.scope == "" {
		return true
	}
	entity = catalog.Fold(entity)
	rest, ok := strings.CutPrefix(entity, g.scope)
	return ok && (rest == "" || rest[0] == '/') && (g.key.Entity == "" || strings.EqualFold(ownerOf(entity), g.key.Entity))
}

func nouns(rights []api.Right, separator string) string {
	words := make([]string, len(rights))
	for i, right := range rights {
		words[i] = right.Noun()
	}
	return strings.Join(words, separator)
}
