//go:build !unix

package child

import "errors"

// Freeze needs the signals of Unix.
func (*Server) Freeze() error { return errors.ErrUnsupported }

// Thaw needs the signals of Unix.
func (*Server) Thaw() error { return errors.ErrUnsupported }
