package broker

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
	"github.com/busd/busd/catalog/catalogpb"
)

func (n *node) currentKeys() *catalog.Keys {
	keys, _, err := n.Keys()
	require.NoError(n.t, err)
	return keys
}

func (n *node) setRoot(secret string) (changed bool) {
	response, err := n.SetRootKey(&catalogpb.SetRootKeyRequest{Secret: secret})
	require.NoError(n.t, err)
	return response.Changed
}

func (n *node) createKey(entity, name string, rights ...api.Right) error {
	_, err := n.CreateKey(&api.CreateKeyRequest{Entity: entity, Name: name, Rights: rights})
	return err
}

func TestEntityKeysLastAsLongAsTheEntity(t *testing.T) {
	n := newNode(t, 1)
	n.create(nil)
	require.NoError(t, n.createKey("Q", "shop", api.Right_RIGHT_SEND))
	n.restart()
	keys, replaced, err := n.Keys()
	require.NoError(t, err)
	require.Len(t, keys.Of("q"), 1)
	assert.False(t, keys.Required(), "an entity's keys do not turn authentication on")

	_, err = n.DeleteEntity(api.Kind_KIND_QUEUE, "q")
	require.NoError(t, err)
	<-replaced
	n.create(nil)
	assert.Empty(t, n.currentKeys().All())
	n.restart()
	assert.Empty(t, n.currentKeys().All())
}

func TestRootKeyFromAFlagNeverUndoesARevocation(t *testing.T) {
	n := newNode(t, 1)
	assert.True(t, n.setRoot("first"))
	assert.False(t, n.setRoot("first"))
	assert.True(t, n.setRoot("second"))
	regenerated, err := n.RegenerateKey(&api.RegenerateKeyRequest{Name: api.RootKey})
	require.NoError(t, err)
	n.restart()
	assert.False(t, n.setRoot("second"))
	assert.Equal(t, catalog.RootRevoked, n.currentKeys().Root("second"))
	assert.Equal(t, catalog.RootCurrent, n.currentKeys().Root(regenerated.Secondary))

	_, err = n.DeleteKey(&api.DeleteKeyRequest{Name: api.RootKey})
	requireError(t, err, api.ErrNotAllowed, "last key")
	require.NoError(t, n.createKey("", "ops", api.Right_RIGHT_MANAGE))
	_, err = n.DeleteKey(&api.DeleteKeyRequest{Name: api.RootKey})
	require.NoError(t, err)
	assert.False(t, n.setRoot(regenerated.Primary))
	assert.True(t, n.setRoot("third"))
}

func TestBadKeysAreRefused(t *testing.T) {
	n, send := newNode(t, 1), api.Right_RIGHT_SEND
	n.create(nil)
	requireError(t, n.createKey("", "k", send), api.ErrNotAllowed, "--root-key")
	requireError(t, n.createKey("none", "k", send), api.ErrNotFound)
	requireError(t, n.createKey("q", "a b", send), api.ErrInvalidArgument, "key name")
	requireError(t, n.createKey("q", "k"), api.ErrInvalidArgument, "needs a right")
	requireError(t, n.createKey("q", "k", 9), api.ErrInvalidArgument, "no right 9")
	requireError(t, n.createKey("q", "k", api.Right_RIGHT_MONITOR), api.ErrInvalidArgument, "namespace")
	for i := range api.MaxKeysEach {
		require.NoError(t, n.createKey("q", fmt.Sprint("k", i), send))
	}
	requireError(t, n.createKey("q", "K0", send), api.ErrAlreadyExists)
	requireError(t, n.createKey("q", "more", send), api.ErrLimitExceeded)

	before := n.currentKeys().Of("q")[0].Primary
	_, err := n.RegenerateKey(&api.RegenerateKeyRequest{Entity: "q", Name: "k0", Secret: "a;b"})
	requireError(t, err, api.ErrInvalidArgument, "semicolon")
	assert.Equal(t, before, n.currentKeys().Of("q")[0].Primary)
}

func TestFirstAuthorityStays(t *testing.T) {
	n := newNode(t, 1)
	for _, offered := range []string{"first", "second"} {
		kept, err := n.FoundAuthority(&catalogpb.Authority{Certificate: []byte(offered)})
		require.NoError(t, err)
		assert.Equal(t, "first", string(kept.Certificate))
		n.restart()
	}
	assert.Equal(t, "first", string(n.currentKeys().Authority().Certificate))
}
