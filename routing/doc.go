// Package routing says which fragment a message goes to, as a pure function of the
// message and its entity's stored routing. It is not public API.
//
// [Plan] turns settings into a routing, a [Table] applies one, and a [Change]
// says which keys move between two. docs/partitioning.md has the rules.
package routing
