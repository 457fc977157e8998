//go:build !race

package guard

import (
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

func TestOneByteOutsideFaults(t *testing.T) {
	BothSides(t, func(t *testing.T, a *Arena) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		for _, n := range []int{1, 7, 1024, 5000} {
			x, outside := Make[float32](a, n), -1
			if a.atEnd {
				outside = 4 * n
			}
			x[0], x[n-1] = 1, 1
			stray := (*byte)(unsafe.Add(unsafe.Pointer(&x[0]), outside))
			require.Panics(t, func() { *stray = 1 })
			require.Panics(t, func() { x[0] = float32(*stray) })
		}
	})
}
