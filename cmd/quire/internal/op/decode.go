package op

import (
	"encoding/binary"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/safetensors"
)

// file holds a safetensors file's tensors by name.
type file map[string]safetensors.Tensor

func decode(f file) (*attention.Op, error) {
	if err := f.check(); err != nil { // Again, as the file may have changed.
		return nil, err
	}
	op := &attention.Op{
		Query: f.tensor("query"), Key: f.tensor("key"), Value: f.tensor("value"),
		KeyCache: f.tensor("key_cache"), ValueCache: f.tensor("value_cache"),

		PastLens: f.ints("past_lens"), SubsequenceBegins: f.ints("subsequence_begins"),
		BlockIndices: f.ints("block_indices"), BlockIndicesBegins: f.ints("block_indices_begins"),

		Scale: firstOrZero(f.floats("scale")), SlidingWindow: f.count("sliding_window"),
		Slopes: f.floats("alibi_slopes"), Sinks: f.floats("sinks"),
		Scores: true, ScoreWindows: f.ints("score_aggregation_window"),

		Rotation: attention.Rotation{
			Blocks: f.ints("rotated_block_indices"), Deltas: f.ints("rotation_deltas"),
			Table: f.floats("rotation_trig_lut"),
		},
		XAttention: attention.XAttention{
			Thresholds: f.floats("xattention_threshold"),
			BlockSize:  f.count("xattention_block_size"), Stride: f.count("xattention_stride"),
		},
		Diversity: attention.Diversity{
			Start: f.count("adaptive_rkv_start_size"), Sizes: f.ints("adaptive_rkv_evictable_sizes"),
			BlockIndices:       f.ints("adaptive_rkv_diversity_block_set_indices"),
			BlockIndicesBegins: f.ints("adaptive_rkv_diversity_block_set_indices_begins"),
		},
		TokenTypes: f.ints("token_type_ids"), QQBiasBegins: f.ints("qq_bias_begins"),
	}
	if !f.empty("qq_bias") {
		op.QQBias = f["qq_bias"].Data
	}
	if !f.empty("max_context_len") {
		op.MaxContextLen = new(f.count("max_context_len"))
	}
	return op, nil
}

// empty reports whether a tensor is absent or has no numbers, whatever its dtype.
func (f file) empty(name string) bool {
	t, present := f[name]
	return !present || slices.Contains(t.Shape, 0)
}

func (f file) tensor(name string) attention.Tensor {
	t := f[name]
	return attention.Tensor{Type: asm.Type(slices.Index(dtypes, t.Dtype)), Shape: t.Shape, Data: t.Data}
}

func (f file) floats(name string) []float32 {
	if f.empty(name) {
		return nil
	}
	return f.tensor(name).Floats()
}

func (f file) ints(name string) (numbers []int32) {
	if f.empty(name) {
		return nil
	}
	numbers = make([]int32, 0, len(f[name].Data)/4)
	for number := range slices.Chunk(f[name].Data, 4) {
		numbers = append(numbers, int32(binary.LittleEndian.Uint32(number)))
	}
	return numbers
}

func (f file) count(name string) int { return int(firstOrZero(f.ints(name))) }

func firstOrZero[T int32 | float32](numbers []T) T {
	if len(numbers) == 0 {
		return 0
	}
	return numbers[0]
}
