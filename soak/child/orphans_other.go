//go:build !linux

package child

import "syscall"

// withParent does nothing: only Linux kills a process with its parent.
func withParent() *syscall.SysProcAttr { return nil }
