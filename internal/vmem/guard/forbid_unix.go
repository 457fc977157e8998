//go:build unix

package guard

import "golang.org/x/sys/unix"

func forbid(pages []byte) error { return unix.Mprotect(pages, unix.PROT_NONE) }
