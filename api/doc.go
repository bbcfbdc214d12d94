// Package api is the public contract of busd: the gRPC services of busd.proto,
// the error codes, the limits and the key hash.
package api
