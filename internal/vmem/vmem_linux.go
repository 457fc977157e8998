package vmem

import "golang.org/x/sys/unix"

const (
	mapFlags      = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE
	discardAdvice = unix.MADV_DONTNEED
)

func commit([]byte) error { return nil }

func adviseHuge(memory []byte, huge bool) {
	advice := unix.MADV_NOHUGEPAGE
	if huge {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(memory, advice) // A kernel without huge pages refuses, and that is fine.
}
