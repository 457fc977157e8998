package asm_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

func TestPairedProductsMatchFloat64AndIgnoreBatching(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		if err := k.CheckPairs(); err != nil {
			t.Skip(err)
		}
		for rows := 1; rows <= 13; rows++ {
			m := &asm.Matrix{Type: asm.BF16, Paired: true, In: 2 * raggedSizes[rows+1], Out: raggedSizes[14-rows]}
			m.Data = zeros[byte](m.Bytes())
			weights, unpacked := random(rng, m.Out*m.In, 1), zeros[float32](m.In)
			for out, own := range slices.Collect(slices.Chunk(weights, m.In)) {
				k.PackPairs(m, out, 0, own[:2])
				k.PackPairs(m, out, 2, own[2:])
				k.Round(own, asm.BF16)
				k.Unpack(unpacked, m, out)
				require.Equal(t, own, unpacked)
			}

			x, pairs := random(rng, rows*m.In, 1), zeros[float32](rows*m.In/2)
			k.Pair(pairs, x)
			k.Round(x, asm.BF16)
			product := func(first, rows int, halves bool) []float32 {
				dst := make([]float32, rows*m.Out)
				inParts(dst, rows, m, halves, func(outputs []float32, part asm.Part) {
					k.MultiplyPart(outputs, pairs[first*m.In/2:], rows, m, part)
				})
				return dst
			}
			got := product(0, rows, false)
			for i := range got {
				requireClose(t, dot(x[i/m.Out*m.In:][:m.In], weights[i%m.Out*m.In:]), got[i], 3e-5)
			}
			require.Equal(t, got[(rows-1)*m.Out:], product(rows-1, 1, true), "a row alone")
			byPanels := make([]float32, len(got))
			multiply(k, byPanels, pairs, rows, m)
			require.Equal(t, got, byPanels)
		}
	})
}
