package txn

import (
	"cmp"

	"github.com/busd/busd/api"
)

// IDBytes is the size of a transaction's id, and of its token.
const IDBytes = 16

// CheckWork refuses work that is over a transaction's limits.
func CheckWork(work *api.Work) *api.Error { return measure(work).check() }

type size struct{ items, bytes int }

func measure(work *api.Work) size {
	items := len(work.GetSettlements()) + len(work.GetSends())
	for _, via := range work.GetSendsVia() {
		items += max(len(via.Messages), 1)
	}
	return size{items, work.SizeVT()}
}

func (s size) check() *api.Error {
	if s.items > api.MaxTransactionItems {
		return api.ErrTooLarge.Withf("the transaction has %d sends and settlements, limit is %d", s.items, api.MaxTransactionItems)
	}
	if s.bytes > api.MaxTransactionBytes {
		return api.ErrTooLarge.Withf("the transaction is %s", api.OverLimit(s.bytes, api.MaxTransactionBytes))
	}
	return nil
}

func merge(into, more *api.Work) {
	into.Settlements = append(into.Settlements, more.GetSettlements()...)
	into.Sends = append(into.Sends, more.GetSends()...)
	into.SendsVia = append(into.SendsVia, more.GetSendsVia()...)
	into.SessionState = cmp.Or(more.GetSessionState(), into.SessionState)
}

// A Key is the routing key of one part of a transaction.
type Key struct {
	Text  string
	Keyed bool
	// Send is set for a direct send, and not for a settlement or session state.
	Send bool
	// A key that is Spread lies on one fragment only for each Strand or, if Unordered, for each message.
	Spread, Unordered bool
	Strand            string
}

// CheckKeys applies the rule for a partitioned entity: all parts share one key,
// unless the only one is a settlement. It looks at keys and not at fragments, so
// that whether a transaction is refused never depends on which keys happen to collide.
func CheckKeys(keys []Key) *api.Error {
	const way = "; use send-via for other keys"
	for _, key := range keys {
		switch {
		case !key.Keyed && key.Send:
			return api.ErrNotAllowed.Withf("a send in a transaction on a partitioned entity needs a session id or partition key" + way)
		case key.Unordered && (key.Send || len(keys) > 1):
			return api.ErrNotAllowed.Withf("the hot key %q is spread without order, so a transaction can settle one of its messages, and must send by send-via", key.Text)
		case len(keys) == 1:
		case !key.Keyed:
			return api.ErrNotAllowed.Withf("a message without a key must be the only one that its transaction settles or sends directly" + way)
		case key.Text != keys[0].Text:
			return api.ErrNotAllowed.Withf("a transaction on a partitioned entity has one key, and this has %q and %q"+way, keys[0].Text, key.Text)
		case key.Strand != keys[0].Strand:
			return api.ErrNotAllowed.Withf("the hot key %q is spread by an expression, of which a transaction has one value, and this has %q and %q"+way,
				key.Text, keys[0].Strand, key.Strand)
		}
	}
	return nil
}
