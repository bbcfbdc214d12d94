// Package api is the public contract of busd: the gRPC services of busd.proto,
// the error codes, the limits and the key hash.
//
// A program may depend on the generated code, the Err values, the limits, the types that
// package client names, [AsError], [ValueOf], [SlotOf], [FragmentOf] and [SubscriptionName].
// The rest, and package valuejson, are exported for busd's own packages, and may change in any release.
package api
