package main

import (
	"os"
	"runtime"
)

// Go's scheduler is slow to take a processor back from a thread that waits in
// fsync, so on a small machine a few stores that sync at once leave the cores idle.
const minProcessors = 6

// addProcessors leaves the scheduler some to spare, unless GOMAXPROCS is set.
func addProcessors() {
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < minProcessors {
		runtime.GOMAXPROCS(minProcessors)
	}
}
