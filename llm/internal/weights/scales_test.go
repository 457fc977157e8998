package weights_test

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/safetensors"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/weights"
)

type tensors = map[string]safetensors.Tensor

const (
	mxfp4 = `{"quant_method": "mxfp4"}`
	fp8   = `{"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [4, 16]}`
)

// openPairs opens the pairs of tools/quant_fixtures.py, which has PyTorch's weights for them.
func openPairs(t *testing.T, quantization string, changes tensors) (*weights.Checkpoint, error) {
	t.Helper()
	all, err := safetensors.ReadFile("testdata/pairs.safetensors")
	require.NoError(t, err)
	maps.Copy(all, changes)
	dir := t.TempDir()
	require.NoError(t, safetensors.WriteFile(filepath.Join(dir, "model.safetensors"), all))
	return openJoined(t, dir, quantization)
}

func openJoined(t *testing.T, path, quantization string) (*weights.Checkpoint, error) {
	t.Helper()
	configPath := filepath.Join(t.TempDir(), "config.json")
	require.NoError(t, os.WriteFile(configPath, []byte(`{"quantization_config": `+quantization+`}`), 0o600))
	config, err := settings.Read(configPath)
	require.NoError(t, err)
	c, err := weights.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	config.Fail(c.JoinScales(weights.ReadQuantization(config)))
	return c, config.Err()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// packedRows packs a matrix by output, and returns the rows that it then has.
func packedRows(t *testing.T, tensor weights.Tensor) (rows [][]float32) {
	t.Helper()
	var matrices weights.Matrices
	m := must(matrices.ByOutput(tensor))
	require.NoError(t, matrices.Fill(t.Context(), nil))
	for out := range m.Out {
		rows = append(rows, make([]float32, m.In))
		asm.Kernels{}.Unpack(rows[out], m, out)
	}
	require.NoError(t, matrices.Close())
	return rows
}

func TestPairsReadAsPyTorchWidensThem(t *testing.T) {
	for quantization, names := range map[string][3]string{
		mxfp4: {"mx_blocks", "mx_scales", "mx_weights"},
		fp8:   {"fp8", "fp8_scale_inv", "fp8_weights"},
	} {
		c := must(openPairs(t, quantization, nil))
		require.False(t, c.Has(names[1]))
		want := must(c.Tensor(names[2]))
		stack := must(c.Tensor(names[0], want.Shape...))
		require.Equal(t, must(want.Floats(asm.Kernels{})), must(stack.Floats(asm.Kernels{})))

		whole, part := make([]byte, stack.Bytes()), make([]byte, 100)
		require.NoError(t, stack.Read(whole, 0))
		require.NoError(t, stack.Read(part, 7))
		require.Equal(t, whole[7:107], part)

		matrix, rows := must(stack.Index(1)), packedRows(t, must(want.Index(1)))
		odd := must(matrix.Split(3, 1, 1))[1]
		require.Equal(t, [][]float32{rows[1], rows[3], rows[5]}, packedRows(t, odd))

		// The odd columns of those rows.
		columns := packedRows(t, must(odd.Transpose().Split(len(rows[0])/2, 1, 1))[1])
		require.Len(t, columns, len(rows[0])/2)
		for i, column := range columns {
			require.Equal(t, []float32{rows[1][2*i+1], rows[3][2*i+1], rows[5][2*i+1]}, column)
		}
	}
}

func TestBadPairsAreRefused(t *testing.T) {
	oneByte := safetensors.Tensor{Dtype: "U8", Shape: []int{1, 1}, Data: []byte{0}}
	for _, c := range []struct {
		quantization string
		changes      tensors
		message      string
	}{
		{`{"quant_method": "gptq"}`, nil, `quant_method is "gptq", but only [mxfp4 fp8] is implemented`},
		{`{"quant_method": "fp8", "weight_block_size": [0, 1]}`, nil, "it must be two whole numbers above 0"},
		{`{"quant_method": "fp8"}`, nil, "blocks of 128 × 128 need scales of shape [2 1 1]"},
		{fp8, tensors{"fp8": oneByte}, "they must be matrices of F8_E4M3"},
		{mxfp4, tensors{"mx_scales": oneByte}, `"mx_scales", of U8 [1 1], are no pair of mxfp4 codes and scales`},
	} {
		_, err := openPairs(t, c.quantization, c.changes)
		require.ErrorContains(t, err, c.message)
	}
}
