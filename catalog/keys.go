package catalog

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

// Namespace stands in for an entity's id, for the keys that are on none.
const Namespace = 0

// maxRevokedRoots is years of daily rotation.
const maxRevokedRoots = 2000

// FoundAuthority records an authority unless there is one, and returns the one that counts.
func (c *Catalog) FoundAuthority(offered *pb.Authority) (_ *pb.Authority, err error) {
	if c.keys.authority == nil {
		err = c.commit(&pb.Command{PutAuthority: offered.CloneVT()})
	}
	return c.keys.authority, err
}

// editKeys commits an edited copy of the keys of an entity or the [Namespace].
func (c *Catalog) editKeys(entity uint64, edit func(*pb.KeySet) error) error {
	set := cmp.Or(c.keySets[entity].CloneVT(), &pb.KeySet{Entity: entity})
	if err := edit(set); err != nil {
		return err
	}
	return c.commit(&pb.Command{PutKeys: set})
}

func (c *Catalog) now() *timestamppb.Timestamp { return timestamppb.New(time.UnixMicro(c.store.Now())) }

// CreateKey adds a key to an entity or the [Namespace].
func (c *Catalog) CreateKey(entity uint64, request *api.CreateKeyRequest) (*api.Key, error) {
	k := &api.Key{
		Entity: c.entities[entity].GetName(), Name: strings.Clone(request.Name), Rights: slices.Compact(slices.Sorted(slices.Values(request.Rights))),
		Primary: orRandom(request.Primary), Secondary: orRandom(request.Secondary), CreatedAt: c.now(),
	}
	k.UpdatedAt = k.CreatedAt
	if err := cmp.Or(checkKeyName(k.Name), checkRights(k), CheckSecret(k.Primary), CheckSecret(k.Secondary)); err != nil {
		return nil, err
	}
	return k, c.editKeys(entity, func(set *pb.KeySet) error {
		switch {
		case entity == Namespace && len(set.Keys) == 0:
			return api.ErrNotAllowed.Withf("authentication is off, so the namespace has no keys; start busd with --root-key")
		case FindKey(set.Keys, k.Name) != nil:
			return api.ErrAlreadyExists.Withf("%s already has a key %q", Scope(k.Entity), k.Name)
		case len(set.Keys) >= api.MaxKeysEach:
			return api.ErrLimitExceeded.Withf("%s has %d keys, which is the limit", Scope(k.Entity), api.MaxKeysEach)
		case c.keyCount >= api.MaxKeys:
			return api.ErrLimitExceeded.Withf("there are %d keys, which is the limit", api.MaxKeys)
		}
		set.Keys = append(set.Keys, k)
		return nil
	})
}

// RegenerateKey replaces one of a key's secrets.
func (c *Catalog) RegenerateKey(entity uint64, request *api.RegenerateKeyRequest) (k *api.Key, _ error) {
	err := c.editKeys(entity, func(set *pb.KeySet) error {
		if k = FindKey(set.Keys, request.Name); k == nil {
			return NoSuchKey(request.Entity)
		}
		secret := &k.Primary
		if request.Secondary {
			secret = &k.Secondary
		}
		noteRevoked(set, k, *secret)
		*secret, k.UpdatedAt = orRandom(request.Secret), c.now()
		return CheckSecret(*secret)
	})
	return k, err
}

// DeleteKey removes a key, unless no one could manage the namespace without it.
func (c *Catalog) DeleteKey(entity uint64, request *api.DeleteKeyRequest) error {
	return c.editKeys(entity, func(set *pb.KeySet) error {
		k := FindKey(set.Keys, request.Name)
		if k == nil {
			return NoSuchKey(request.Entity)
		}
		set.Keys = slices.DeleteFunc(set.Keys, func(other *api.Key) bool { return other == k })
		manages := func(k *api.Key) bool { return slices.Contains(k.Rights, api.Right_RIGHT_MANAGE) }
		if entity == Namespace && !slices.ContainsFunc(set.Keys, manages) {
			return api.ErrNotAllowed.Withf("%q is the namespace's last key with the manage right; create another first", k.Name)
		}
		noteRevoked(set, k, k.Primary, k.Secondary)
		return nil
	})
}

// SetRootKey makes a secret the root key's primary, and so turns authentication
// on. It does nothing where [Keys.Root] does not say [RootNew].
func (c *Catalog) SetRootKey(secret string) (changed bool, _ error) {
	if err := CheckSecret(secret); err != nil || rootState(c.keySets[Namespace], secret) != RootNew {
		return false, err
	}
	err := c.editKeys(Namespace, func(set *pb.KeySet) error {
		k := FindKey(set.Keys, api.RootKey)
		if k == nil {
			k = &api.Key{Name: api.RootKey, Secondary: orRandom(""), CreatedAt: c.now()}
			set.Keys = append(set.Keys, k)
		} else {
			noteRevoked(set, k, k.Primary) // or a node that still has the old flag would bring it back
		}
		k.Rights, k.Primary, k.UpdatedAt = []api.Right{api.Right_RIGHT_MANAGE}, strings.Clone(secret), c.now()
		return nil
	})
	return err == nil, err
}

func noteRevoked(set *pb.KeySet, k *api.Key, secrets ...string) {
	if set.Entity != Namespace || !strings.EqualFold(k.Name, api.RootKey) {
		return
	}
	for _, secret := range secrets {
		set.RevokedRoots = append(set.RevokedRoots, digest(secret))
	}
	set.RevokedRoots = set.RevokedRoots[max(0, len(set.RevokedRoots)-maxRevokedRoots):]
}

func rootState(set *pb.KeySet, secret string) RootState {
	given := digest(secret)
	switch k := FindKey(set.GetKeys(), api.RootKey); {
	case k != nil && (k.Primary == secret || k.Secondary == secret):
		return RootCurrent
	case slices.ContainsFunc(set.GetRevokedRoots(), func(d []byte) bool { return bytes.Equal(d, given) }):
		return RootRevoked
	default:
		return RootNew
	}
}

func digest(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:16]
}

// orRandom makes secrets of the shape that Azure's have.
func orRandom(secret string) string {
	if secret != "" {
		return strings.Clone(secret)
	}
	random := make([]byte, 32)
	_, _ = rand.Read(random) // it never fails
	return base64.StdEncoding.EncodeToString(random)
}

// CheckSecret refuses a secret that could not be written in a connection string. Its errors never quote it.
func CheckSecret(secret string) error {
	if secret == "" || len(secret) > api.MaxSecretChars {
		return api.ErrInvalidArgument.Withf("a key's secret must have from 1 to %d characters", api.MaxSecretChars)
	}
	if strings.ContainsFunc(secret, func(c rune) bool { return c <= ' ' || c > '~' || c == ';' }) {
		return api.ErrInvalidArgument.Withf("a key's secret must be printable ASCII, with no space or semicolon")
	}
	return nil
}

func checkKeyName(name string) error {
	odd := func(c rune) bool { return !alphanumeric(c) && !strings.ContainsRune(".-_", c) }
	if name == "" || len(name) > api.MaxKeyNameChars || strings.ContainsFunc(name, odd) {
		return api.ErrInvalidArgument.Withf("bad key name %.300q: use from 1 to %d ASCII letters, digits and . - _", name, api.MaxKeyNameChars)
	}
	return nil
}

func checkRights(k *api.Key) error {
	var p problems
	p.unless(len(k.Rights) > 0, "a key needs a right: send, listen, manage or monitor")
	for _, right := range k.Rights {
		if _, known := api.Right_name[int32(right)]; !known || right == api.Right_RIGHT_UNSPECIFIED {
			return api.ErrInvalidArgument.Withf("there is no right %d", right)
		}
		p.unless(right != api.Right_RIGHT_MONITOR || k.Entity == "", "only a key of the namespace can have the monitor right")
	}
	return p.err()
}
