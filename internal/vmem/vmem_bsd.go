//go:build freebsd || netbsd || openbsd

package vmem

import "golang.org/x/sys/unix"

const (
	mapFlags      = unix.MAP_PRIVATE | unix.MAP_ANON
	discardAdvice = unix.MADV_FREE
)

func commit([]byte) error { return nil }

func adviseHuge([]byte, bool) {}
