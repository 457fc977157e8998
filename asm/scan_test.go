package asm_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

func TestScansFindANumberAnywhere(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, _ *rand.Rand) {
		x := filled(100, -2)
		for i := range x {
			for _, number := range []float32{-1, nan, float32(math.Inf(1))} {
				x[i] = number
				require.Equal(t, i, k.NextAbove(x, i%5, -2))
				require.Equal(t, len(x), k.NextAbove(x, i+1, -2))
			}
			x[i] = -1e5
			require.Equal(t, len(x), k.NextAbove(x, 0, -2))
			require.Equal(t, i, k.FirstNotFinite(x, asm.F16))
			require.Equal(t, -1, k.FirstNotFinite(x, asm.BF16))
			x[i] = -2
		}
	})
}

func TestANumberIsFiniteIfNarrowingLeavesItSo(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, _ *rand.Rand) {
		for _, typ := range types {
			for _, edge := range []float32{65520, 0x1.ffp127, math.MaxFloat32} {
				for bits := math.Float32bits(edge) - 1; bits <= math.Float32bits(edge)+1; bits++ {
					x, stored, wide := filled(32, math.Float32frombits(bits)), make([]byte, 128), make([]float32, 32)
					k.Narrow(stored, x, typ)
					k.Widen(wide, stored, typ)
					require.Equal(t, wide[0] <= math.MaxFloat32, k.FirstNotFinite(x, typ) < 0, "%v in %v", x[0], typ)
				}
			}
		}
	})
}
