// Package access decides who may do what. Every front door uses it in the same way:
//
//	grant, err := guard.Authenticate(token)  // for each token that a client shows
//	err = grant.Check(entity, access.Send)   // for each call, frame or link
//	ctx, release := connection.Hold(ctx, grant) // for whatever stays open
//
// A keyless node gives a grant to everyone, so that no front door has a second path.
package access
