package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets the heap grow by a share of what is live. A broker has little live and
// much passing through, so it would collect too often; and without cgo, where
// the memtables are on the heap, it would double them. A fixed headroom suits both.
const (
	heapHeadroom = 48 << 20
	minGCPercent = 25
)

// paceCollector sets the next collection's trigger after each one, unless GOGC is set.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(int(100*heapHeadroom/max(live[0].Value.Uint64(), 4<<20)), minGCPercent))
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}
