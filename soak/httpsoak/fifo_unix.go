//go:build unix

package httpsoak

import "golang.org/x/sys/unix"

const hasFIFOs = true

func makeFIFO(path string) error { return unix.Mkfifo(path, 0o600) }
