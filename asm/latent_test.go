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
				for _, valueDim := range []int{5, 16, 50, 64, 150} {
					l := asm.Layout{Type: typ, BlockSize: blockSize, KeyDim: 150, ValueDim: valueDim, Latent: true}
					checkExtraction(t, k, rng, l)
				}
			}
		}
	})
}

func checkExtraction(t *testing.T, k asm.Kernels, rng *rand.Rand, l asm.Layout) {
	latent, from, to := asm.Head{Layout: l}, 1, 2*l.BlockSize-1
	latent.Blocks = [][]byte{zeros[byte](l.Bytes()), zeros[byte](l.Bytes())}
	for index := range 2 * l.BlockSize {
		k.Store(&latent, index, random(rng, l.KeyDim, 1), nil)
	}
	key, got, ones := make([]float32, l.KeyDim), zeros[float32](asm.TileLanes), filled(asm.ScoreStride, 1)
	for dim := 0; dim < l.ValueDim; dim += asm.TileLanes {
		panel := asm.Head{Layout: l.PanelLayout(dim)}
		panel.Blocks = [][]byte{zeros[byte](panel.Bytes())}
		k.ExtractValues(&panel, &latent, dim, from, to)
		for index := from; index < to; index++ {
			k.Load(&latent, index, key, make([]float32, l.ValueDim))
			k.Values(got, len(got), ones, 1, &panel, index, index+1, false)
			require.Equal(t, key[dim:][:panel.ValueDim], got[:panel.ValueDim], "%+v, token %d", l, index)
		}
	}
}
