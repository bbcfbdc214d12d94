// Package e2e tests busd and busctl as users run them: it builds both, and starts
// them as processes on loopback. Under the race detector busd is built with it too, and
// only the tests in race_linux_test.go run, unless -run names others.
package e2e
