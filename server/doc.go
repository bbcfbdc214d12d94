// Package server runs a busd node. It is all that the busd command does, and can
// be embedded in a Go program or test:
//
//	node, err := server.Start(ctx, server.Config{DataDir: dir, Listen: "127.0.0.1:0"})
//	if err != nil { ... }
//	defer node.Close()
//	c, err := client.New(node.Addr())
package server

// Files:
//
//	starting              node.go config.go datadir.go memory.go topology.go clock.go
//	other nodes           cluster*.go
//	credentials           security.go tls.go
//	ports besides gRPC's  http.go console.go metrics.go azure.go
//	a stopped node        check.go repair.go restore.go
