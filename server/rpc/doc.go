// Package rpc is the gRPC front door. It only translates to and from package
// broker, and is not public API.
package rpc
