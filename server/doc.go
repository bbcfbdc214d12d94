// Package server runs a busd node. It is all that the busd command does, and can
// be embedded in a Go program or test:
//
//	node, err := server.Start(ctx, server.Config{DataDir: dir, Listen: "127.0.0.1:0"})
//	if err != nil { ... }
//	defer node.Close()
//	c, err := client.New(node.Addr())
package server
