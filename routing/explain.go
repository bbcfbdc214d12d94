package routing

import (
	"fmt"
	"strings"

	"github.com/busd/busd/api"
)

// Explain words the steps by which a message got its route.
func (t *Table) Explain(m *api.Message, r Route) (steps []string) {
	say := func(format string, args ...any) { steps = append(steps, fmt.Sprintf(format, args...)) }
	in := t.regions.byName[r.Region]
	if in != nil {
		say("Its region is %s, which has %s.", in.Name, listed(in.Fragments))
	}
	var computed string
	if t.keyExpr != nil {
		if computed, _ = t.keyExpr.Key(m); computed == "" { // it has not failed, since there is a route
			say("The key expression %s gives nothing.", t.stored.KeyExpr)
		}
	}
	switch {
	case computed != "":
		say("The key expression %s gives %q.", t.stored.KeyExpr, r.Key)
	case m.SessionId != nil:
		say("The key is its session id, %q.", r.Key)
	case m.PartitionKey != "":
		say("The key is its partition key, %q.", r.Key)
	case r.Keyed:
		say("The key is its id, %q, since duplicate detection is on.", r.Key)
	default:
		say("It has no key.")
	}
	p := t.poolOf(r.Key)
	if p.pin != nil {
		say("The pin of %s has %s.", p.pin.Label(), listed(in.number(p.fragments)))
	}
	switch {
	case m.Fragment != nil:
		say("It names fragment %d.", r.Fragment)
	case t.Plain():
		say("There is only one fragment.")
	case !r.Fixed:
		say("Such messages go round the shared fragments that are up.")
	case r.Unordered:
		say("It is a hot key, spread without order over %s. The id %q chooses.", listed(in.number(t.localHomes(r.Key))), m.Id)
	case r.Spread:
		say("It is a hot key, spread over %s by %s, which gives %q.", listed(in.number(t.localHomes(r.Key))), t.spreads[r.Key].By, r.Strand)
	case p.partitioner != nil:
		say("The partitioner %s gives it %d, of %d fragments.", t.stored.Partitioner, r.Fragment, len(p.fragments))
	case len(p.fragments) > 1:
		say("Its hash is in slot %d of %d, which fragment %d has.", api.SlotOf(r.Key), api.Slots, r.Fragment)
	}
	return steps
}

func listed(fragments []uint32) string {
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(fragments), "[]"), " ", ", ")
	if len(fragments) == 1 {
		return "fragment " + list
	}
	return "fragments " + list
}
