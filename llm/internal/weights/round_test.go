package weights

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/quant"
)

func TestAMatrixIsRoundedAlikeByInputAndByOutput(t *testing.T) {
	requireRoundedAlike(t, &Rounding{Quantize: quant.ToQ4}, asm.Matrix{Type: asm.BF16, Coding: asm.Symmetric4})
	requireRoundedAlike(t, &Rounding{}, asm.Matrix{Type: asm.BF16, Paired: true})
}

func requireRoundedAlike(t *testing.T, rounding *Rounding, kind asm.Matrix) {
	kindOf := func(m *asm.Matrix) asm.Matrix { return asm.Matrix{Type: m.Type, Coding: m.Coding, Paired: m.Paired} }
	const in, out, bytes = 64, 70, 2 * 64 * 70
	rng, floats := rand.New(rand.NewPCG(1, 2)), make([]float32, 2*in*out)
	for i := range in * out {
		floats[i] = float32(rng.NormFloat64())
		floats[in*out+i%in*out+i/in] = floats[i]
	}
	file := safetensorsFile(2*bytes,
		entryJSON("plain", "BF16", "[70,64]", 0, bytes), entryJSON("transposed", "BF16", "[64,70]", bytes, 2*bytes))
	asm.Kernels{}.Narrow(file[len(file)-2*bytes:], floats, asm.BF16)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "model.safetensors"), file, 0o600))
	checkpoint, err := Open(dir)
	require.NoError(t, err)
	plain, err := checkpoint.Tensor("plain", out, in)
	require.NoError(t, err)
	transposed, err := checkpoint.Tensor("transposed", in, out)
	require.NoError(t, err)

	var matrices Matrices
	declare := func(tensor Tensor) *asm.Matrix {
		m, err := matrices.ByOutput(tensor.Rounded(rounding))
		require.NoError(t, err)
		return m
	}
	picked := func(tensor Tensor) *asm.Matrix {
		paired, err := tensor.Deinterleave(10)
		require.NoError(t, err)
		return declare(paired)
	}
	pairs := [][2]*asm.Matrix{
		{declare(plain), declare(transposed.Transpose())}, {picked(plain), picked(transposed.Transpose())},
	}
	ragged := declare(transposed)
	require.NoError(t, matrices.Fill(t.Context(), nil))
	for _, pair := range pairs {
		require.Equal(t, kind, kindOf(pair[0]))
		require.Equal(t, pair[0], pair[1])
	}
	require.NotEqual(t, pairs[0][0], pairs[1][0])
	require.Equal(t, asm.Matrix{Type: asm.BF16}, kindOf(ragged), "70 inputs are not whole groups")
	require.NoError(t, matrices.Close())
	require.NoError(t, checkpoint.Close())
}
