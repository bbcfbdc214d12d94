// Package catalog holds what entities there are, their settings and where their
// fragments lie, as the state of a small store of its own. It is not public API.
package catalog
