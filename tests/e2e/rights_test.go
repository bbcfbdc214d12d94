package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/busd/busd/api"
	"github.com/busd/busd/sas"
)

// An attempt is a request, or a stream's frames, and the callers that may make it.
type attempt struct {
	allowed string
	frames  []proto.Message
}

func try(allowed string, frames ...proto.Message) attempt { return attempt{allowed, frames} }

// Callers are named for their rights, and for the entity if their key or token is only for one.
const (
	operators = "manage"
	managers  = operators + " manage@q"
	senders   = managers + " send both send@q both/q"
	listeners = managers + " listen both listen@q both/q"
	users     = senders + " " + listeners
	workers   = managers + " both both/q"
	// The subscription is t/subscriptions/s.
	subscribers = "manage listen both listen@t both/s"
	keyHolders  = users + " " + subscribers + " monitor manage@other"
)

// attempts are on the queue q, unless they say otherwise. None takes away what a later one needs.
func attempts(openTransaction []byte) map[protoreflect.Name][]attempt {
	const q, s = "q", "t/subscriptions/s"
	other, messages := "other", []*api.Message{{}}
	settles, sends := &api.Work{Settlements: []*api.Settlement{{}}}, &api.Work{Sends: messages}
	works := map[*api.Work]string{
		{}: users, settles: listeners, sends: senders,
		{SessionState: &api.SetSessionStateRequest{Entity: other}}:   listeners,
		{Settlements: settles.Settlements, Sends: messages}:          workers,
		{SendsVia: []*api.SendRequest{{Entity: q}}}:                  senders,
		{SendsVia: []*api.SendRequest{{Entity: q}, {Entity: other}}}: "manage send both",
	}
	whole := func(entity string, work *api.Work) *api.CommitRequest {
		return &api.CommitRequest{Transaction: &api.CommitRequest_Id{Id: make([]byte, 16)}, Entity: entity, Work: work}
	}
	all := map[protoreflect.Name][]attempt{
		"Send":            {try(senders, &api.SendRequest{Entity: q, Messages: messages})},
		"SendStream":      {try(senders, &api.SendFrame{Entity: q})},
		"CancelScheduled": {try(users, &api.CancelScheduledRequest{Entity: q})},
		"Receive":         {try(listeners, &api.ReceiveRequest{Entity: q}), try(subscribers, &api.ReceiveRequest{Entity: s})},
		"ReceiveStream":   {try(listeners, &api.Credit{Entity: q}, &api.Credit{})},
		"ReceiveDeferred": {try(listeners, &api.ReceiveDeferredRequest{Entity: q})},
		"Settle":          {try(listeners, &api.SettleRequest{Entity: q})},
		"SettleStream": {
			try(listeners, &api.SettleRequest{Entity: q}),
			try("manage listen both", &api.SettleRequest{Entity: q}, &api.SettleRequest{Entity: other}),
		},
		"Renew":            {try(listeners, &api.RenewRequest{Entity: q})},
		"Peek":             {try(listeners, &api.PeekRequest{Entity: q})},
		"AcceptSession":    {try(listeners, &api.AcceptSessionRequest{Entity: q})},
		"AcceptSessions":   {try(listeners, &api.AcceptSessionsRequest{Entity: q})},
		"RenewSession":     {try(listeners, &api.SessionRequest{Entity: q})},
		"CloseSession":     {try(listeners, &api.SessionRequest{Entity: q})},
		"GetSessionState":  {try(listeners, &api.SessionRequest{Entity: q})},
		"SetSessionState":  {try(listeners, &api.SetSessionStateRequest{Entity: q})},
		"ListSessions":     {try(listeners, &api.ListSessionsRequest{Entity: q})},
		"BeginTransaction": {try(users, &api.BeginTransactionRequest{Entity: q})},
		"Rollback":         {try(users, &api.RollbackRequest{Token: openTransaction})},
		"Commit":           {try(subscribers, whole(s, settles)), try("manage send both", whole(s, sends))},
		"Locate":           {try(keyHolders, &api.LocateRequest{}), try(users, &api.LocateRequest{Entity: q})},

		"Heartbeat":   {try(listeners, &api.HeartbeatRequest{Entity: q})},
		"OwnFragment": {try(listeners, &api.OwnFragmentRequest{Entity: q})},
		"ListMembers": {try(listeners, &api.ListMembersRequest{Entity: q})},

		"CreateEntity": {
			try(managers, &api.CreateEntityRequest{Name: q}),
			try(operators, &api.CreateEntityRequest{Name: "q/below"}),
			try(operators, &api.CreateEntityRequest{Name: q, Settings: &api.Settings{ForwardTo: &other}}),
		},
		"UpdateEntity": {
			try(managers, &api.UpdateEntityRequest{Name: q}),
			try(operators, &api.UpdateEntityRequest{Name: q, Settings: &api.Settings{ForwardDeadLettersTo: &other}}),
		},
		"GetEntity":     {try(managers, &api.GetEntityRequest{Name: q}), try(subscribers, &api.GetEntityRequest{Name: s})},
		"ListEntities":  {try(operators, &api.ListEntitiesRequest{}), try(managers, &api.ListEntitiesRequest{Topic: q})},
		"PurgeEntity":   {try(managers, &api.PurgeEntityRequest{Name: q})},
		"DeleteEntity":  {try(managers, &api.DeleteEntityRequest{Name: q, Kind: api.Kind_KIND_TOPIC})},
		"ChangeRules":   {try(subscribers, &api.ChangeRulesRequest{Subscription: s})},
		"Route":         {try(users, &api.RouteRequest{Entity: q}), try(managers, &api.RouteRequest{Entity: q, Settings: &api.Settings{}})},
		"TestRules":     {try(subscribers, &api.TestRulesRequest{Entity: s})},
		"CreateKey":     {try(operators, &api.CreateKeyRequest{}), try(managers, &api.CreateKeyRequest{Entity: q})},
		"ListKeys":      {try(operators, &api.ListKeysRequest{}), try(managers, &api.ListKeysRequest{Entity: q})},
		"RegenerateKey": {try(operators, &api.RegenerateKeyRequest{}), try(managers, &api.RegenerateKeyRequest{Entity: q})},
		"DeleteKey":     {try(operators, &api.DeleteKeyRequest{}), try(managers, &api.DeleteKeyRequest{Entity: q})},

		"Find":               {try(listeners, &api.FindRequest{Entity: q})},
		"CountMessages":      {try(listeners, &api.CountMessagesRequest{Entity: q})},
		"StartRedrive":       {try(managers, &api.StartRedriveRequest{Entity: q}), try(operators, &api.StartRedriveRequest{Entity: q, Target: other})},
		"GetRedrive":         {try(listeners, &api.RedriveRequest{Entity: q})},
		"CancelRedrive":      {try(managers, &api.RedriveRequest{Entity: q})},
		"FixMessage":         {try(managers, &api.FixMessageRequest{Entity: q})},
		"ReleaseSession":     {try(managers, &api.ReleaseSessionRequest{Entity: q})},
		"ClearStaleSessions": {try(managers, &api.ClearStaleSessionsRequest{Entity: q})},

		"PeekSessionState": {try(listeners, &api.PeekSessionStateRequest{Entity: q})},
		"Import":           {try(managers, &api.ImportRequest{Entity: q})},
		"GetVersion":       {try(keyHolders, &api.GetVersionRequest{})},

		"ListStats":       {try(operators+" monitor", &api.ListStatsRequest{})},
		"GetStats":        {try(managers+" monitor", &api.GetStatsRequest{Entity: q})},
		"ListLocks":       {try(listeners, &api.ListLocksRequest{Entity: q}), try(subscribers, &api.ListLocksRequest{Entity: s})},
		"ListConnections": {try(operators, &api.ListConnectionsRequest{Entity: q})},

		"ListStores":      {try(operators, &api.ListStoresRequest{})},
		"MoveFragment":    {try(operators, &api.MoveFragmentRequest{Entity: "none"})},
		"CancelMove":      {try(operators, &api.CancelMoveRequest{Entity: "none"})},
		"ListMoves":       {try(operators, &api.ListMovesRequest{})},
		"RebalanceStores": {try(operators, &api.RebalanceStoresRequest{DryRun: true})},
		"SetStoreEnabled": {try(operators, &api.SetStoreEnabledRequest{Enabled: true})},
		"GetCluster":      {try(operators, &api.GetClusterRequest{})},
		"ChangeCluster":   {try(operators, &api.ChangeClusterRequest{})},
		"RecoverCluster":  {try(operators, &api.RecoverClusterRequest{DryRun: true})},
		"Backup":          {try(operators, &api.BackupRequest{})},
	}
	for work, allowed := range works {
		all["AddToTransaction"] = append(all["AddToTransaction"], try(allowed, &api.AddToTransactionRequest{Token: openTransaction, Work: work}))
		all["Commit"] = append(all["Commit"], try(allowed, whole(q, work)),
			try(allowed, &api.CommitRequest{Transaction: &api.CommitRequest_Token{Token: openTransaction}, Entity: other, Work: work}))
		all["CommitStream"] = append(all["CommitStream"], try(allowed, &api.CommitFrame{Commits: []*api.CommitRequest{whole(q, work)}}))
	}
	return all
}

// dial gives a stock gRPC connection.
func (n *node) dial() *grpc.ClientConn {
	conn, err := grpc.NewClient(n.grpc, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (n *node) showing(token string) context.Context {
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	n.t.Cleanup(cancel)
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", token)
}

func tokenFor(name, secret, entity string) string {
	return sas.Sign(name, secret, sas.Resource(entity), time.Now().Add(time.Hour))
}

// outcome makes any call, and returns the error of it or of a commit in it.
func outcome(ctx context.Context, conn *grpc.ClientConn, method protoreflect.MethodDescriptor, frames []proto.Message) error {
	kind := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	stream, err := conn.NewStream(ctx, kind, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()))
	if err != nil {
		return err
	}
	for _, frame := range frames {
		_ = stream.SendMsg(frame) // the cause comes from RecvMsg
	}
	_ = stream.CloseSend() // likewise
	for err == nil {
		if commits := new(api.CommitFrameResponse); method.Name() != "CommitStream" {
			err = stream.RecvMsg(dynamicpb.NewMessage(method.Output()))
		} else if err = stream.RecvMsg(commits); err == nil && commits.Responses[0].Error != nil {
			return commits.Responses[0].Error
		}
	}
	return err
}

func TestEachRightAgainstEachCall(t *testing.T) {
	n := newSecureNode(t)
	for _, words := range []string{"queue create q", "queue create other", "topic create t", "subscription create t s"} {
		n.run(words)
	}
	root := n.showing(tokenFor(api.RootKey, rootKey, ""))
	tokens := map[string]string{}
	for caller := range strings.FieldsSeq("manage send listen both monitor manage@q send@q listen@q listen@t manage@other") {
		name, entity, _ := strings.Cut(caller, "@")
		k := n.createKey(name, entity, strings.Replace(name, "both", "send,listen", 1))
		tokens[caller] = tokenFor(name, k.Primary, entity)
		if caller == "both" {
			tokens["both/q"], tokens["both/s"] = tokenFor(name, k.Secondary, "q"), tokenFor(name, k.Secondary, "t/subscriptions/s")
		}
	}
	strangers := map[string]string{
		"no token":     "",
		"bare secret":  rootKey,
		"wrong secret": tokenFor(api.RootKey, "wrong", ""),
		"wrong name":   tokenFor("manage", rootKey, ""),
		"expired":      sas.Sign(api.RootKey, rootKey, sas.Resource(""), time.Now().Add(-time.Second)),
	}
	open, err := api.NewMessagingClient(n.dial()).BeginTransaction(root, &api.BeginTransactionRequest{Entity: "q"})
	require.NoError(t, err)

	all, services := attempts(open.Token), api.File_api_busd_proto.Services()
	for s := range services.Len() {
		for m := range services.Get(s).Methods().Len() {
			method, conn := services.Get(s).Methods().Get(m), n.dial()
			require.NotEmpty(t, all[method.Name()], "say who may call %s", method.Name())
			for _, a := range all[method.Name()] {
				require.Equal(t, method.Input(), a.frames[0].ProtoReflect().Descriptor())
				for caller, token := range strangers {
					assert.ErrorIs(t, api.AsError(outcome(n.showing(token), conn, method, a.frames)), api.ErrUnauthenticated, "%s by %s", method.Name(), caller)
				}
				for caller, token := range tokens {
					err := outcome(n.showing(token), conn, method, a.frames)
					denied := !errors.Is(err, io.EOF) && api.AsError(err).Is(api.ErrPermissionDenied)
					assert.Equal(t, !slices.Contains(strings.Fields(a.allowed), caller), denied, "%s %v by %s: %v", method.Name(), a.frames, caller, err)
					assert.NotErrorIs(t, api.AsError(err), api.ErrUnauthenticated, "%s by %s", method.Name(), caller)
				}
			}
		}
	}
	assert.NotContains(t, n.stderr.String(), "panic")
}

func TestAnOpenTransactionCannotBeReachedThroughAnotherEntity(t *testing.T) {
	n := newSecureNode(t)
	n.run("queue create q")
	n.run("queue create mine")
	listener := n.showing(tokenFor("k", n.createKey("k", "q", "listen").Primary, "q"))
	sender := n.showing(tokenFor("k", n.createKey("k", "mine", "send").Primary, "mine"))
	messaging := api.NewMessagingClient(n.dial())
	onQ, err := messaging.BeginTransaction(listener, &api.BeginTransactionRequest{Entity: "q"})
	require.NoError(t, err)
	onMine, err := messaging.BeginTransaction(sender, &api.BeginTransactionRequest{Entity: "mine"})
	require.NoError(t, err)

	spliced := slices.Concat(onQ.Token[:16], onMine.Token[16:])
	_, err = messaging.AddToTransaction(sender, &api.AddToTransactionRequest{Token: spliced, Work: &api.Work{Sends: []*api.Message{{}}}})
	assert.ErrorIs(t, api.AsError(err), api.ErrNotFound)
	_, err = messaging.Commit(listener, &api.CommitRequest{Transaction: &api.CommitRequest_Token{Token: onQ.Token}})
	require.NoError(t, err)
	assert.Zero(t, n.queue("q").Counts)
}
