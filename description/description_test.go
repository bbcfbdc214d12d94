package description

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
)

const queue = api.Kind_KIND_QUEUE

func TestPeriods(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"PT0.001S": time.Millisecond, "PT1M": time.Minute, "P400DT1H2M3.5S": 400*24*time.Hour + time.Hour + 2*time.Minute + 3500*time.Millisecond,
	} {
		got, err := parsePeriod(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, text, FormatDuration(got))
	}
	for _, forever := range []string{never, "PT153722867M16S", "PT256204778H48M5.4775807S", "P1000Y"} {
		got, err := parsePeriod(forever)
		require.NoError(t, err)
		assert.Zero(t, got)
	}
	for _, bad := range []string{"", "P", "PT0S", "-P1000Y", "60"} {
		_, err := parsePeriod(bad)
		assert.Error(t, err, bad)
	}
}

func TestAnUpdateResetsWhatItLeavesOut(t *testing.T) {
	chosen, mistakes := Description{
		"EnablePartitioning": "true", "MaxSizeInMegabytes": "2", "RequiresDuplicateDetection": "true", "DuplicateDetectionHistoryTimeWindow": "PT1M",
		"LockDuration": "PT5S", "MaxDeliveryCount": "2.0", "DefaultMessageTimeToLive": "P1D", "DeadLetteringOnMessageExpiration": "true",
		"AutoDeleteOnIdle": "P1D", "ForwardTo": "https://host:1/a/b", "ForwardDeadLetteredMessagesTo": "c", "Status": "Disabled", "UserMetadata": "m",
	}.Settings(queue)
	require.Empty(t, mistakes)
	old, err := catalog.NewSettings(queue, chosen)
	require.NoError(t, err)
	assert.Equal(t, "a/b", old.GetForwardTo())

	changes, mistakes := Description{}.Changes(&api.Entity{Kind: queue, Settings: old})
	require.Empty(t, mistakes)
	got, err := catalog.ChangeSettings(queue, old, changes)
	require.NoError(t, err)
	want, err := catalog.NewSettings(queue, &api.Settings{
		Fragments: new(uint32(Partitions)), MaxSizeBytes: new(uint64(Partitions * 2 << 20)), DedupWindow: durationpb.New(time.Minute),
	})
	require.NoError(t, err)
	assert.True(t, proto.Equal(want, got), "%v", got)
}
