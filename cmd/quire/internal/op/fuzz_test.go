package op

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/safetensors"
)

// smallInputs returns a call with every input, so small that most mutations hit a size or an index.
func smallInputs(typ asm.Type) map[string]safetensors.Tensor {
	rng := rand.New(rand.NewPCG(1, 2))
	floats := func(shape ...int) safetensors.Tensor {
		size := 1
		for _, n := range shape {
			size *= n
		}
		numbers := make([]float32, size)
		for i := range numbers {
			numbers[i] = float32(rng.NormFloat64() / 2)
		}
		return encode(attention.NewTensor(typ, numbers, shape...))
	}
	ints := func(numbers ...int32) safetensors.Tensor {
		data, _ := binary.Append(nil, binary.LittleEndian, numbers)
		return safetensors.Tensor{Dtype: "I32", Shape: []int{len(numbers)}, Data: data}
	}
	return map[string]safetensors.Tensor{
		"query": floats(10, 4), "key": floats(10, 2), "value": floats(10, 1),
		"key_cache": floats(8, 1, 2, 2), "value_cache": floats(8, 1, 2, 1),
		"past_lens": ints(3, 1), "subsequence_begins": ints(0, 1, 10),
		"block_indices": ints(7, 0, 1, 2, 3, 4, 5, 6, 7), "block_indices_begins": ints(0, 3, 9),
		"scale": floats(), "sliding_window": ints(7), "alibi_slopes": floats(2), "sinks": floats(1, 2, 1, 1),
		"max_context_len": ints(99), "score_aggregation_window": ints(1, 3),
		"rotated_block_indices": ints(7, 2), "rotation_deltas": ints(1, 0), "rotation_trig_lut": floats(2, 2),
		"xattention_threshold":  encode(attention.NewTensor(asm.F32, []float32{0, 0.6}, 2)),
		"xattention_block_size": ints(2), "xattention_stride": ints(2),
		"adaptive_rkv_start_size": ints(2), "adaptive_rkv_evictable_sizes": ints(2, 6),
	}
}

// FuzzOpFile mutates the input of quire op. A file that is accepted must run on every implementation.
func FuzzOpFile(f *testing.F) {
	path := filepath.Join(f.TempDir(), "in")
	for _, typ := range []asm.Type{asm.F16, asm.F32} {
		require.NoError(f, safetensors.WriteFile(path, smallInputs(typ)))
		_, err := Read(path)
		require.NoError(f, err)
		seed, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(seed, []byte{})
		f.Add(seed, []byte{1, 1})
	}
	f.Fuzz(func(t *testing.T, file, edits []byte) {
		file = append([]byte{}, file...)
		// The header is most of the file, so the edits aim at the tensors behind it.
		for ; len(edits) >= 2 && len(file) > 0; edits = edits[2:] {
			file[max(len(file)-4-4*int(edits[0]), 0)] = edits[1] % 16
		}
		require.NoError(t, os.WriteFile(path, file, 0o600))
		op, err := Read(path)
		if err != nil {
			return
		}
		shapes, err := op.Shapes()
		require.NoError(t, err)
		if shapes.Scores > 1000 {
			t.Skip("too long for the reference")
		}
		for name, run := range implementations(t) {
			out, err := run(op)
			require.NoError(t, err, name)
			require.Equal(t, shapes.Output[:], out.Output.Shape, name)
			require.Len(t, out.Scores, shapes.Scores, name)
			require.Len(t, out.Diversity, shapes.Diversity, name)
		}
	})
}
