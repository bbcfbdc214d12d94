package catalog

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

func TestKeysFollowTheirEntity(t *testing.T) {
	c := newCatalog(t)
	withKey := func(name, key string) *pb.Entity {
		entity := &pb.Entity{Name: name}
		put(t, c, entity)
		_, err := c.CreateKey(entity.Id, &api.CreateKeyRequest{Name: key, Rights: []api.Right{api.Right_RIGHT_SEND}})
		require.NoError(t, err)
		return entity
	}
	names := func(keys *Keys) (names []string) {
		for _, k := range keys.All() {
			names = append(names, k.Entity+"/"+k.Name)
		}
		return names
	}
	first, _ := withKey("Q", "old"), withKey("p", "other")
	before := c.Keys()
	put(t, c, first.CloneVT())
	put(t, c, &pb.Entity{Name: "keyless"})
	require.Same(t, before, c.Keys(), "no key has changed")

	deleted := first.CloneVT()
	deleted.Deleted = true
	put(t, c, deleted)
	require.Empty(t, c.Keys().Of("q"))
	withKey("q", "new")
	put(t, c, deleted.CloneVT())
	require.Equal(t, []string{"p/other", "q/new"}, names(c.Keys()), "a deletion spares a later entity of that name")
	require.Equal(t, []string{"p/other", "Q/old"}, names(before))
	require.Equal(t, 2, c.keyCount)
}

func TestKeysOfALostEntityCountOnlyOnceItIsBack(t *testing.T) {
	c := newCatalog(t)
	c.apply(&pb.Command{PutKeys: &pb.KeySet{Entity: 7, Keys: []*api.Key{{Name: "k"}}}})
	require.Empty(t, c.Keys().All())
	put(t, c, &pb.Entity{Id: 7, Name: "q"})
	require.Len(t, c.Keys().Of("q"), 1)
}
