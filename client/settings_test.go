package client_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/client"
)

func TestEverySettingReachesTheBroker(t *testing.T) {
	r := newRig(t)
	r.stop()
	r.config.DataDir, r.config.Cluster.Regions = t.TempDir(), []string{"eu"}
	r.start()
	r.create(r.Topics(), "t")
	r.create(r.Queues(), "dead")
	r.create(r.Queues(), "q")
	covered := map[protoreflect.Name]bool{}
	for name, c := range map[string]struct {
		settings []client.Setting
		want     *api.Settings
	}{
		"most": {
			[]client.Setting{
				client.Fragments(3), client.LockDuration(2 * time.Second), client.MaxDeliveries(4), client.DedupWindow(5 * time.Minute),
				client.MaxMessageSize(6 << 10), client.Sessions(), client.TimeToLive(7 * time.Hour), client.DeadLetterOnExpiry(true),
				client.MaxSize(8 << 20), client.AutoDeleteOnIdle(9 * time.Hour), client.Status(client.StatusSendDisabled), client.Metadata("ours"),
				client.RetryDelay(10 * time.Second), client.RetryBackoff(1.5, 11*time.Minute, 0.25),
			},
			&api.Settings{
				Fragments: new(uint32(3)), LockDuration: durationpb.New(2 * time.Second), MaxDeliveries: new(uint32(4)),
				DedupWindow: durationpb.New(5 * time.Minute), MaxMessageBytes: new(uint32(6 << 10)), Sessions: new(true),
				TimeToLive: durationpb.New(7 * time.Hour), DeadLetterOnExpiry: new(true), MaxSizeBytes: new(uint64(8 << 20)),
				AutoDeleteOnIdle: durationpb.New(9 * time.Hour), Status: new(client.StatusSendDisabled), Metadata: new("ours"),
				RetryDelay: durationpb.New(10 * time.Second), RetryFactor: new(1.5), RetryMaxDelay: durationpb.New(11 * time.Minute), RetryJitter: new(0.25),
			},
		},
		"t/subscriptions/s": {
			[]client.Setting{client.DeadLetterOnFilterError(false), client.ForwardTo("q"), client.ForwardDeadLettersTo("dead")},
			&api.Settings{DeadLetterOnFilterError: new(false), ForwardTo: new("q"), ForwardDeadLettersTo: new("dead")},
		},
		"ordered": {[]client.Setting{client.OrderedByKey()}, &api.Settings{OrderedByKey: new(true)}},
		"steered": {
			[]client.Setting{
				client.Fragments(2), client.KeyExpr("tenant"), client.PartitionBy(client.Murmur2), client.Sticky(true),
				client.Pins(&client.Pin{Key: "a"}), client.HotKeys(&client.HotKey{Key: "b", Fragments: 2}),
			},
			&api.Settings{
				KeyExpr: new("tenant"), Partitioner: new("murmur2"), Keyless: new("sticky"),
				Pins: &api.Pins{Items: []*api.Pin{{Key: "a"}}}, HotKeys: &api.HotKeys{Items: []*api.HotKey{{Key: "b", Fragments: 2}}},
			},
		},
		"placed": {
			[]client.Setting{client.Regions("eu"), client.RegionBy("country"), client.PartitionGroup("orders")},
			&api.Settings{Regions: &api.Regions{Items: []string{"eu"}}, RegionBy: new("country"), PartitionGroup: new("orders")},
		},
		"whole": {
			[]client.Setting{client.MaxDeliveries(2), client.Settings(&api.Settings{Metadata: new("merged")})},
			&api.Settings{MaxDeliveries: new(uint32(2)), Metadata: new("merged")},
		},
	} {
		r.create(r.Entities(), name, c.settings...)
		entity, err := r.Entities().Get(r.ctx, name)
		require.NoError(t, err)
		for field, want := range c.want.ProtoReflect().Range {
			covered[field.Name()] = true
			assert.True(t, want.Equal(entity.Settings.ProtoReflect().Get(field)), "%s of %s", field.Name(), name)
		}
	}
	assert.Len(t, covered, (&api.Settings{}).ProtoReflect().Descriptor().Fields().Len())
}

func TestUpdateChangesOnlyWhatItIsGiven(t *testing.T) {
	r := newRig(t, client.MaxDeliveries(3), client.TimeToLive(time.Hour), client.MaxSize(1<<20), client.RetryDelay(time.Second))
	before, err := r.Queues().Get(r.ctx, "q")
	require.NoError(t, err)
	off := []client.Setting{client.TimeToLive(0), client.MaxSize(0), client.RetryDelay(0)}

	planned, err := r.Queues().Update(r.ctx, "q", append(off, client.ValidateOnly())...)
	require.NoError(t, err)
	unchanged, err := r.Queues().Get(r.ctx, "q")
	require.NoError(t, err)
	assert.True(t, proto.Equal(before.Settings, unchanged.Settings))

	after, err := r.Queues().Update(r.ctx, "q", off...)
	require.NoError(t, err)
	assert.True(t, proto.Equal(planned.Settings, after.Settings))
	assert.EqualValues(t, 3, after.Settings.GetMaxDeliveries())
	assert.Zero(t, after.Settings.TimeToLive.AsDuration())
	assert.Zero(t, after.Settings.RetryDelay.AsDuration())
	assert.Zero(t, after.Settings.GetMaxSizeBytes())

	r.create(r.Queues(), "planned", client.ValidateOnly())
	_, err = r.Queues().Get(r.ctx, "planned")
	requireError(t, err, client.ErrNotFound, surelyFailed)
}
