package quant

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/safetensors"
)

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
			require.LessOrEqual(t, float64(m.Bytes())/asm.TileLanes, 1.03*float64(len(blocks)/m.Out))
		})
	}
}
