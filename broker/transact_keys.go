package broker

import (
	"fmt"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/routing"
	"github.com/busd/busd/txn"
)

func transactionKey(route routing.Route, send bool) txn.Key {
	return txn.Key{Text: route.Key, Keyed: route.Keyed, Send: send, Spread: route.Spread, Unordered: route.Unordered, Strand: route.Strand}
}

// storedKey gives the key of a message that a fragment stored with a hash of it, and shares no memory with the message.
func (v *version) storedKey(index uint32, m *api.Message, hash uint32) txn.Key {
	route, err := v.table.RouteFrom(index, m)
	if err != nil || v.Routing.KeyExpr != "" && api.KeyHash(route.Key) != hash {
		// A rule or a receiver has changed what the expression reads, and only the hash is left.
		return txn.Key{Text: fmt.Sprintf("the key with hash %x", hash), Keyed: hash != 0}
	}
	route.Key, route.Strand = strings.Clone(route.Key), strings.Clone(route.Strand)
	return transactionKey(route, false)
}

// errElsewhere is for a direct send that has the transaction's key, and yet another fragment.
func (v *version) errElsewhere() *api.Error {
	if v.table.SenderChooses() {
		return api.ErrNotAllowed.Withf("a transaction's direct sends must all name one fragment, and that of what it settles")
	}
	return api.ErrNotAllowed.Withf("a rule's action or a receiver has changed the session id or property that its messages were routed by; use send-via")
}

var errViaFragment = api.ErrNotAllowed.Withf("a message that is sent via an entity cannot name its fragment")
