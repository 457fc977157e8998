package vmem

import "golang.org/x/sys/unix"

const (
	mapFlags = unix.MAP_PRIVATE | unix.MAP_ANON
	// Unlike MADV_FREE, this takes the pages off the process's footprint at once. The Go runtime uses it too.
	discardAdvice = unix.MADV_FREE_REUSABLE
)

// commit puts discarded pages back on the process's footprint, and does nothing to others.
// The kernel widens the range to whole pages.
func commit(memory []byte) error {
	_ = unix.Madvise(memory, unix.MADV_FREE_REUSE) // The pages can be used even if this accounting fails.
	return nil
}

func adviseHuge([]byte, bool) {}
