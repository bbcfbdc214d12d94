package rpc

import (
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/busd/busd/access"
	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
)

// A rule says who may make a call. A call that has none is refused.
type rule struct {
	// open calls need no credential.
	open bool
	// check is given each request or, with firstOnly, the one that names a stream's entity.
	check     func(c *call, request any) error
	firstOnly bool
	// audited calls are logged with who made them.
	audited bool
}

var rules = map[string]rule{
	api.Messaging_Send_FullMethodName:            onEntity(access.Send),
	api.Messaging_SendStream_FullMethodName:      onEntity(access.Send).onFirst(),
	api.Messaging_CancelScheduled_FullMethodName: onEntity(access.Send, access.Listen),

	api.Messaging_Receive_FullMethodName:         onEntity(access.Listen),
	api.Messaging_ReceiveStream_FullMethodName:   onEntity(access.Listen).onFirst(),
	api.Messaging_ReceiveDeferred_FullMethodName: onEntity(access.Listen),
	api.Messaging_Settle_FullMethodName:          onEntity(access.Listen),
	api.Messaging_SettleStream_FullMethodName:    onEntity(access.Listen),
	api.Messaging_Renew_FullMethodName:           onEntity(access.Listen),
	api.Messaging_Peek_FullMethodName:            onEntity(access.Listen),
	api.Messaging_Find_FullMethodName:            onEntity(access.Listen),
	api.Messaging_CountMessages_FullMethodName:   onEntity(access.Listen),
	api.Messaging_AcceptSession_FullMethodName:   onEntity(access.Listen),
	api.Messaging_AcceptSessions_FullMethodName:  onEntity(access.Listen),
	api.Messaging_RenewSession_FullMethodName:    onEntity(access.Listen),
	api.Messaging_CloseSession_FullMethodName:    onEntity(access.Listen),
	api.Messaging_GetSessionState_FullMethodName: onEntity(access.Listen),
	api.Messaging_SetSessionState_FullMethodName: onEntity(access.Listen),
	api.Messaging_ListSessions_FullMethodName:    onEntity(access.Listen),

	api.Messaging_PeekSessionState_FullMethodName: onEntity(access.Listen),
	api.Messaging_GetVersion_FullMethodName:       anyCredential,

	api.Messaging_Heartbeat_FullMethodName:   onEntity(access.Listen),
	api.Messaging_OwnFragment_FullMethodName: onEntity(access.Listen),
	api.Messaging_ListMembers_FullMethodName: onEntity(access.Listen),

	api.Messaging_BeginTransaction_FullMethodName: onEntity(access.Send, access.Listen),
	api.Messaging_AddToTransaction_FullMethodName: by(func(c *call, r *api.AddToTransactionRequest) error {
		return c.checkOpenTransaction(r.Token, r.Work)
	}),
	api.Messaging_Rollback_FullMethodName: by(func(c *call, r *api.RollbackRequest) error {
		return c.checkOpenTransaction(r.Token, nil)
	}),
	api.Messaging_Commit_FullMethodName: by(func(c *call, r *api.CommitRequest) error {
		if token := r.GetToken(); token != nil {
			return c.checkOpenTransaction(token, r.Work)
		}
		return c.grant.CheckWork(r.Entity, r.Work)
	}),
	// Its handler checks each commit, so that one that is refused fails alone.
	api.Messaging_CommitStream_FullMethodName: anyCredential,

	api.Messaging_Locate_FullMethodName: by(func(c *call, r *api.LocateRequest) error {
		if r.Entity == "" {
			return nil
		}
		return c.grant.Check(r.Entity, access.Send, access.Listen)
	}),

	api.Admin_CreateEntity_FullMethodName: by(func(c *call, r *api.CreateEntityRequest) error {
		return c.grant.CheckSettings(r.Name, r.Settings)
	}).audit(),
	api.Admin_UpdateEntity_FullMethodName: by(func(c *call, r *api.UpdateEntityRequest) error {
		err := c.grant.CheckSettings(r.Name, r.Settings)
		if err == nil && c.broker.ReachesPartners(r) {
			err = c.grant.Check(access.Namespace, access.Manage)
		}
		return err
	}).audit(),
	api.Admin_GetEntity_FullMethodName: by(func(c *call, r *api.GetEntityRequest) error {
		if _, _, subscription := api.SplitSubscription(catalog.Fold(r.Name)); subscription {
			return c.grant.Check(r.Name, access.Listen) // it is how a listener reads its rules
		}
		return c.grant.Check(r.Name, access.Manage)
	}),
	api.Admin_ListEntities_FullMethodName: on((*api.ListEntitiesRequest).GetTopic, access.Manage),
	api.Admin_PurgeEntity_FullMethodName:  on((*api.PurgeEntityRequest).GetName, access.Manage).audit(),
	api.Admin_DeleteEntity_FullMethodName: on((*api.DeleteEntityRequest).GetName, access.Manage).audit(),
	api.Admin_ChangeRules_FullMethodName:  on((*api.ChangeRulesRequest).GetSubscription, access.Listen).audit(),
	api.Admin_Import_FullMethodName:       onEntity(access.Manage).audit(),
	api.Admin_Route_FullMethodName: by(func(c *call, r *api.RouteRequest) error {
		if r.Settings != nil || r.Keys != nil {
			return c.grant.Check(r.Entity, access.Manage)
		}
		return c.grant.Check(r.Entity, access.Send, access.Listen)
	}),
	api.Admin_TestRules_FullMethodName: onEntity(access.Listen),

	api.Admin_StartRedrive_FullMethodName: by(func(c *call, r *api.StartRedriveRequest) error {
		return c.grant.CheckSettings(r.Entity, &api.Settings{ForwardDeadLettersTo: &r.Target})
	}).audit(),
	api.Admin_GetRedrive_FullMethodName:         onEntity(access.Listen),
	api.Admin_CancelRedrive_FullMethodName:      onEntity(access.Manage).audit(),
	api.Admin_FixMessage_FullMethodName:         onEntity(access.Manage).audit(),
	api.Admin_ReleaseSession_FullMethodName:     onEntity(access.Manage).audit(),
	api.Admin_ClearStaleSessions_FullMethodName: onEntity(access.Manage).audit(),

	api.Admin_CreateKey_FullMethodName:     onEntity(access.Manage).audit(),
	api.Admin_ListKeys_FullMethodName:      onEntity(access.Manage).audit(),
	api.Admin_RegenerateKey_FullMethodName: onEntity(access.Manage).audit(),
	api.Admin_DeleteKey_FullMethodName:     onEntity(access.Manage).audit(),

	api.Admin_ListStats_FullMethodName:       {check: func(c *call, _ any) error { return c.grant.Check(access.Namespace, access.Monitor) }},
	api.Admin_GetStats_FullMethodName:        onEntity(access.Monitor),
	api.Admin_ListLocks_FullMethodName:       onEntity(access.Listen),
	api.Admin_ListConnections_FullMethodName: manageNamespace,

	api.Admin_ListStores_FullMethodName:      manageNamespace,
	api.Admin_SetStoreEnabled_FullMethodName: manageNamespace.audit(),
	api.Admin_MoveFragment_FullMethodName:    manageNamespace.audit(),
	api.Admin_CancelMove_FullMethodName:      manageNamespace.audit(),
	api.Admin_ListMoves_FullMethodName:       manageNamespace,
	api.Admin_RebalanceStores_FullMethodName: manageNamespace.audit(),
	api.Admin_GetCluster_FullMethodName:      manageNamespace,
	api.Admin_ChangeCluster_FullMethodName:   manageNamespace.audit(),
	api.Admin_RecoverCluster_FullMethodName:  manageNamespace.audit(),
	api.Admin_Backup_FullMethodName:          manageNamespace.audit(),

	grpc_health_v1.Health_Check_FullMethodName: {open: true},
	grpc_health_v1.Health_List_FullMethodName:  {open: true},
	grpc_health_v1.Health_Watch_FullMethodName: {open: true},

	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      anyCredential,
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: anyCredential,
}

var (
	anyCredential   = rule{check: func(c *call, _ any) error { return c.grant.Revoked() }}
	manageNamespace = rule{check: func(c *call, _ any) error { return c.grant.Check(access.Namespace, access.Manage) }}
)

func by[Request any](check func(*call, Request) error) rule {
	return rule{check: func(c *call, request any) error { return check(c, request.(Request)) }}
}

func on[Request any](entity func(Request) string, anyOf ...api.Right) rule {
	return by(func(c *call, r Request) error { return c.grant.Check(entity(r), anyOf...) })
}

type namesEntity interface{ GetEntity() string }

func onEntity(anyOf ...api.Right) rule { return on(namesEntity.GetEntity, anyOf...) }

func (r rule) onFirst() rule {
	r.firstOnly = true
	return r
}

func (r rule) audit() rule {
	r.audited = true
	return r
}

func (c *call) checkOpenTransaction(token []byte, work *api.Work) error {
	entity, err := c.broker.TransactionEntity(token)
	switch {
	case err != nil:
		return err
	case entity == "" && work != nil:
		// With no name there is nothing to check the work against, and it could never be done.
		return api.ErrNotFound.Withf("the transaction's entity does not exist")
	case entity == "":
		return nil
	}
	return c.grant.CheckWork(entity, work)
}
