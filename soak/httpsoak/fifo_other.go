//go:build !unix

package httpsoak

import "errors"

const hasFIFOs = false

func makeFIFO(string) error { return errors.ErrUnsupported }
