package asm_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

func TestExtractedValuesAreTheStartOfTheKeys(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for _, typ := range []asm.Type{asm.F16, asm.F32, asm.Q8} {
			for _, blockSize := range []int{4, 8, 32} {
				for _, valueDim := range []int{5, 16, 50} {
					l := asm.Layout{Type: typ, BlockSize: blockSize, KeyDim: 50, ValueDim: valueDim, Latent: true}
					latent := asm.Head{Layout: l, Blocks: [][]byte{zeros[byte](l.Bytes())}}
					values := asm.Head{Layout: l.ValueLayout()}
					values.Blocks = [][]byte{zeros[byte](values.Bytes())}
					for slot := range blockSize {
						k.Store(&latent, slot, random(rng, l.KeyDim, 1), nil)
					}
					k.ExtractValues(&l, values.Blocks[0], latent.Blocks[0], 1, blockSize-1)

					for slot := 1; slot < blockSize; slot++ {
						key, got := make([]float32, l.KeyDim), zeros[float32](values.SumWidth())
						k.Load(&latent, slot, key, got)
						k.Values(got, filled(asm.ScoreStride, 1), 1, &values, slot, slot+1, false)
						require.Equal(t, key[:valueDim], got[:valueDim], "%+v, slot %d", l, slot)
					}
				}
			}
		}
	})
}
