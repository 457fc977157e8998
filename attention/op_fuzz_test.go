package attention_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	opfile "github.com/quire/quire/cmd/quire/internal/op"
	"github.com/quire/quire/internal/safetensors"
)

// smallInputs returns a call with every input, so small that most mutations hit a size or an index.
func smallInputs(dtype string, typ asm.Type) map[string]safetensors.Tensor {
	d := dice{rand.New(rand.NewPCG(1, 2))}
	floats := func(shape ...int) safetensors.Tensor {
		size := 1
		for _, n := range shape {
			size *= n
		}
		return safetensors.Tensor{Dtype: dtype, Shape: shape, Data: attention.NewTensor(typ, d.normal(size, 0.5)).Data}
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
		"xattention_threshold":  {Dtype: "F32", Shape: []int{2}, Data: attention.NewTensor(asm.F32, []float32{0, 0.6}).Data},
		"xattention_block_size": ints(2), "xattention_stride": ints(2),
		"adaptive_rkv_start_size": ints(2), "adaptive_rkv_evictable_sizes": ints(2, 6),
	}
}

// tame brings every float into the range for which the tolerances are meant.
func tame(op *attention.Op) {
	within := func(limit float64, numbers ...float32) []float32 {
		for i, x := range numbers {
			if numbers[i] = float32(math.Mod(float64(x), limit)); isNaN(numbers[i]) {
				numbers[i] = 0
			}
		}
		return numbers
	}
	for _, t := range []*attention.Tensor{&op.Query, &op.Key, &op.Value, &op.KeyCache, &op.ValueCache} {
		*t = attention.NewTensor(t.Type, within(2, t.Floats()...), t.Shape...)
	}
	op.Scale, op.Slopes, op.Rotation.Table = within(1, op.Scale)[0], within(0.125, op.Slopes...), within(1, op.Rotation.Table...)
}

// FuzzOpFile is the input of quire op: what is accepted must run, and agree with the reference.
func FuzzOpFile(f *testing.F) {
	path := filepath.Join(f.TempDir(), "in")
	for dtype, typ := range map[string]asm.Type{"F16": asm.F16, "F32": asm.F32} {
		require.NoError(f, safetensors.WriteFile(path, smallInputs(dtype, typ)))
		_, err := opfile.Read(path)
		require.NoError(f, err)
		seed, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(seed, []byte{})
		f.Add(seed, []byte{1, 1})
	}
	f.Fuzz(func(t *testing.T, file, edits []byte) {
		file = append([]byte{}, file...)
		for ; len(edits) >= 2 && len(file) > 0; edits = edits[2:] { // The header is most of a file, and these reach past it.
			file[max(len(file)-4-4*int(edits[0]), 0)] = edits[1] % 16
		}
		require.NoError(t, os.WriteFile(path, file, 0o600))
		op, err := opfile.Read(path)
		if err != nil {
			return
		}
		if shapes, _ := op.Shapes(); shapes.Scores > 1000 || op.KeyCache.Shape[0] == 0 {
			t.Skip("too long for the reference, or without a cache to compare")
		}
		var runs []implementation
		for _, tier := range asm.Available() {
			kernels, err := asm.Select(tier)
			require.NoError(t, err)
			runs = append(runs, func(op *attention.Op) (*attention.Outputs, error) { return attention.NewOperator(kernels).Run(op, nil) })
		}
		for _, run := range append(runs, attention.Reference) {
			run.must(t, cloneOp(op))
		}
		tame(op)
		for _, run := range runs {
			after := cloneOp(op)
			out := run.must(t, after)
			requireCaches(t, op, after)
			requireOutputs(t, after, out)
		}
	})
}
