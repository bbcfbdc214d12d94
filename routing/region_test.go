package routing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/catalog/catalogpb"
)

func ofRegion(region, key string) *api.Message {
	return &api.Message{Id: "m", PartitionKey: key, Properties: map[string]*api.Value{
		"data-region": api.ValueOf(region),
	}}
}

func TestRandomChangesKeepEachMessageInItsRegion(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		settings := &api.Settings{Fragments: new(uint32(2)), RegionBy: new("data-region"), Regions: &api.Regions{Items: []string{"us"}}}
		var old *pb.Routing
		for step := range 8 {
			switch key := fmt.Sprint("key", random.IntN(4)); random.IntN(4) {
			case 0:
				settings.Regions.Items = append(settings.Regions.Items, fmt.Sprint("r", step))
			case 1:
				*settings.Fragments += 1 + random.Uint32N(3)
			case 2:
				settings.Pins = &api.Pins{Items: []*api.Pin{{Key: key, Prefix: true, Fragments: 2}}}
			default:
				settings.HotKeys = &api.HotKeys{Items: []*api.HotKey{{Key: key, Fragments: 2, By: "sys.MessageId"}}}
			}
			next, err := Plan(old, settings, Width(old))
			require.NoError(t, err)
			for fragment := range Width(old) {
				require.Equal(t, RegionOf(old, fragment), RegionOf(next, fragment))
			}
			for _, region := range Regions(next) {
				requireRoutesIn(t, region, old, next)
			}
			old = next
		}
	}
}

func requireRoutesIn(t *testing.T, region string, old, next *pb.Routing) {
	c := Change{To: New(next)}
	keyless, err := c.To.Route(ofRegion(region, ""))
	require.Nil(t, err)
	require.Len(t, keyless.Among, len(next.Shared))
	for _, fragment := range keyless.Among {
		require.Equal(t, region, RegionOf(next, fragment))
		require.Nil(t, PinOf(next, fragment))
	}
	if slices.Contains(Regions(old), region) {
		c.From = New(old)
	}
	for i := range 50 {
		m := ofRegion(region, fmt.Sprint("key", i))
		to, err := c.To.Route(m)
		require.Nil(t, err)
		require.Equal(t, region, RegionOf(next, to.Fragment))
		require.Contains(t, c.To.Homes(m.PartitionKey), to.Fragment)
		edited, _ := c.To.RouteFrom(keyless.Among[0], ofRegion("elsewhere", m.PartitionKey))
		require.Equal(t, to, edited)
		if c.From == nil {
			continue
		}
		if from, _ := c.From.Route(m); from.Fragment != to.Fragment {
			hash := api.KeyHash(m.PartitionKey)
			require.True(t, c.Loses(from.Fragment, hash) && c.Gains(to.Fragment) && !c.To.Keeps(from.Fragment, hash))
		}
	}
}

func TestRegionsCountTowardTheLimitOfFragments(t *testing.T) {
	_, err := Plan(nil, &api.Settings{Fragments: new(uint32(129)), RegionBy: new("region"), Regions: &api.Regions{Items: []string{"eu", "us"}}}, 0)
	require.ErrorContains(t, err, "258 fragments")
}
