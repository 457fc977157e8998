//go:build darwin || freebsd || netbsd || openbsd

package vmem

import "golang.org/x/sys/unix"

const (
	mapFlags      = unix.MAP_PRIVATE | unix.MAP_ANON
	discardAdvice = unix.MADV_FREE
)

func adviseHuge([]byte, bool) {}
