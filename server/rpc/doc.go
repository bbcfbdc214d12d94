// Package rpc is the gRPC front door. It only translates to and from package
// broker, and is not public API.
//
// Files:
//
//	connections              server.go link.go memory.go
//	each request             codec.go compression.go fields.go
//	rights                   guard.go rules.go audit.go
//	streams                  pipeline.go for sends and settlements; push.go and credit.go for receives
//	other calls on messages  unary.go session.go group.go transaction.go
//	the Admin service        admin.go cluster.go moves.go route.go fix.go import.go backup.go watch.go version.go
//	calls by another door    relay.go
package rpc
