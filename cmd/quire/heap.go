package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// requestHeap is how far the Go heap may grow beyond the loaded model's. The server's budget bounds what
// requests keep alive; this has their garbage collected before it doubles that.
const requestHeap = 184 << 20

// limitHeap sets Go's soft limit on memory, unless the user has.
func limitHeap() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	debug.SetMemoryLimit(int64(stats.Sys-stats.HeapReleased) + requestHeap)
}
