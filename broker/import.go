package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/busd/busd/api"
	"github.com/busd/busd/fragment"
	"github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/internal/wire"
	"github.com/busd/busd/routing"
)

// importTurn is how many keyless messages in a row go to one fragment.
const importTurn = 64

// Import stores messages as a peek listed them. To a fragment an import is an outbox
// whose position it remembers, so a request that is sent again stores nothing twice.
func (b *Broker) Import(request *api.ImportRequest) (*api.ImportResponse, error) {
	r, err := b.subqueue(request.Entity, request.Subqueue)
	if err != nil {
		return nil, err
	}
	root := r.entity.root()
	if err := cmp.Or(checkImport(request), api.OrNil(root.checkSendable())); err != nil {
		return nil, err
	}
	r.entity.touch()
	v, closed := root.awaitRouting()
	source, tried := slices.Concat([]byte("import"), request.Id), &attempts{}
	if b.changedSince(v.Routing.Since) {
		tried.routedBy = new(uint32(0))
	}
	if err := cmp.Or(closed, tried.follow(root, v, source)); err != nil {
		return nil, err.Unsure()
	}
	room := root.quota()
	defer room.release()

	response, parts := &api.ImportResponse{}, map[uint32]*part{}
	var m api.Message
	for i, d := range request.Deliveries {
		position := request.Offset + uint64(i) + 1
		if tried.decided[position] != nil {
			continue
		}
		encoded, route, refusal := r.inspectImport(v, d, &m)
		if refusal != nil {
			response.Failures = append(response.Failures, &api.Failure{Index: uint32(i), Error: refusal})
			continue
		}
		if err := room.claim(len(encoded)); err != nil {
			return nil, err
		}
		index := route.Fragment
		if !route.Fixed { // not by health, so that a second attempt finds the record of the first
			index = route.Among[position/importTurn%uint64(len(route.Among))]
		}
		if parts[index] == nil {
			parts[index] = &part{Batch: fragment.Batch{Fragment: root.id(index), Timed: true, Transfer: &fragmentpb.Transfer{
				Source: source, Oldest: request.Offset + 1, Import: &fragmentpb.Import{List: &fragmentpb.List{Consumer: r.list.Consumer, Kind: uint64(r.list.Kind)}},
			}}}
		}
		parts[index].addImported(position, d)
		parts[index].add(v, route, &m, encoded, i)
	}

	var pending sync.WaitGroup
	root.submit(slices.Collect(maps.Values(parts)), &pending)
	pending.Wait()
	for index, p := range parts {
		failure := p.err
		for _, outcome := range p.outcomes {
			failure = cmp.Or(failure, outcome.Err)
		}
		if failure == nil {
			continue
		}
		if root.slot(index).expectsAnother(failure) || failure.Is(api.ErrRerouted) {
			failure = api.ErrUnavailable.Withf("its leader or routing has changed; send the request again")
		}
		return nil, root.blame(index, failure).Unsure()
	}
	return response, nil
}

func checkImport(request *api.ImportRequest) error {
	if len(request.Id) != senderIDBytes || request.Offset > 1<<62 {
		return api.ErrInvalidArgument.Withf("an import needs an id of %d bytes, and an offset that counts its messages", senderIDBytes)
	}
	return api.CheckBatch(len(request.Deliveries), request.SizeVT())
}

func (p *part) addImported(position uint64, d *api.Delivery) {
	t := p.Transfer
	origin := d.Sequence
	if fragment.Kind(t.Import.List.Kind) == fragment.TransferDeadLetters {
		origin = d.EnqueuedSequence // by which a redrive tells those that were only sent via the entity, and are not for it
	}
	t.Positions, t.Origins = append(t.Positions, position), append(t.Origins, origin)
	t.Import.As = append(t.Import.As, &api.Delivery{
		State: d.State, DueUnixMicros: d.DueUnixMicros, DeliveryCount: d.DeliveryCount, DeadLetteredUnixMicros: d.DeadLetteredUnixMicros,
		DeadLetterReason: d.DeadLetterReason, DeadLetterDescription: d.DeadLetterDescription, DeadLetterSource: d.DeadLetterSource,
	})
}

// inspectImport checks a message against the subqueue, and routes it.
func (r *Receiver) inspectImport(v *version, d *api.Delivery, m *api.Message) ([]byte, routing.Route, *api.Error) {
	encoded, err := marshal(d.GetMessage())
	if err == nil {
		err = cmp.Or(decodeMessage(encoded, int(v.Settings.GetMaxMessageBytes()), m, wire.All), r.checkImportedState(d, m), checkImportedHistory(d))
	}
	if err != nil {
		return nil, routing.Route{}, err
	}
	// Where senders choose, a key's later messages will go where its earlier ones were.
	if v.table.SenderChooses() && m.Fragment == nil && d.Sequence != 0 {
		m.Fragment = new(api.FragmentOf(d.Sequence))
		if route, err := v.route(m); err == nil {
			return encoded, route, nil
		}
		m.Fragment = nil
	}
	route, err := v.route(m)
	return encoded, route, err
}

func (r *Receiver) checkImportedState(d *api.Delivery, m *api.Message) *api.Error {
	const active, scheduled = api.MessageState_MESSAGE_STATE_ACTIVE, api.MessageState_MESSAGE_STATE_SCHEDULED
	e, dead := r.entity, r.list.Kind != fragment.Main
	switch kind := e.definition().Kind; {
	case api.MessageState_name[int32(d.State)] == "":
		return api.ErrInvalidArgument.Withf("there is no state %d", d.State)
	case kind == api.Kind_KIND_TOPIC && (r.list.Kind == fragment.DeadLetters || d.State != active && d.State != scheduled):
		return api.ErrNotAllowed.Withf("%q is a topic, and only its subscriptions hold dead, deferred and retrying messages", e.name())
	case dead && d.State != active:
		return api.ErrInvalidArgument.Withf("a dead letter is never scheduled, deferred or retrying")
	case dead:
		return nil
	case kind == api.Kind_KIND_SUBSCRIPTION && d.State == scheduled:
		return api.ErrNotAllowed.Withf("%q is a subscription, and only its topic holds scheduled messages", e.name())
	case d.State == scheduled && m.ScheduledAt == nil:
		return api.ErrInvalidArgument.Withf("a scheduled message needs its scheduled time")
	}
	return e.checkFit(m)
}

func checkImportedHistory(d *api.Delivery) *api.Error {
	if d.DeliveryCount > 1<<31 || d.DeadLetteredUnixMicros < 0 {
		return api.ErrInvalidArgument.Withf("the delivery count, or the time of dead-lettering, is out of range")
	}
	return cmp.Or(
		checkText("dead-letter reason", d.DeadLetterReason, api.MaxReasonChars),
		checkText("dead-letter description", d.DeadLetterDescription, api.MaxReasonChars),
		checkText("dead-letter source", d.DeadLetterSource, 2*api.MaxNameChars),
	)
}
