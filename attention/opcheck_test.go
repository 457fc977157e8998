package attention_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/allocs"
)

func filledWith(x float32, shape ...int) attention.Tensor {
	size := 1
	for _, n := range shape {
		size *= n
	}
	return attention.NewTensor(asm.F32, slices.Repeat([]float32{x}, size), shape...)
}

// soundOp has every feature on. Its sequences have 11 and 5 tokens in blocks of
// 4, with 4 query heads, 2 KV heads, keys of 6 and values of 3.
func soundOp() *attention.Op {
	return &attention.Op{
		Query: filledWith(1, 5, 24), Key: filledWith(2, 5, 12), Value: filledWith(3, 5, 6),
		KeyCache: filledWith(4, 6, 2, 4, 6), ValueCache: filledWith(5, 6, 2, 4, 3),
		PastLens: []int32{8, 3}, SubsequenceBegins: []int32{0, 3, 5},
		BlockIndices: []int32{4, 0, 2, -1, 5, 1}, BlockIndicesBegins: []int32{0, 4, 6},
		Scale: 1, SlidingWindow: 7, MaxContextLen: new(11),
		Slopes: []float32{1, 2, 3, 4}, Sinks: []float32{1, 2, 3, -inf32},
		Scores: true, ScoreWindows: []int32{2, -1},
		Rotation:   attention.Rotation{Blocks: []int32{4, 0}, Deltas: []int32{1, 0}, Table: make([]float32, 2*6)},
		XAttention: attention.XAttention{Thresholds: []float32{0, 0.5}, BlockSize: 8, Stride: 2},
		Diversity: attention.Diversity{
			Sizes: []int32{8, 4}, BlockIndices: []int32{4, 0, 5}, BlockIndicesBegins: []int32{0, 2, 3},
		},
	}
}

// overSharedBlock makes the call one sequence whose table repeats a block.
func overSharedBlock(op *attention.Op, blockSize, past, fresh int) {
	blocks := (past+fresh)/blockSize + 1
	*op = attention.Op{
		Query: filledWith(1, fresh, 1), Key: filledWith(2, fresh, 1), Value: filledWith(3, fresh, 1),
		KeyCache: filledWith(4, 1, 1, blockSize, 1), ValueCache: filledWith(5, 1, 1, blockSize, 1),
		PastLens: []int32{int32(past)}, SubsequenceBegins: []int32{0, int32(fresh)},
		BlockIndices: make([]int32, blocks), BlockIndicesBegins: []int32{0, int32(blocks)},
	}
}

type spoiler = func(op *attention.Op)

var badTensors = map[string]spoiler{
	"query has shape [5 4 6], but must be [T H·Dk]": func(op *attention.Op) {
		op.Query.Shape = []int{5, 4, 6}
	},
	"query has shape [], but": func(op *attention.Op) {
		op.Query = attention.Tensor{}
	},
	"query has shape [-5 24], but": func(op *attention.Op) {
		op.Query.Shape[0] = -5
	},
	"query has type unknown(9)": func(op *attention.Op) {
		op.Query.Type = 9
	},
	"query has rows of 25, not a multiple of key_cache's head size, 6": func(op *attention.Op) {
		op.Query.Shape[1] = 25
	},
	"query has 3 heads, not a multiple of key_cache's 2 KV heads": func(op *attention.Op) {
		op.Query.Shape[1] = 18
	},
	"query has 0 heads, but must have 1 to 4096": func(op *attention.Op) {
		op.Query.Shape[1] = 0
	},
	"query has 4098 heads": func(op *attention.Op) {
		op.Query.Shape[1] = 6 * 4098
	},
	"query has 479 bytes, but shape [5 24] of f32 takes 480": func(op *attention.Op) {
		op.Query.Data = op.Query.Data[1:]
	},
	"key has type f16, but query has f32": func(op *attention.Op) {
		op.Key = retyped(op.Key, asm.F16)
	},
	"key has shape [5 24], but 5 tokens with 2 KV heads of 6 make [5 12]": func(op *attention.Op) {
		op.Key = op.Query
	},
	"key has 0 bytes": func(op *attention.Op) {
		op.Key.Data = nil
	},
	"value has type bf16, but query has f32": func(op *attention.Op) {
		op.Value = retyped(op.Value, asm.BF16)
	},
	"value has shape [4 6], but 5 tokens": func(op *attention.Op) {
		op.Value = filledWith(3, 4, 6)
	},
	"value has 121 bytes": func(op *attention.Op) {
		op.Value.Data = append(op.Value.Data, 0)
	},

	"key_cache has shape [6 8 6], but must be [N G B Dk]": func(op *attention.Op) {
		op.KeyCache.Shape = []int{6, 8, 6}
	},
	"key_cache has type q8, not": func(op *attention.Op) {
		op.KeyCache.Type = 3
	},
	"key_cache has 0 KV heads": func(op *attention.Op) {
		op.KeyCache.Shape[1], op.ValueCache.Shape[1] = 0, 0
	},
	"key_cache has 0 tokens in a block": func(op *attention.Op) {
		op.KeyCache.Shape[2], op.ValueCache.Shape[2] = 0, 0
	},
	"token_type_ids has 1 entries, but there are": func(op *attention.Op) { op.TokenTypes = []int32{1} },
	"token_type_ids[0] is 2, but must be 0 or 1": func(op *attention.Op) {
		op.TokenTypes = slices.Repeat([]int32{2}, op.Query.Shape[0])
	},
	"qq_bias_begins has 0 entries": func(op *attention.Op) { op.QQBias = []uint8{1} },
	"qq_bias has 2 entries for sequence 0": func(op *attention.Op) {
		op.QQBias, op.QQBiasBegins = []uint8{1, 1}, append([]int32{0}, slices.Repeat([]int32{2}, len(op.PastLens))...)
	},
	"key_cache has 1025 numbers in a key, but must have 1 to 1024": func(op *attention.Op) {
		op.KeyCache.Shape[3] = 1025
	},
	"value_cache has 0 numbers in a value": func(op *attention.Op) {
		op.ValueCache.Shape[3] = 0
	},
	"value_cache has shape [6 2 12], but must be [N G B Dv]": func(op *attention.Op) {
		op.ValueCache.Shape = []int{6, 2, 12}
	},
	"value_cache has shape [6 4 2 3], but must begin like": func(op *attention.Op) {
		op.ValueCache.Shape = []int{6, 4, 2, 3}
	},
	"value_cache has type f16, but key_cache has f32": func(op *attention.Op) {
		op.ValueCache = retyped(op.ValueCache, asm.F16)
	},
	"value_cache has 572 bytes": func(op *attention.Op) {
		op.ValueCache.Data = op.ValueCache.Data[4:]
	},
	"key_cache has 1152 bytes, but shape [4611686018427387910 2": func(op *attention.Op) {
		// The product wraps round to 1152.
		op.KeyCache.Shape[0], op.ValueCache.Shape[0] = 1<<62+6, 1<<62+6
	},
}

var badSequences = map[string]spoiler{
	"subsequence_begins has 2 entries, but the 2 sequences of past_lens need 3": func(op *attention.Op) {
		op.SubsequenceBegins = []int32{0, 5}
	},
	"subsequence_begins decreases from 6 to 5 at entry 2": func(op *attention.Op) {
		op.SubsequenceBegins[1] = 6
	},
	"subsequence_begins runs from 1 to 5, but must run from 0 to the 5 rows of query": func(op *attention.Op) {
		op.SubsequenceBegins[0] = 1
	},
	"subsequence_begins runs from 0 to 4": func(op *attention.Op) {
		op.SubsequenceBegins[2] = 4
	},
	"block_indices_begins has 0 entries": func(op *attention.Op) {
		op.BlockIndicesBegins = nil
	},
	"block_indices_begins decreases from 0 to -1 at entry 1": func(op *attention.Op) {
		op.BlockIndicesBegins[1] = -1
	},
	"block_indices_begins runs from -1 to 6": func(op *attention.Op) {
		op.BlockIndicesBegins[0] = -1
	},
	"block_indices_begins runs from 0 to 7, but must run from 0 to the 6 entries": func(op *attention.Op) {
		op.BlockIndicesBegins[2] = 7
	},
	"past_lens[1] is negative: -1": func(op *attention.Op) {
		op.PastLens[1] = -1
	},
	"block_indices has 2 blocks for sequence 1, but its 9 tokens need 3 of 4": func(op *attention.Op) {
		op.PastLens[1] = 7
	},
	"block_indices has 2 blocks for sequence 1, but its 2147483649 tokens": func(op *attention.Op) {
		op.PastLens[1] = math.MaxInt32
	},
	"block_indices[5], which sequence 1 uses, is 6, but the caches have 6 blocks": func(op *attention.Op) {
		op.BlockIndices[5] = 6
	},
	"block_indices[2], which sequence 0 uses, is -1": func(op *attention.Op) {
		op.BlockIndices[2] = -1
	},
	"max_context_len is 10, but sequence 0 has 11 tokens": func(op *attention.Op) {
		op.MaxContextLen = new(10)
	},
	"max_context_len is 0, but": func(op *attention.Op) {
		op.MaxContextLen = new(0)
	},
	"past_lens and subsequence_begins would make 2281701920 numbers of keys and values, ": func(op *attention.Op) {
		overSharedBlock(op, 1<<12, 1<<27, 1)
	},
	"query would make 2147483648 numbers of output, past the limit of 1073741824": func(op *attention.Op) {
		overSharedBlock(op, 1, 0, 1024)
		op.Query.Shape[1], op.Value.Shape[1], op.ValueCache.Shape[3] = 4096, 512, 512
	},
}

var badOptions = map[string]spoiler{
	"scale is NaN, but must be finite": func(op *attention.Op) {
		op.Scale = nan32
	},
	"sliding_window is negative: -1": func(op *attention.Op) {
		op.SlidingWindow = -1
	},
	"alibi_slopes has 2 entries, but there are 4 query heads": func(op *attention.Op) {
		op.Slopes = op.Slopes[:2]
	},
	"alibi_slopes[3] is -Inf, but must be finite": func(op *attention.Op) {
		op.Slopes[3] = -inf32
	},
	"sinks has 2 entries, but there are 4 query heads": func(op *attention.Op) {
		op.Sinks = op.Sinks[:2]
	},
	"sinks[1] is +Inf, but must be finite, or -Inf for none": func(op *attention.Op) {
		op.Sinks[1] = inf32
	},
	"sinks[2] is NaN": func(op *attention.Op) {
		op.Sinks[2] = nan32
	},
	"score_aggregation_window has 3 entries, but there are 2 sequences": func(op *attention.Op) {
		op.ScoreWindows = []int32{1, 1, 1}
	},
	"score_aggregation_window would make 9600000000 numbers": func(op *attention.Op) {
		overSharedBlock(op, 1000, 0, 960_000)
		op.Scores, op.ScoreWindows = true, []int32{-1}
	},

	"rotated_block_indices[1] is 6, but the caches have 6 blocks": func(op *attention.Op) {
		op.Rotation.Blocks[1] = 6
	},
	"rotated_block_indices[1] is -1": func(op *attention.Op) {
		op.Rotation.Blocks[1] = -1
	},
	"rotated_block_indices lists block 4 twice": func(op *attention.Op) {
		op.Rotation.Blocks[1] = 4
	},
	"rotation_deltas has 4 entries, but needs one for each of 2": func(op *attention.Op) {
		op.Rotation.Deltas = make([]int32, 4)
	},
	"rotation_deltas has 0 entries": func(op *attention.Op) {
		op.Rotation.Deltas = nil
	},
	"rotation_deltas[1] is 2, but rotation_trig_lut has 2 rows": func(op *attention.Op) {
		op.Rotation.Deltas[1] = 2
	},
	"rotation_deltas[7] is -1": func(op *attention.Op) {
		op.Rotation.Deltas = append(make([]int32, 7), -1)
	},
	"rotation_trig_lut has 11 numbers, but needs one or more rows": func(op *attention.Op) {
		op.Rotation.Table = op.Rotation.Table[1:]
	},
	"rotation_trig_lut has 0 numbers": func(op *attention.Op) {
		op.Rotation.Table = nil
	},
	"rotated_block_indices needs keys of even size, but key_cache's have 3": func(op *attention.Op) {
		op.Query, op.Key, op.KeyCache = filledWith(1, 5, 12), filledWith(2, 5, 6), filledWith(4, 6, 2, 4, 3)
	},

	"xattention_threshold has 1 entries, but there are 2 sequences": func(op *attention.Op) {
		op.XAttention.Thresholds = []float32{0.5}
	},
	"xattention_threshold[0] is NaN": func(op *attention.Op) {
		op.XAttention.Thresholds = []float32{nan32, 0}
	},
	"xattention_stride is 0, but must be positive": func(op *attention.Op) {
		op.XAttention.Stride = 0
	},
	"xattention_block_size is 0, but must be a positive multiple": func(op *attention.Op) {
		op.XAttention.BlockSize = 0
	},
	"multiple of xattention_stride, 3, and": func(op *attention.Op) {
		op.XAttention.Stride = 3
	},
	"xattention_block_size is 6, but": func(op *attention.Op) {
		op.XAttention.BlockSize = 6
	},
	"xattention_block_size is 4294967296, past the limit": func(op *attention.Op) {
		op.XAttention.BlockSize = 1 << 32
	},
	"xattention_block_size would make 1600000000 numbers": func(op *attention.Op) {
		overSharedBlock(op, 1, 0, 40_000)
		op.XAttention = attention.XAttention{Thresholds: []float32{0.5}, BlockSize: 1, Stride: 1}
	},
	"xattention_stride would make 2147483648 numbers of packed keys": func(op *attention.Op) {
		overSharedBlock(op, 1<<10, 0, 3<<16)
		op.Query.Shape[1], op.Key.Shape[1], op.KeyCache.Shape[3] = 512, 512, 512
		op.XAttention = attention.XAttention{Thresholds: []float32{0.5}, BlockSize: 1 << 16, Stride: 1 << 16}
	},

	"adaptive_rkv_start_size is 2, but must be a multiple of the block size, 4": func(op *attention.Op) {
		op.Diversity.Start = 2
	},
	"adaptive_rkv_start_size is -4": func(op *attention.Op) {
		op.Diversity.Start = -4
	},
	"adaptive_rkv_evictable_sizes has 1 entries, but there are 2 sequences": func(op *attention.Op) {
		op.Diversity.Sizes = []int32{4}
	},
	"adaptive_rkv_evictable_sizes[0] is 6, but must be a multiple": func(op *attention.Op) {
		op.Diversity.Sizes[0] = 6
	},
	"adaptive_rkv_evictable_sizes[1] is -4": func(op *attention.Op) {
		op.Diversity.Sizes[1] = -4
	},
	"adaptive_rkv_start_size, 4, passes the sequence's 11 tokens": func(op *attention.Op) {
		op.Diversity.Start = 4
	},
	"adaptive_rkv_start_size, 9223372036854775804, passes": func(op *attention.Op) {
		op.Diversity.Start = math.MaxInt - 3
	},
	"adaptive_rkv_diversity_block_set_indices_begins has 0 entries": func(op *attention.Op) {
		op.Diversity.BlockIndicesBegins = nil
	},
	"adaptive_rkv_diversity_block_set_indices_begins decreases": func(op *attention.Op) {
		op.Diversity.BlockIndicesBegins[1] = 4
	},
	"adaptive_rkv_diversity_block_set_indices_begins runs from 0 to 3": func(op *attention.Op) {
		op.Diversity.BlockIndices = nil
	},
	"adaptive_rkv_evictable_sizes would make 1600000000 numbers": func(op *attention.Op) {
		overSharedBlock(op, 1, 40_000, 1)
		op.Diversity.Sizes = []int32{40_000}
	},
}

func TestBadOpsAreRefusedBeforeAnyWrite(t *testing.T) {
	inEveryWay(t, func(t *testing.T, run implementation) {
		op := soundOp()
		run.must(t, op)
		require.NotEqual(t, soundOp().KeyCache, op.KeyCache)
		require.NotEqual(t, soundOp().ValueCache, op.ValueCache)

		for _, faults := range []map[string]spoiler{badTensors, badSequences, badOptions} {
			for message, spoil := range faults {
				op := soundOp()
				spoil(op)
				before := cloneOp(op)
				var err error
				allocated := allocs.Bytes(func() { _, err = run(op) })
				require.ErrorContains(t, err, message)
				require.Less(t, allocated, uint64(1<<20), message)
				require.Equal(t, before.KeyCache, op.KeyCache, message)
				require.Equal(t, before.ValueCache, op.ValueCache, message)
			}
		}
	})
}

func TestOpNeedsAWorker(t *testing.T) {
	op := soundOp()
	_, err := attention.NewOperator(asm.Kernels{}).Run(op, goroutines(0))
	require.ErrorContains(t, err, "at least one worker")
	require.Equal(t, soundOp(), op)
}
