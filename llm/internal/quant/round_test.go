package quant

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/safetensors"
)

func rounded(r *Rounding, weights []float32) []float32 {
	groups, got := make([]asm.Group, len(weights)/asm.GroupSize), make([]float32, len(weights))
	r.Round(groups, weights)
	for i := range groups {
		r.Coding.Weights(got[i*asm.GroupSize:], &groups[i])
	}
	return got
}

// The expected weights are the gguf package's, by tools/quant_fixtures.py.
func TestRoundingEqualsThatOfTheGGUFPackage(t *testing.T) {
	fixtures, err := safetensors.ReadFile("testdata/roundings.safetensors")
	require.NoError(t, err)
	floats := func(name string) []float32 {
		x := make([]float32, len(fixtures[name].Data)/4)
		asm.Kernels{}.Widen(x, fixtures[name].Data, asm.F32)
		require.NotEmpty(t, x)
		return x
	}
	require.Equal(t, floats("Q8_0"), rounded(ToQ8, floats("floats")))
	require.Equal(t, floats("Q4_0"), rounded(ToQ4, floats("floats")))
}

func TestRoundingHidesNoDamage(t *testing.T) {
	for _, r := range []*Rounding{ToQ8, ToQ4} {
		for _, damage := range []float64{math.NaN(), math.Inf(-1), 1e30} {
			weights := make([]float32, asm.GroupSize)
			weights[3], weights[7], weights[20] = 1, float32(damage), 2
			require.False(t, abs(rounded(r, weights)[7]) <= math.MaxFloat32, damage)
		}
	}
}
