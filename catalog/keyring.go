package catalog

import (
	"strconv"
	"strings"

	iradix "github.com/hashicorp/go-immutable-radix"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// Keys are a catalog's keys and authority at one moment. They never change, and
// neither may anything that they return.
type Keys struct {
	// byScope has a KeySet under each entity's folded name, and the namespace's under "".
	// It shares all but what has changed with the Keys before it.
	byScope   *iradix.Tree
	authority *pb.Authority
}

// Keys returns the keys as they are now, and the same ones until they change.
func (c *Catalog) Keys() *Keys { return c.keys }

// putKeys replaces the keys of an entity or the [Namespace]. A nil set removes them.
func (c *Catalog) putKeys(id uint64, set *pb.KeySet) {
	c.keyCount += len(set.GetKeys()) - len(c.keySets[id].GetKeys())
	if c.keySets[id] = set; set == nil {
		delete(c.keySets, id)
	}
	c.fileKeys(id)
}

// fileKeys makes an entity's keys count while it exists. A salvaged catalog may have kept those of one that it lost.
func (c *Catalog) fileKeys(id uint64) {
	entity, set, next := c.entities[id], c.keySets[id], *c.keys
	scope, filed := []byte(Fold(entity.GetName())), c.keys.set(entity.GetName())
	switch {
	case entity == nil && id != Namespace:
		return
	case set != nil && set != filed && !entity.GetDeleted():
		next.byScope, _, _ = next.byScope.Insert(scope, set)
	case set == nil && filed != nil && filed.Entity == id: // and not a later entity of that name
		next.byScope, _, _ = next.byScope.Delete(scope)
	default:
		return
	}
	c.keys = &next
}

func (k *Keys) set(entity string) *pb.KeySet {
	found, _ := k.byScope.Get([]byte(Fold(entity)))
	set, _ := found.(*pb.KeySet)
	return set
}

// Required reports whether authentication is on.
func (k *Keys) Required() bool { return len(k.Of("")) > 0 }

// Of returns an entity's own keys or, for "", the namespace's.
func (k *Keys) Of(entity string) []*api.Key { return k.set(entity).GetKeys() }

// All returns the namespace's keys, and then each entity's.
func (k *Keys) All() (all []*api.Key) {
	k.byScope.Root().Walk(func(_ []byte, set any) (stop bool) {
		all = append(all, set.(*pb.KeySet).Keys...)
		return false
	})
	return all
}

// Authority is nil until a node has needed one.
func (k *Keys) Authority() *pb.Authority { return k.authority }

// A RootState is what a secret is to the root key.
type RootState int

// A secret is new unless the root key has it, or had it until it was replaced or deleted.
const (
	RootNew RootState = iota
	RootCurrent
	RootRevoked
)

// Root says what a secret is to the root key.
func (k *Keys) Root(secret string) RootState { return rootState(k.set(""), secret) }

// FindKey returns the key of a name, in any case, or nil.
func FindKey(keys []*api.Key, name string) *api.Key {
	for _, k := range keys {
		if strings.EqualFold(k.Name, name) {
			return k
		}
	}
	return nil
}

// Scope words where a key is: on an entity or, for "", on the namespace.
func Scope(entity string) string {
	if entity == "" {
		return "the namespace"
	}
	return strconv.Quote(entity[:min(len(entity), 2*api.MaxNameChars)])
}

// NoSuchKey does not repeat the name that was asked for, in case that was a secret given by mistake.
func NoSuchKey(entity string) error {
	return api.ErrNotFound.Withf("%s has no key of that name", Scope(entity))
}
