// Package routing says which fragment a message goes to, as a pure function of the
// message and its entity's stored routing. It is not public API.
package routing
