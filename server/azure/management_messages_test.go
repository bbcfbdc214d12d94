package azure

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/amqp"
	"github.com/busd/busd/api"
)

func TestBatchDeleteLeavesNewerMessagesToTheirSessionsLinkInOrder(t *testing.T) {
	const requests, replies, session, messages = 0, 1, 2, 200
	s := newServer(t)
	_, err := s.Broker.CreateEntity(&api.CreateEntityRequest{Name: "ordered", Settings: &api.Settings{Sessions: new(true), LockDuration: durationpb.New(time.Hour)}})
	require.NoError(t, err)
	var sent []*api.Message
	for i := range messages {
		sent = append(sent, &api.Message{Id: fmt.Sprint(i), SessionId: new("s")})
	}
	_, err = s.Broker.Send("ordered", sent)
	require.NoError(t, err)

	p, node := connect(t, s), str("ordered/"+managementNode)
	p.attachSender(requests, composite(target, node))
	p.attachReceiver(replies, composite(source, node), nil)
	filter := object(sessionFilter, (*amqp.Encoder).Symbol, func(e *amqp.Encoder) { e.String("s") })
	p.put(attaches, nil, str("session"), u(session), flag(true), u(1), nil, composite(source, str("ordered"), nil, nil, nil, nil, nil, nil, filter), composite(target))
	askForOne := func(handle, received uint32) {
		p.put(flows, nil, u(0), u(1<<20), u(0), u(1<<20), u(handle), u(received), u(1))
	}
	var asked, received uint32
	askToDelete := func() {
		longAgo := amqp.Encode(func(e *amqp.Encoder) { e.Time(time.UnixMilli(math.MinInt64 / 999)) }) // whose microseconds overflow
		head := amqp.Encode(func(e *amqp.Encoder) {
			e.Message(&amqp.Message{ApplicationProperties: mapOf(str("operation"), str(microsoft+"batch-delete-messages"))})
		})
		askForOne(replies, asked)
		p.put(transfers, slices.Concat(head, valueSection(mapOf(str("session-id"), str("s"), str("message-count"), u(1), str("enqueued-time-utc"), longAgo))),
			u(requests), u(asked), nil, nil, flag(true))
		asked++
	}

	// Once the link has had a message it holds the session. From then on a request is always under way.
	for askForOne(session, 0); received < messages; {
		var m amqp.Message
		require.NoError(t, m.Parse(p.await(transfers).payload))
		if status, isReply := m.ApplicationProperties.Get("statusCode").Int(); isReply {
			require.EqualValues(t, noContent.status, status)
			askToDelete()
			continue
		}
		require.Equal(t, fmt.Sprint(received), m.Properties[amqp.MessageID].Text())
		if received++; asked == 0 {
			askToDelete()
		}
		askForOne(session, received)
	}
}
