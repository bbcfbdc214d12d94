package catalog

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/busd/busd/catalog/catalogpb"
	"github.com/busd/busd/store"
)

func newCatalog(t *testing.T) *Catalog {
	opts := store.Options{Dir: "/catalog", Identity: "catalog", FS: vfs.NewMem()}
	require.NoError(t, store.Create(opts))
	s, err := store.Open(opts, NewMachine())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	c, err := Load(s.Member)
	require.NoError(t, err)
	c.Lead(s)
	return c
}

func TestLoadSeesEveryChange(t *testing.T) {
	c := newCatalog(t)
	kept, forgotten := &pb.Entity{Name: "kept"}, &pb.Entity{Name: "forgotten", Deleted: true}
	put(t, c, kept)
	put(t, c, forgotten)
	put(t, c, kept.CloneVT())
	require.NoError(t, c.Forget(forgotten.Id))
	require.NoError(t, c.PutLayout(&pb.Layout{Version: 7}))
	assert.Greater(t, forgotten.Id, kept.Id)

	loaded, err := Load(c.store.Member)
	require.NoError(t, err)
	assert.Len(t, loaded.Entities(), 1)
	assert.EqualValues(t, 2, loaded.Entity(kept.Id).GetVersion())
	assert.EqualValues(t, 7, loaded.Layout().GetVersion())
	assert.Equal(t, c.Serial(), loaded.Serial())
	assert.False(t, loaded.Follow(&pb.Command{Serial: c.Serial(), PutEntities: []*pb.Entity{forgotten}}), "it has that command already")
	assert.Nil(t, loaded.Entity(forgotten.Id))
}

func TestDeletedTopicTakesItsSubscriptions(t *testing.T) {
	c := newCatalog(t)
	parent := &pb.Entity{Name: "t", Kind: topic}
	put(t, c, parent)
	put(t, c, &pb.Entity{Name: "t/subscriptions/a", Kind: subscription, Topic: parent.Id})
	parent = parent.CloneVT()
	parent.Deleted = true
	put(t, c, parent)

	loaded, err := Load(c.store.Member)
	require.NoError(t, err)
	assert.Len(t, c.Entities(), 1)
	assert.Len(t, loaded.Entities(), 1)
}

func TestPlacement(t *testing.T) {
	c, all := newCatalog(t), []uint32{0, 1, 2, 3}
	assert.Equal(t, all, c.Place(nil, 4, all, nil), "a store for each")
	assert.Equal(t, []uint32{0, 0, 1, 1, 2, 3}, c.Place(nil, 6, all, nil), "even sharing")
	assert.Equal(t, []uint32{1, 2, 3, 0}, c.Place(nil, 4, all[1:], all[:1]), "a store that is down comes last, but before sharing")

	entity := &pb.Entity{Stores: []uint32{0, 0, 1}}
	put(t, c, entity)
	assert.Equal(t, []uint32{2, 3, 1, 0}, c.Place(nil, 4, all, nil), "the least loaded first")

	entity = entity.CloneVT()
	entity.Deleted = true
	put(t, c, entity)
	assert.Equal(t, all, c.Place(nil, 4, all, nil), "a deleted entity is no load")
}

func put(t *testing.T, c *Catalog, entity *pb.Entity) {
	t.Helper()
	_, err := c.Put(entity)
	require.NoError(t, err)
}
