package catalog

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

const queue, topic, subscription = api.Kind_KIND_QUEUE, api.Kind_KIND_TOPIC, api.Kind_KIND_SUBSCRIPTION

func TestDefaults(t *testing.T) {
	s, err := NewSettings(queue, nil)
	require.NoError(t, err)
	assert.EqualValues(t, 1, s.GetFragments())
	assert.Equal(t, time.Minute, s.LockDuration.AsDuration())
	assert.EqualValues(t, 10, s.GetMaxDeliveries())
	assert.Zero(t, s.DedupWindow.AsDuration())
	assert.EqualValues(t, 1<<20, s.GetMaxMessageBytes())
}

func TestSettingsMayReachTheirLimits(t *testing.T) {
	_, err := NewSettings(queue, &api.Settings{
		Fragments: new(uint32(256)), LockDuration: durationpb.New(24 * time.Hour), MaxDeliveries: new(uint32(1)),
		DedupWindow: durationpb.New(time.Second), MaxMessageBytes: new(uint32(100 << 20)),
	})
	assert.NoError(t, err)
}

func TestEveryBadSettingIsReportedAtOnce(t *testing.T) {
	_, err := NewSettings(queue, &api.Settings{
		Fragments: new(uint32(257)), LockDuration: durationpb.New(0), MaxDeliveries: new(uint32(0)),
		DedupWindow: durationpb.New(8 * 24 * time.Hour), MaxMessageBytes: new(uint32(100<<20 + 1)),
	})
	assert.ErrorIs(t, err, api.ErrInvalidArgument)
	for _, says := range []string{
		"fragments is 257, and must be from 1 to 256",
		"lock duration is 0s, and must be from 1s to 1d",
		"max deliveries is 0, and must be from 1 to",
		"dedup window is 8d, and must be from 1s to 7d",
		"max message size is 104,857,601 bytes, and must be from 1.0 KiB to 100 MiB",
	} {
		assert.ErrorContains(t, err, says)
	}
}

func TestSettingsDependOnTheKind(t *testing.T) {
	for says, c := range map[string]struct {
		kind   api.Kind
		chosen *api.Settings
	}{
		"a topic has no setting lock duration":               {topic, &api.Settings{LockDuration: durationpb.New(time.Minute)}},
		"a subscription has no setting max size bytes":       {subscription, &api.Settings{MaxSizeBytes: new(uint64(1))}},
		"a queue has no setting dead letter on filter error": {queue, &api.Settings{DeadLetterOnFilterError: new(true)}},
		"a topic cannot be receive-disabled":                 {topic, &api.Settings{Status: new(api.Status_STATUS_RECEIVE_DISABLED)}},
		"a subscription cannot be send-disabled":             {subscription, &api.Settings{Status: new(api.Status_STATUS_SEND_DISABLED)}},
		"with sessions cannot forward":                       {queue, &api.Settings{Sessions: new(true), ForwardTo: new("x")}},
		"retry factor is NaN":                                {queue, &api.Settings{RetryFactor: new(math.NaN())}},
		"time to live is":                                    {topic, &api.Settings{TimeToLive: durationpb.New(-time.Second)}},
	} {
		_, err := NewSettings(c.kind, c.chosen)
		assert.ErrorContains(t, err, says)

		defaults := defaultSettings(c.kind)
		_, err = ChangeSettings(c.kind, defaults, defaults)
		assert.NoError(t, err, "what is read can be written back")
	}
}

func TestUnknownSettingIsRefused(t *testing.T) {
	var chosen api.Settings
	require.NoError(t, chosen.UnmarshalVT([]byte{0xf8, 0x07, 1})) // field 127
	_, err := NewSettings(queue, &chosen)
	assert.ErrorContains(t, err, "unknown to this busd")
}

func TestChangeSettings(t *testing.T) {
	old, err := NewSettings(queue, &api.Settings{Fragments: new(uint32(4)), DedupWindow: durationpb.New(time.Minute)})
	require.NoError(t, err)

	changed, err := ChangeSettings(queue, old, &api.Settings{Fragments: new(uint32(4)), DedupWindow: durationpb.New(time.Hour)})
	require.NoError(t, err)
	assert.Equal(t, time.Hour, changed.DedupWindow.AsDuration())
	assert.Equal(t, time.Minute, changed.LockDuration.AsDuration())
	assert.Equal(t, time.Minute, old.DedupWindow.AsDuration(), "the old settings are shared, and must not change")

	_, err = ChangeSettings(queue, old, &api.Settings{DedupWindow: durationpb.New(0)})
	assert.ErrorContains(t, err, "cannot be turned on or off")
	_, err = ChangeSettings(queue, defaultSettings(queue), &api.Settings{DedupWindow: durationpb.New(time.Hour)})
	assert.ErrorContains(t, err, "cannot be turned on or off")
}
