package attention_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
)

type implementation func(*attention.Op) (*attention.Outputs, error)

// inEveryWay tests the reference, and the fast path on every tier.
func inEveryWay(t *testing.T, test func(t *testing.T, run implementation)) {
	t.Run("reference", func(t *testing.T) { test(t, attention.Reference) })
	for _, tier := range asm.Available() {
		kernels, err := asm.Select(tier)
		require.NoError(t, err)
		operator := attention.NewOperator(kernels)
		t.Run(tier.String(), func(t *testing.T) {
			test(t, func(op *attention.Op) (*attention.Outputs, error) { return operator.Run(op, nil) })
		})
	}
}

func (run implementation) must(t *testing.T, op *attention.Op) *attention.Outputs {
	t.Helper()
	out, err := run(op)
	require.NoError(t, err)
	return out
}

var nan32, inf32 = float32(math.NaN()), float32(math.Inf(1))

// oneHead returns a call for one sequence with one head, in blocks of 2. Of its
// keys and values, the last len(queries) are new and the others cached.
func oneHead(queries, keys, values [][]float32) *attention.Op {
	fresh, past, blocks := len(queries), len(keys)-len(queries), (len(keys)+1)/2
	rows := func(vectors [][]float32, dim int) attention.Tensor {
		return attention.NewTensor(asm.F32, slices.Concat(vectors...), fresh, dim)
	}
	cache := func(vectors [][]float32) attention.Tensor {
		numbers := slices.Repeat([]float32{nan32}, blocks*2*len(vectors[0]))
		copy(numbers, slices.Concat(vectors[:past]...))
		return attention.NewTensor(asm.F32, numbers, blocks, 1, 2, len(vectors[0]))
	}
	op := &attention.Op{
		Query:              rows(queries, len(keys[0])),
		Key:                rows(keys[past:], len(keys[0])),
		Value:              rows(values[past:], len(values[0])),
		KeyCache:           cache(keys),
		ValueCache:         cache(values),
		PastLens:           []int32{int32(past)},
		SubsequenceBegins:  []int32{0, int32(fresh)},
		BlockIndicesBegins: []int32{0, int32(blocks)},
	}
	for block := range int32(blocks) {
		op.BlockIndices = append(op.BlockIndices, block)
	}
	return op
}

func column(numbers ...float32) [][]float32 { return slices.Collect(slices.Chunk(numbers, 1)) }

// The expected values of the worked examples were checked against OpenVINO's operator.
func workedOp() *attention.Op {
	op := oneHead([][]float32{{1, -1}, {1, 2}}, [][]float32{{1, 0}, {0, 2}, {-1, 1}, {2, 1}}, column(1, 2, 4, 8))
	op.Scale, op.Scores, op.ScoreWindows = 0.5, true, []int32{2}
	return op
}

func TestOpWorkedAttention(t *testing.T) {
	plainOutput, plainScores := []float32{1.61712, 4.54394}, []float32{.78265, .56307, .24549, .40879}
	inEveryWay(t, func(t *testing.T, run implementation) {
		for _, example := range []struct {
			change         func(*attention.Op)
			output, scores []float32
		}{
			{func(*attention.Op) {}, plainOutput, plainScores},
			{func(op *attention.Op) { op.SlidingWindow = 2 }, []float32{3, 7.27030}, []float32{0, .5, .68243, .81757}},
			{
				func(op *attention.Op) { op.Slopes = []float32{0.5} },
				[]float32{2.10791, 6.00572}, []float32{.53854, .42321, .39434, .64391},
			},
			{
				func(op *attention.Op) { op.Sinks = []float32{1} },
				[]float32{.75567, 3.94993}, []float32{.40239, .42744, .15138, .35535},
			},

			{func(op *attention.Op) { op.Sinks = []float32{-inf32} }, plainOutput, plainScores},
			{func(op *attention.Op) { op.SlidingWindow = math.MaxInt }, plainOutput, plainScores},
			{func(op *attention.Op) { op.MaxContextLen = new(4) }, plainOutput, plainScores},
			{func(op *attention.Op) { op.XAttention.Thresholds = []float32{-1} }, plainOutput, plainScores},
			{func(op *attention.Op) {
				op.XAttention = attention.XAttention{Thresholds: []float32{0.1}, BlockSize: 1 << 30, Stride: 1 << 30}
			}, plainOutput, plainScores},

			{func(op *attention.Op) { op.ScoreWindows = []int32{-1} }, plainOutput, plainScores},
			{func(op *attention.Op) { op.ScoreWindows = []int32{9} }, plainOutput, plainScores},
			{func(op *attention.Op) { op.ScoreWindows = []int32{0} }, plainOutput, []float32{0, 0, 0, 0}},
			{
				func(op *attention.Op) { op.ScoreWindows, op.SlidingWindow = nil, 2 },
				[]float32{3, 7.27030}, []float32{0, 0, .18243, .81757},
			},
			{func(op *attention.Op) { op.Scores = false }, plainOutput, nil},
		} {
			op := workedOp()
			example.change(op)
			out := run.must(t, op)
			requireClose(t, example.output, out.Output.Floats(), 1e-5)
			requireClose(t, example.scores, out.Scores, 1e-5)
		}
	})
}

func TestOpWorkedRotation(t *testing.T) {
	rotated, table := []float32{2.31175, 2.07959, -2.15774, 3.95920}, []float32{1, 1, 0, 0}
	for _, angle := range []float64{math.Cos(2), math.Cos(0.02), -math.Sin(2), -math.Sin(0.02)} {
		table = append(table, float32(angle))
	}
	inEveryWay(t, func(t *testing.T, run implementation) {
		key := []float32{1, 2, 3, 4}
		for _, example := range []struct {
			deltas []int32
			want   []float32
		}{
			{[]int32{1}, slices.Concat(key, key, rotated, key)}, // The new key is stored afterwards.
			{[]int32{1, 0}, slices.Concat(key, key, rotated, key)},
			{[]int32{0, 1}, slices.Concat(key, key, key, key)},
		} {
			op := oneHead([][]float32{key}, [][]float32{key, key, key, key}, column(1, 2, 3, 4))
			op.Rotation = attention.Rotation{Blocks: []int32{1}, Deltas: example.deltas, Table: table}
			run.must(t, op)
			requireClose(t, example.want, op.KeyCache.Floats(), 1e-5)
			require.Equal(t, []float32{1, 2, 3, 4}, op.ValueCache.Floats())
		}
	})
}

// squaresSeen returns the pairs of keys, in bf16, that the last query gives any weight.
func squaresSeen(t *testing.T, run implementation, queries, keys []float32, threshold float32) (seen []int) {
	op := oneHead(column(queries...), column(keys...), column(keys...))
	op.KeyCache, op.ValueCache = retyped(op.KeyCache, asm.BF16), retyped(op.ValueCache, asm.BF16)
	op.Scale, op.Scores = 1, true
	op.XAttention = attention.XAttention{Thresholds: []float32{threshold}, BlockSize: 2, Stride: 2}
	for j, score := range run.must(t, op).Scores {
		if score > 0 {
			seen = append(seen, j/2)
		}
	}
	return slices.Compact(seen)
}

// The last row's masses are .10403, .76872, .02321 and .10403.
func TestOpWorkedXAttention(t *testing.T) {
	queries, keys := []float32{1, 0, 2, 1, 0, 1, 1, 2}, []float32{1, 0, 2, 2, 0, -1, 1, 0}
	inEveryWay(t, func(t *testing.T, run implementation) {
		for threshold, want := range map[float32][]int{
			.2080: {0, 3}, .2081: {0, 1, 3}, .8: {0, 1, 3}, .9767: {0, 1, 3}, .9769: {0, 1, 2, 3}, 0: {0, 1, 2, 3},
		} {
			require.Equal(t, want, squaresSeen(t, run, queries, keys, threshold), "threshold %v", threshold)
		}
	})
}

// Queries of zero give every square a quarter of the last row, exactly.
func TestOpXAttentionAtTies(t *testing.T) {
	zeros := make([]float32, 8)
	inEveryWay(t, func(t *testing.T, run implementation) {
		for threshold, want := range map[float32][]int{.5: {0, 3}, .6: {0, 1, 3}, .75: {0, 1, 3}, 1: {0, 1, 2, 3}} {
			require.Equal(t, want, squaresSeen(t, run, zeros, zeros, threshold), "threshold %v", threshold)
		}
	})
}

// The third square is the heaviest, until bf16 rounds it to a tie with the second.
func TestOpXAttentionEstimatesWithStoredKeys(t *testing.T) {
	queries, keys := slices.Repeat([]float32{1.0 / 128}, 8), []float32{0, 0, 256, 256, 257, 257, 0, 0}
	inEveryWay(t, func(t *testing.T, run implementation) {
		require.Equal(t, []int{0, 1, 3}, squaresSeen(t, run, queries, keys, 0.5))
	})
}

func TestOpWorkedDiversity(t *testing.T) {
	inEveryWay(t, func(t *testing.T, run implementation) {
		for _, fresh := range []int{0, 1, 4} {
			keys := [][]float32{{1, 0}, {3, 4}, {0, 2}, {4, 3}}
			op := oneHead(keys[:fresh], keys, column(1, 2, 3, 4))
			op.Diversity.Sizes = []int32{4}
			requireClose(t, []float32{-.6, -.6, -.8, -1.76, -.8, -1.76, -.6, -.6}, run.must(t, op).Diversity, 1e-6)
		}
	})
}

func TestOpAttendsWhatWasStoredLast(t *testing.T) {
	inEveryWay(t, func(t *testing.T, run implementation) {
		// Two sequences write the same slot, and bf16 rounds 257 to 256.
		op := oneHead(column(1, 1), column(1, 1), column(3, 257))
		op.KeyCache, op.ValueCache = retyped(op.KeyCache, asm.BF16), retyped(op.ValueCache, asm.BF16)
		op.PastLens, op.SubsequenceBegins = []int32{0, 0}, []int32{0, 1, 2}
		op.BlockIndices, op.BlockIndicesBegins = []int32{0, 0}, []int32{0, 1, 2}
		require.Equal(t, []float32{256, 256}, run.must(t, op).Output.Floats())
	})
}

func TestOpWithNoSequences(t *testing.T) {
	inEveryWay(t, func(t *testing.T, run implementation) {
		rows, cache := attention.NewTensor(asm.F16, nil, 0, 6), attention.NewTensor(asm.F16, nil, 0, 2, 5, 3)
		out := run.must(t, &attention.Op{
			Query: rows, Key: rows, Value: rows, KeyCache: cache, ValueCache: cache,
			SubsequenceBegins: []int32{0}, BlockIndicesBegins: []int32{0}, Scores: true,
		})
		require.Equal(t, &attention.Outputs{Output: rows}, out)
	})
}

func TestOpShapesNeedNoData(t *testing.T) {
	op := soundOp()
	for _, tensor := range []*attention.Tensor{&op.Query, &op.Key, &op.Value, &op.KeyCache, &op.ValueCache} {
		tensor.Data = nil
	}
	shapes, err := op.Shapes()
	require.NoError(t, err)
	require.Equal(t, attention.Shapes{Output: [2]int{5, 12}, Scores: 11 + 5, Diversity: 2*8 + 1*4}, shapes)

	op.Scores, op.Diversity = false, attention.Diversity{}
	shapes, err = op.Shapes()
	require.NoError(t, err)
	require.Equal(t, attention.Shapes{Output: [2]int{5, 12}}, shapes)

	op.PastLens[0] = -1
	_, err = op.Shapes()
	require.ErrorContains(t, err, "past_lens[0] is negative")
}
