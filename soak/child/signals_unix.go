//go:build unix

package child

import "syscall"

// Freeze stops the server where it is, and leaves its connections open.
func (s *Server) Freeze() error { return s.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *Server) Thaw() error { return s.Signal(syscall.SIGCONT) }
