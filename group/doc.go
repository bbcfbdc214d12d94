// Package group decides which member of a consumer group should own which
// fragment. It is not public API.
//
// That is only advice, and is kept in memory: a new coordinator learns each group
// from its members' heartbeats. What keeps a fragment to one owner is its leader.
package group
