package client_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/busd/busd/client"
)

func sale(id string, amount int) *client.Message {
	return &client.Message{ID: id, SessionID: "till", Subject: "sale", Properties: client.Properties{"amount": client.ValueOf(amount)}}
}

func (r *rig) publish(messages ...*client.Message) {
	r.t.Helper()
	_, err := r.Sender("t").SendBatch(r.ctx, messages)
	require.NoError(r.t, err)
}

func TestRulesSelectForSubscriptions(t *testing.T) {
	forLayouts(t, func(t *testing.T, layout client.Setting) {
		r := newRig(t)
		r.create(r.Topics(), "t", layout)
		subscriptions := r.Subscriptions("t")
		large := client.SQLRule("large", "amount > @limit")
		large.Parameters, large.Action = client.Properties{"limit": client.ValueOf(100)}, "SET tier = 'gold'"
		r.create(subscriptions, "all", client.Sessions())
		r.create(subscriptions, "large", client.Rules(large))
		r.create(subscriptions, "none", client.Rules())

		r.publish(sale("a", 5), sale("b", 500))
		_, err := r.ChangeRules(r.ctx, "t/subscriptions/large", []string{"large"},
			client.CorrelationRule("seven", &client.Correlation{Subject: new("sale"), Properties: client.Properties{"amount": client.ValueOf(7)}}))
		require.NoError(t, err)
		r.publish(sale("c", 500), sale("d", 7))

		assert.Empty(t, r.storedIn("t/subscriptions/none"))
		selected := r.fetch(r.Receiver("t/subscriptions/large"), "b", "d")
		assert.Equal(t, "gold", selected[0].Properties["tier"].GetText())
		_, err = r.Begin("t/subscriptions/large").Complete(selected...).SendVia("q", &client.Message{ID: "seen"}).Commit(r.ctx)
		require.NoError(t, err)
		r.fetch(r.Receiver("q"), "seen")

		s, err := r.AcceptNextSession(r.ctx, "t/subscriptions/all", 0)
		require.NoError(t, err)
		assert.NotContains(t, r.fetch(s, "a", "b", "c", "d")[1].Properties, "tier")
	})
}

func TestRulesCanBeTriedWithoutSending(t *testing.T) {
	r := newRig(t)
	r.create(r.Topics(), "t")
	r.create(r.Subscriptions("t"), "s", client.Rules(
		client.SQLRule("broken", "amount / 0 = 1"), client.SQLRule("large", "amount > 100"), client.SQLRule("small", "amount < 100")))
	verdicts, err := r.TestRules(r.ctx, "t/subscriptions/s", sale("a", 250))
	require.NoError(t, err)
	require.Len(t, verdicts, 3)
	assert.True(t, verdicts[0].Failed)
	assert.True(t, verdicts[1].Matched)
	assert.False(t, verdicts[2].Matched)
	assert.Contains(t, verdicts[2].Reason, "250")
	assert.Empty(t, r.storedIn("t/subscriptions/s"))
	assert.Empty(t, r.storedIn("t/subscriptions/s", client.DeadLetters()))
}

func TestEachKindIsManagedApart(t *testing.T) {
	r := newRig(t)
	r.create(r.Topics(), "t")
	r.create(r.Topics(), "u")
	r.create(r.Subscriptions("t"), "s")
	r.create(r.Entities(), "u/subscriptions/s")
	names := func(kind client.Entities) (names []string) {
		entities, err := kind.List(r.ctx)
		require.NoError(t, err)
		for _, e := range entities {
			names = append(names, e.Name)
		}
		return names
	}

	_, err := r.Subscriptions("t").Create(r.ctx, "bad", client.Rules(client.SQLRule("r", "amount >")))
	requireError(t, err, client.ErrInvalidArgument, surelyFailed)
	_, err = r.Subscriptions("t").Update(r.ctx, "s", client.Rules())
	requireError(t, err, client.ErrInvalidArgument, surelyFailed, "ChangeRules")
	_, err = r.Queues().Delete(r.ctx, "t")
	require.Error(t, err)
	assert.Equal(t, []string{"q"}, names(r.Queues()))
	assert.Equal(t, []string{"t", "u"}, names(r.Topics()))
	assert.Equal(t, []string{"t/subscriptions/s"}, names(r.Subscriptions("t")))

	_, err = r.Topics().Delete(r.ctx, "t")
	require.NoError(t, err)
	assert.Equal(t, []string{"q", "u", "u/subscriptions/s"}, names(r.Entities()))
}
