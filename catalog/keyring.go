package catalog

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// Keys are a catalog's keys and authority at one moment. They never change, and
// neither may anything that they return.
type Keys struct {
	// byScope is by an entity's folded name, and has the namespace's under "".
	byScope   map[string]*pb.KeySet
	authority *pb.Authority
}

// Keys returns the keys as they are now.
func (c *Catalog) Keys() *Keys {
	keys := &Keys{byScope: make(map[string]*pb.KeySet, len(c.keySets)), authority: c.authority}
	for id, set := range c.keySets {
		// A salvaged catalog may have kept the keys of an entity that it lost.
		if entity := c.entities[id]; id == Namespace || entity != nil && !entity.Deleted {
			keys.byScope[Fold(entity.GetName())] = set
		}
	}
	return keys
}

// Required reports whether authentication is on.
func (k *Keys) Required() bool { return len(k.Of("")) > 0 }

// Of returns an entity's own keys or, for "", the namespace's.
func (k *Keys) Of(entity string) []*api.Key { return k.byScope[Fold(entity)].GetKeys() }

// All returns the namespace's keys, and then each entity's.
func (k *Keys) All() (all []*api.Key) {
	for _, scope := range slices.Sorted(maps.Keys(k.byScope)) {
		all = append(all, k.byScope[scope].Keys...)
	}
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
func (k *Keys) Root(secret string) RootState { return rootState(k.byScope[""], secret) }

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
