package attention_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
)

// shiftedRuns cuts some tokens into runs, short and long, of which most are shifted.
func shiftedRuns(rng *rand.Rand, tokens int) (runs []attention.Run) {
	for index := 0; index < tokens; {
		count := min(1+rng.IntN([]int{2, 40, 300}[rng.IntN(3)]), tokens-index)
		runs = append(runs, attention.Run{Index: index, Position: index, Count: count, Shift: 77 * (rng.IntN(5) - 3)})
		index += count
	}
	return runs
}

func withRuns(rope attention.RoPE, runs []attention.Run) func(*attention.Call) {
	return func(c *attention.Call) {
		c.RoPE = rope
		s := &c.Sequences[len(c.Sequences)-1]
		for _, run := range runs {
			run.Count = min(run.Count, s.Past+s.New-run.Index)
			if run.Count > 0 {
				s.Runs = append(s.Runs, run)
			}
		}
	}
}

func TestShiftedKeysScoreAsIfRotatedInAnyChunks(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		for trial := range trials(6, 2) {
			const tokens = 400
			shape := randomShape(rng)
			shape.Type, shape.KeyDim, shape.ValueDim = asm.F32, 20, 6
			rope := attention.RoPE{Frequencies: []float64{1, 0.3, 0.02, 1e-3, 1e-4}, Interleaved: trial%2 == 0}
			options := withRuns(rope, shiftedRuns(rng, tokens))
			var streams [3]*stream
			for i := range streams {
				streams[i] = newStream(shape, tokens, trial)
				streams[i].options = options
			}
			advance(t, attention.ReferenceCall, streams[:1], tokens)
			advance(t, on(op, nil), streams[1:2], tokens)
			for streams[2].done < tokens {
				advance(t, on(op, goroutines(3)), streams[2:], 1+rng.IntN(30))
			}
			requireClose(t, streams[0].output, streams[1].output, 2e-5)
			require.True(t, slices.Equal(streams[1].output, streams[2].output))
		}
	})
}

func TestFiniteRefusesWhatTheCacheCannotHold(t *testing.T) {
	nan := float32(math.NaN())
	onEveryTier(t, func(t *testing.T, op *attention.Operator, _ *rand.Rand) {
		for _, c := range []struct {
			typ               asm.Type
			query, key, value float32
			refusal           string
		}{
			{asm.F16, 1, 65519, -65519, ""},
			{asm.F16, 1, 65520, 1,
				"the key of row 0 has the number 65520, which is not finite in f16: use the cache type bf16"},
			{asm.F16, 1, 1, -1e6, "the value of row 0"},
			{asm.BF16, 1e-30, 1e30, 1, ""},
			{asm.BF16, 1, math.MaxFloat32, 1, "use the cache type f32"},
			{asm.F32, 0, math.MaxFloat32, 1, ""},
			{asm.F32, nan, 1, 1, "the query of row 0 has the number NaN"},
			{asm.Q8, 1, nan, 1, "the key of row 0 has the number NaN"},
			{asm.Q8, 1, 1, float32(math.Inf(1)), "the value of row 0 has the number +Inf"},
		} {
			layout := asm.Layout{Type: c.typ, BlockSize: 4, KeyDim: 1, ValueDim: 1}
			shape := attention.Shape{Heads: 1, KVHeads: 1, Layout: layout}
			rows := func(x float32) attention.Rows { return attention.Rows{Data: []float32{x}} }
			call := &attention.Call{
				Shape: shape, Finite: true,
				Query: rows(c.query), Key: rows(c.key), Value: rows(c.value), Output: rows(0),
				Sequences: []attention.Sequence{{Blocks: [][]byte{make([]byte, shape.BlockBytes())}, New: 1}},
			}
			if err := op.Attend(call, nil); c.refusal == "" {
				require.NoError(t, err)
				require.InEpsilon(t, c.value, call.Output.Data[0], 1e-3)
			} else {
				require.ErrorContains(t, err, c.refusal)
			}
		}
	})
}
