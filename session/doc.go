// Package session holds the rules of sessions within one fragment. It is not
// public API.
//
// A session's messages lie in the fragment's ordinary runs. The [Index] says
// which those are, and holds each session's state. The [Table] is the leader's
// memory of who holds which session, and of whose turn is next. A list that is
// ordered by key uses the index and the [Rotation], with a session for each key.
//
// Session locks, like message locks, are not logged. A command is void outside
// the term in which its leader checked it, and a session is not given out again
// until its last holder's writes have been applied, so one holder at a time writes.
package session
