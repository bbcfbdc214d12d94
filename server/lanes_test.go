package server

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

func TestOneSenderKeepsOrderWhileAClustersLayoutChanges(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, openSite(t, Config{DataDir: dir, Stores: 3}).node.Close())
	s, ctx := grow(t, dir)[0], t.Context()
	s.queue("q", client.Fragments(2))
	const tenants = 16
	sender, receiver := s.Sender("q"), s.Receiver("q")
	var pending []*client.Pending
	send := func(key func(n int) string) {
		for range 200 {
			n := len(pending)
			pending = append(pending, sender.SendAsync(ctx, &client.Message{ID: strconv.Itoa(n), PartitionKey: key(n)}))
		}
	}
	requireInOrder := func() {
		for _, p := range pending {
			got(p.Wait(ctx))(t)
		}
		var rounds [tenants]int
		for left := len(pending); left > 0; {
			messages := got(receiver.Fetch(ctx, left, backupPatience))(t)
			require.NotEmpty(t, messages)
			for _, m := range messages {
				n := got(strconv.Atoi(m.ID))(t)
				require.Equal(t, rounds[n%tenants], n/tenants)
				rounds[n%tenants]++
			}
			require.NoError(t, receiver.Settle(ctx, client.Complete, messages...))
			left -= len(messages)
		}
		pending = nil
	}

	tenant := func(n int) string { return fmt.Sprintf("%02d", n%tenants) }
	send(tenant)
	got(s.Queues().Resize(ctx, "q", 6))(t)
	send(tenant)
	got(s.Queues().Update(ctx, "q", client.AddPin(&client.Pin{Key: "0", Prefix: true})))(t)
	send(tenant)
	requireInOrder()

	require.NoError(t, receiver.Close(ctx))
	got(s.Queues().Delete(ctx, "q"))(t)
	s.queue("q", client.Fragments(4), client.KeyExpr("prefix(key, 2)"))
	receiver = s.Receiver("q")
	// A send by the old layout is refused, which is how the sender learns of the new one.
	require.Eventually(t, func() bool {
		_, err := sender.Send(ctx, &client.Message{ScheduledAt: time.Now().Add(time.Hour)})
		return err == nil
	}, backupPatience, time.Millisecond)
	send(func(n int) string { return fmt.Sprint(tenant(n), "/", n) })
	requireInOrder()
}
