package rpc

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/busd/busd/api"
)

// must is for calls whose failure would make the rest of a test meaningless.
func must[T any](response T, err error) T {
	if err != nil {
		panic(err)
	}
	return response
}

const subscription = "t/subscriptions/s"

// addSubscription makes a partitioned topic, and a subscription with sessions.
func (r *rig) addSubscription() {
	must(r.CreateEntity(r.ctx, &api.CreateEntityRequest{Name: "t", Kind: api.Kind_KIND_TOPIC, Settings: &api.Settings{Fragments: new(uint32(4))}}))
	must(r.CreateEntity(r.ctx, &api.CreateEntityRequest{Name: subscription, Settings: &api.Settings{Sessions: new(true)}}))
}

func TestPlainCallsCarryASessionAndATransactionThrough(t *testing.T) {
	r := newRig(t)
	r.addSubscription()
	must(r.ChangeRules(r.ctx, &api.ChangeRulesRequest{
		Subscription: subscription, Remove: []string{api.DefaultRule}, Add: []*api.Rule{{Name: "r", Filter: &api.Rule_Sql{Sql: "sys.Label = 'yes'"}}},
	}))
	message := &api.Message{Subject: "yes", SessionId: new("")}
	assert.True(t, must(r.TestRules(r.ctx, &api.TestRulesRequest{Entity: "t", Message: message})).Verdicts[0].Matched)
	assert.Nil(t, must(r.AcceptSession(r.ctx, &api.AcceptSessionRequest{Entity: subscription})).Session)
	must(r.Send(r.ctx, &api.SendRequest{Entity: "t", Messages: []*api.Message{message, message}}))

	accepted := must(r.AcceptSessions(r.ctx, &api.AcceptSessionsRequest{Entity: subscription, Wait: durationpb.New(time.Hour), MaxMessages: 1})).Sessions[0]
	require.Len(t, accepted.Deliveries, 1)
	assert.Equal(t, "yes", accepted.Deliveries[0].Message.GetSubject())
	token := accepted.Session.Token
	session := &api.SessionRequest{Entity: subscription, SessionToken: token}
	assert.Greater(t, must(r.RenewSession(r.ctx, session)).LockedUntilUnixMicros, accepted.Session.LockedUntilUnixMicros)
	assert.Contains(t, must(r.ListSessions(r.ctx, &api.ListSessionsRequest{Entity: subscription})).Sessions[0].Holder, "127.0.0.1:")
	for _, data := range [][]byte{[]byte("state"), {}, nil} {
		must(r.SetSessionState(r.ctx, &api.SetSessionStateRequest{Entity: subscription, SessionToken: token, State: &api.SessionState{Data: data}}))
		assert.Equal(t, data, must(r.GetSessionState(r.ctx, session)).Data)
	}

	open := must(r.BeginTransaction(r.ctx, &api.BeginTransactionRequest{Entity: subscription}))
	must(r.AddToTransaction(r.ctx, &api.AddToTransactionRequest{Token: open.Token, Work: &api.Work{
		Settlements:  []*api.Settlement{{LockToken: accepted.Deliveries[0].LockToken, Action: api.Action_ACTION_DEFER}},
		SessionState: &api.SetSessionStateRequest{SessionToken: token, State: &api.SessionState{Data: []byte("committed")}},
	}}))
	must(r.Commit(r.ctx, &api.CommitRequest{Transaction: &api.CommitRequest_Token{Token: open.Token}, Work: &api.Work{
		SendsVia: []*api.SendRequest{{Entity: "q", Messages: []*api.Message{{Id: "via"}}}},
	}}))
	_, err := r.Rollback(r.ctx, &api.RollbackRequest{Token: open.Token})
	requireStatus(t, err, codes.FailedPrecondition, api.ErrNotAllowed, "committed")
	assert.Equal(t, "committed", string(must(r.GetSessionState(r.ctx, session)).Data))
	assert.Equal(t, "via", must(r.Receive(r.ctx, &api.ReceiveRequest{Entity: "q", Wait: durationpb.New(time.Hour)})).Deliveries[0].Message.Id)

	deferred := &api.ReceiveDeferredRequest{Entity: subscription, SessionToken: token, Delete: true, Sequences: []uint64{accepted.Deliveries[0].Sequence}}
	assert.Equal(t, "yes", must(r.ReceiveDeferred(r.ctx, deferred)).Deliveries[0].Message.Subject)
	_, err = r.ReceiveDeferred(r.ctx, deferred)
	requireStatus(t, err, codes.NotFound, api.ErrMessageNotFound, "not deferred")
	assert.Len(t, must(r.Peek(r.ctx, &api.PeekRequest{Entity: subscription, SessionId: new(""), MaxMessages: 9})).Deliveries, 1)
	assert.Len(t, must(r.Receive(r.ctx, &api.ReceiveRequest{Entity: subscription, SessionToken: token})).Deliveries, 1)

	must(r.CloseSession(r.ctx, session))
	_, err = r.RenewSession(r.ctx, session)
	requireStatus(t, err, codes.FailedPrecondition, api.ErrSessionLockLost, "closed")
}

func TestPlainCallCancelsASchedule(t *testing.T) {
	r := newRig(t)
	sent := r.send(&api.Message{ScheduledAt: timestamppb.New(time.Now().Add(time.Hour))})
	cancel := &api.CancelScheduledRequest{Entity: "q", Sequences: []uint64{sent[0].Sequence}}
	must(r.CancelScheduled(r.ctx, cancel))
	assert.Zero(t, r.counts().Scheduled)
	_, err := r.CancelScheduled(r.ctx, cancel)
	assert.ErrorIs(t, api.AsError(err), api.ErrMessageNotFound)
}

func TestCommitStreamAnswersEachTransaction(t *testing.T) {
	r := newRig(t)
	good := &api.CommitRequest{Transaction: &api.CommitRequest_Id{Id: make([]byte, 16)}, Entity: "q", Work: &api.Work{Sends: []*api.Message{{}}}}
	stream := must(r.CommitStream(r.ctx))
	require.NoError(t, stream.Send(&api.CommitFrame{Commits: []*api.CommitRequest{good, {}, good}}))
	responses := must(stream.Recv()).Responses
	assert.ErrorIs(t, responses[1].Error, api.ErrInvalidArgument)
	assert.Equal(t, responses[0].Results[0].Sequence, responses[2].Results[0].Sequence)
	assert.EqualValues(t, 1, r.counts().Active)
}

func TestDrainEndsThoseWhoWaitForACreditOrASession(t *testing.T) {
	r := newRig(t)
	r.addSubscription()
	silent := must(r.ReceiveStream(r.ctx))
	// As a stream, so that the call has begun before the next on this connection is answered.
	accepting := must(r.conn.NewStream(r.ctx, &api.Messaging_ServiceDesc.Streams[0], api.Messaging_AcceptSession_FullMethodName))
	require.NoError(t, accepting.SendMsg(&api.AcceptSessionRequest{Entity: subscription, Wait: durationpb.New(time.Hour)}))
	require.NoError(t, accepting.CloseSend())
	r.send(&api.Message{})

	r.server.Stop()
	_, err := silent.Recv()
	requireStatus(t, err, codes.Unavailable, api.ErrUnavailable, "shutting down")
	requireStatus(t, accepting.RecvMsg(&api.AcceptSessionResponse{}), codes.Unavailable, api.ErrUnavailable, "shutting down")
}
