// Package e2e tests busd and busctl as users run them: it builds both, and starts
// them as processes on loopback. Under the race detector, they are built with it too.
package e2e
