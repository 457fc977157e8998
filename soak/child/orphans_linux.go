package child

import "syscall"

// withParent has the system kill a server whose parent has died.
func withParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
