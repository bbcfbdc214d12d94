package broker

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/api"
)

// numbered are scattered messages with a property n.
func numbered(prefix string, count int) []*api.Message {
	messages := scattered(prefix, count)
	for i, m := range messages {
		m.Body, m.Properties = fmt.Append(nil, "body ", i, "."), map[string]*api.Value{"n": api.ValueOf(int32(i))}
	}
	return messages
}

func (n *node) findAll(request *api.FindRequest, pageSize int) (found []*api.Delivery, scan *api.Scan) {
	n.t.Helper()
	for {
		page, err := n.Find(n.t.Context(), request, pageSize)
		require.NoError(n.t, err)
		require.LessOrEqual(n.t, len(page.Deliveries), pageSize)
		if found, request.Cursor = append(found, page.Deliveries...), page.Cursor; len(page.Cursor) == 0 {
			return found, page.Scan
		}
	}
}

func (n *node) countAll(request *api.CountMessagesRequest) *api.CountMessagesResponse {
	n.t.Helper()
	for {
		totals, err := n.CountMessages(n.t.Context(), request)
		require.NoError(n.t, err)
		if request.Cursor = totals.Cursor; len(totals.Cursor) == 0 {
			return totals
		}
	}
}

func TestFindPagesThroughEveryFragmentAndPurgeTakesTheSame(t *testing.T) {
	inEachShape(t, func(t *testing.T, n *node) {
		n.addQueue("q", nil)
		n.post("q", numbered("m", 20)...)
		n.post("q", n.scheduled(time.Hour, numbered("s", 4)...)...)
		thirds := &api.Selection{Where: "n % 3 = 0"}
		found, scan := n.findAll(&api.FindRequest{Entity: "q", Selection: thirds}, 2)
		require.ElementsMatch(t, []string{"m0", "m3", "m6", "m9", "m12", "m15", "m18", "s0", "s3"}, n.ids(found))
		require.EqualValues(t, 24, scan.Scanned)
		found, _ = n.findAll(&api.FindRequest{Entity: "q", Selection: &api.Selection{BodyContains: []byte("y 17.")}}, 2)
		require.Equal(t, []string{"m17"}, n.ids(found))

		purge := func(selection *api.Selection, dryRun bool) uint64 {
			response, err := n.PurgeEntity(t.Context(), &api.PurgeEntityRequest{Name: "q", Selection: selection, DryRun: dryRun})
			require.NoError(t, err)
			return response.Purged
		}
		require.EqualValues(t, 7, purge(thirds, true))
		require.EqualValues(t, 7, purge(thirds, false))
		thirds.States = []api.MessageState{api.MessageState_MESSAGE_STATE_SCHEDULED}
		require.EqualValues(t, 2, purge(thirds, false))
		n.awaitCounts("q", &api.Counts{Active: 13, Scheduled: 2})
	})
}

func TestCountTellsApartSoManyReasons(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.create(nil)
	n.post("q", numbered("m", api.MaxReasonGroups+4)...)
	all := settlements(api.Action_ACTION_DEAD_LETTER, n.take("q", mainQueue, nil, 1000)...)
	for i, s := range all {
		s.DeadLetterReason = fmt.Sprint("reason ", i)
	}
	all[len(all)-1].DeadLetterReason = "reason 7"
	settling, err := n.Settle(&api.SettleRequest{Entity: "q", Settlements: all})
	require.NoError(t, err)
	require.Empty(t, settling.Wait())

	totals := n.countAll(&api.CountMessagesRequest{Entity: "q", Subqueue: deadLetters})
	require.Len(t, totals.Groups, api.MaxReasonGroups)
	require.Equal(t, "reason 7", totals.Groups[0].Reason)
	require.EqualValues(t, 2, totals.Groups[0].Count)
	require.EqualValues(t, 3, totals.Ungrouped)
}

func TestSearchRefusesBadRequestsAndNamesFragmentsThatAreDown(t *testing.T) {
	t.Parallel()
	n := newTimedNode(t)
	n.width = 4
	queue := n.addQueue("q", nil)
	n.addTopic("t", nil)
	n.post("q", numbered("m", 8)...)
	first, err := n.Find(t.Context(), &api.FindRequest{Entity: "q"}, 1)
	require.NoError(t, err)
	for says, request := range map[string]*api.FindRequest{
		"filter":          {Entity: "q", Selection: &api.Selection{Where: "n >"}},
		"states":          {Entity: "q", Selection: &api.Selection{States: []api.MessageState{9}}},
		"text to find":    {Entity: "q", Selection: &api.Selection{BodyContains: make([]byte, api.MaxSoughtBytes+1)}},
		"is a topic":      {Entity: "t", Subqueue: deadLetters},
		"cursor":          {Entity: "q", Cursor: []byte("x")},
		"this subqueue":   {Entity: "q", Subqueue: deadLetters, Cursor: first.Cursor},
		`subqueue of "t"`: {Entity: "t", Cursor: first.Cursor},
	} {
		_, err := n.Find(t.Context(), request, 1)
		require.ErrorContains(t, err, says)
	}
	_, err = n.Find(ended(), &api.FindRequest{Entity: "q"}, 1)
	require.ErrorIs(t, err, api.ErrCanceled)

	n.setEnabled(queue.Fragments[0].Store, false)
	found, scan := n.findAll(&api.FindRequest{Entity: "q"}, 100)
	require.Len(t, found, 4)
	require.Len(t, scan.UnavailableFragments, 2)
	require.True(t, slices.Contains(scan.UnavailableFragments, 0))
}
