package quant

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/safetensors"
)

// growths are the bytes in memory for each on disk, where docs/quantization.md has more than 1.
var growths = map[string]float64{
	"Q4_K": 1.03, "Q5_K": 1.02, "Q3_K": 1.04, "IQ4_XS": 1.01, "IQ3_S": 1.25, "IQ3_XXS": 1.41,
	"IQ2_S": 1.39, "IQ2_XS": 1.54, "IQ2_XXS": 1.73, "IQ1_M": 2.04, "IQ1_S": 2.28, "TQ2_0": 1.21, "TQ1_0": 1.48,
}

// The expected weights are the gguf package's, by tools/quant_fixtures.py.
func TestWeightsEqualThoseOfTheGGUFPackage(t *testing.T) {
	fixtures, err := safetensors.ReadFile("testdata/blocks.safetensors")
	require.NoError(t, err)
	require.Len(t, fixtures, 2*len(formats))
	for _, f := range formats {
		t.Run(f.Name, func(t *testing.T) {
			var k asm.Kernels
			blocks, weights := fixtures[f.Name+".blocks"].Data, fixtures[f.Name+".weights"]
			want, got := make([]float32, len(weights.Data)/4), make([]float32, len(weights.Data)/4)
			k.Widen(want, weights.Data, asm.F32)
			f.Dequantize(got, blocks)
			require.Equal(t, want, got)

			m := &asm.Matrix{Coding: f.Coding, Out: weights.Shape[0], In: weights.Shape[1]}
			m.Data = make([]byte, m.Bytes())
			f.PackPanel(m, 0, blocks)
			clear(got)
			for out := range m.Out {
				k.Unpack(got[out*m.In:], m, out)
			}
			require.Equal(t, want, got, "packing loses nothing")
			growth := float64(m.Bytes()) / asm.TileLanes / float64(len(blocks)/m.Out)
			require.InDelta(t, cmp.Or(growths[f.Name], 1), growth, 0.005)
		})
	}
}
