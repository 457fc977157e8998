//go:build linux || darwin || freebsd || netbsd || openbsd

package vmem

import "golang.org/x/sys/unix"

func reserve(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, mapFlags)
}

func discard(memory []byte) error { return unix.Madvise(memory, discardAdvice) }

func release(mapping []byte) error { return unix.Munmap(mapping) }
