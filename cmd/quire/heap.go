package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// requestHeap is how many bytes the Go heap may grow by once the model is loaded. The server's budget bounds
// what requests keep alive; this limit has their garbage collected before it doubles the heap. The rest of
// the server's 256 MiB is for the program itself, and for what a flood allocates while a collection runs.
const requestHeap = 144 << 20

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
