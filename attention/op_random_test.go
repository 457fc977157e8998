package attention_test

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/race"
)

var opSeeds = flag.Uint64("ops", trials(150, 40), "how many random operator calls to compare on each tier")

// dice draws the parts of a random call.
type dice struct{ *rand.Rand }

func (d dice) oneOf(choices ...int) int { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) normal(n int, deviation float64) []float32 {
	numbers := make([]float32, n)
	for i := range numbers {
		numbers[i] = float32(d.NormFloat64() * deviation)
	}
	return numbers
}

func (d dice) op() *attention.Op {
	kvHeads, blockSize := d.oneOf(1, 1, 2, 3), d.oneOf(1, 2, 3, 4, 7, 16, 32, 48, 300)
	heads := kvHeads * d.oneOf(1, 2, 3, 7)
	keyDim, valueDim := d.oneOf(1, 2, 6, 7, 16, 20, 40, 66), d.oneOf(1, 3, 16, 20, 72)
	op := &attention.Op{SubsequenceBegins: []int32{0}, BlockIndicesBegins: []int32{0}}
	cached := d.sequences(op, blockSize, 700/heads)

	rows, typ := int(op.SubsequenceBegins[len(op.PastLens)]), asm.Type(d.IntN(3))
	fresh := func(width int) attention.Tensor {
		return attention.NewTensor(typ, d.normal(rows*width, 1), rows, width)
	}
	op.Query, op.Key, op.Value = fresh(heads*keyDim), fresh(kvHeads*keyDim), fresh(kvHeads*valueDim)

	cacheType := asm.Type(d.IntN(3))
	cache := func(dim int) attention.Tensor {
		numbers := slices.Repeat([]float32{nan32}, len(cached)*kvHeads*blockSize*dim)
		for i := range len(cached) * kvHeads {
			copy(numbers[i*blockSize*dim:], d.normal(cached[i/kvHeads]*dim, 1))
		}
		return attention.NewTensor(cacheType, numbers, len(cached), kvHeads, blockSize, dim)
	}
	op.KeyCache, op.ValueCache = cache(keyDim), cache(valueDim)

	d.logits(op, heads, keyDim)
	d.perSequence(op, blockSize)
	if keyDim%2 == 0 && d.oneIn(2) {
		op.Rotation = d.rotation(len(cached), blockSize, keyDim)
	}
	d.masks(op)
	return op
}

func (d dice) masks(op *attention.Op) {
	images, trees := d.oneIn(3), d.oneIn(3)
	if trees {
		op.QQBiasBegins = []int32{0}
	}
	for s := range op.PastLens {
		n := int(op.SubsequenceBegins[s+1] - op.SubsequenceBegins[s])
		dense := len(op.XAttention.Thresholds) == 0 || op.XAttention.Thresholds[s] <= 0
		for typ, i := int32(0), 0; images && i < n; i++ {
			if dense && d.oneIn(min(n, 12)) {
				typ = 1 - typ
			}
			op.TokenTypes = append(op.TokenTypes, typ)
		}
		if trees {
			for range n * n * d.IntN(2) {
				op.QQBias = append(op.QQBias, uint8(d.oneOf(0, 1, 255)))
			}
			op.QQBiasBegins = append(op.QQBiasBegins, int32(len(op.QQBias)))
		}
	}
}

// sequences adds a batch, and returns how many tokens each block holds before the
// call. Sequences may share any blocks, also those that they write.
func (d dice) sequences(op *attention.Op, blockSize, longest int) (cached []int) {
	var previous []int32
	cached = []int{0} // One block is never used.
	for range d.oneOf(1, 1, 2, 3, 5) {
		past := d.IntN(d.oneOf(1, 40, 100, 600))
		fresh := d.oneOf(0, 1, 1, d.IntN(10), d.IntN(min(longest, 70)), d.IntN(longest/2))
		table := slices.Clone(previous[:d.oneOf(0, d.IntN(len(previous)+1))])
		for len(table)*blockSize < past+fresh {
			table, cached = append(table, int32(len(cached))), append(cached, 0)
		}
		for index := range past {
			block := table[index/blockSize]
			cached[block] = max(cached[block], index%blockSize+1)
		}
		previous = table
		op.PastLens = append(op.PastLens, int32(past))
		op.SubsequenceBegins = append(op.SubsequenceBegins, slices.Max(op.SubsequenceBegins)+int32(fresh))
		op.BlockIndices = slices.Concat(op.BlockIndices, table, slices.Repeat([]int32{-1}, d.IntN(3)))
		op.BlockIndicesBegins = append(op.BlockIndicesBegins, int32(len(op.BlockIndices)))
	}

	order, shuffled := d.Perm(len(cached)), make([]int, len(cached))
	for i, block := range op.BlockIndices {
		if block >= 0 {
			op.BlockIndices[i], shuffled[order[block]] = int32(order[block]), cached[block]
		}
	}
	return shuffled
}

func (d dice) logits(op *attention.Op, heads, keyDim int) {
	if d.oneIn(2) {
		op.Scale = float32(float64(d.oneOf(-1, 1, 1)) * (0.5 + d.Float64()) / math.Sqrt(float64(keyDim)))
	}
	if d.oneIn(3) {
		op.SlidingWindow = 1 + d.IntN(d.oneOf(4, 60, 400))
	}
	if d.oneIn(3) {
		for range heads {
			op.Slopes = append(op.Slopes, d.Float32()/8)
		}
	}
	if d.oneIn(3) {
		op.Sinks = d.normal(heads, 3)
		op.Sinks[0] = []float32{op.Sinks[0], -inf32, 200}[d.IntN(3)]
	}
}

func (d dice) perSequence(op *attention.Op, blockSize int) {
	op.Scores = !d.oneIn(4)
	for range d.oneOf(0, 1, len(op.PastLens), len(op.PastLens)) {
		op.ScoreWindows = append(op.ScoreWindows, int32(d.oneOf(-1, 0, 1, 3, 8, 50)))
	}
	if x := &op.XAttention; !d.oneIn(3) {
		x.BlockSize = blockSize * d.oneOf(1, 1, 2, 4)
		for x.Stride = 1 + d.IntN(16); x.BlockSize%x.Stride != 0; {
			x.Stride--
		}
		for range op.PastLens {
			x.Thresholds = append(x.Thresholds, 1.2*d.Float32()-0.1)
		}
	}
	if diversity := &op.Diversity; d.oneIn(2) {
		diversity.Start = blockSize * d.IntN(3)
		for s, past := range op.PastLens {
			room := int(past+op.SubsequenceBegins[s+1]-op.SubsequenceBegins[s]) - diversity.Start
			blocks := d.IntN(1 + min(max(room, 0), max(100, blockSize))/blockSize)
			diversity.Sizes = append(diversity.Sizes, int32(blockSize*blocks))
		}
	}
}

func (d dice) rotation(blocks, blockSize, keyDim int) (r attention.Rotation) {
	const rows = 5
	r.Table = make([]float32, rows*keyDim)
	for row := range slices.Chunk(r.Table, keyDim) {
		for i := range keyDim / 2 {
			sin, cos := math.Sincos(7 * d.Float64())
			row[i], row[keyDim/2+i] = float32(cos), float32(sin)
		}
	}
	for _, block := range d.Perm(blocks)[:1+d.IntN(blocks)] {
		r.Blocks = append(r.Blocks, int32(block))
	}
	for range len(r.Blocks) * d.oneOf(1, blockSize) {
		r.Deltas = append(r.Deltas, d.Int32N(rows))
	}
	return r
}

func cloneOp(op *attention.Op) *attention.Op {
	clone := *op
	clone.KeyCache.Data, clone.ValueCache.Data = bytes.Clone(op.KeyCache.Data), bytes.Clone(op.ValueCache.Data)
	return &clone
}

func retyped(t attention.Tensor, typ asm.Type) attention.Tensor {
	return attention.NewTensor(typ, t.Floats(), t.Shape...)
}

// withWideRows returns a copy whose output is not rounded to 16 bits.
func withWideRows(op *attention.Op) *attention.Op {
	op = cloneOp(op)
	op.Query, op.Key, op.Value = retyped(op.Query, asm.F32), retyped(op.Key, asm.F32), retyped(op.Value, asm.F32)
	return op
}

func isNaN(x float32) bool { return math.IsNaN(float64(x)) }

// requireRounded requires each number to be the rounding of one within a tolerance
// of the exact one. So 16 bits get no more room than 32, and may differ from the
// reference's only where the exact number is close to halfway.
func requireRounded(t *testing.T, name string, exact []float32, got attention.Tensor, tolerance float32) {
	t.Helper()
	bound := func(sign float32) []float32 {
		moved := make([]float32, len(exact))
		for i, x := range exact {
			moved[i] = x + sign*tolerance*max(1, x, -x)
		}
		return attention.NewTensor(got.Type, moved).Floats()
	}
	low, high, numbers := bound(-1), bound(1), got.Floats()
	require.Len(t, numbers, len(exact), name)
	for i, x := range numbers {
		if within := low[i] <= x && x <= high[i]; !within && (!isNaN(x) || !isNaN(exact[i])) {
			t.Fatalf("%s[%d]: want %v, got %v in %s", name, i, exact[i], x, got.Type)
		}
	}
}

// requireCaches checks what an implementation made of a call's caches.
func requireCaches(t *testing.T, before, after *attention.Op) {
	t.Helper()
	stored, exact := cloneOp(before), cloneOp(before)
	stored.Rotation = attention.Rotation{}
	exact.KeyCache, exact.ValueCache = retyped(exact.KeyCache, asm.F32), retyped(exact.ValueCache, asm.F32)
	implementation(attention.Reference).must(t, withoutAttention(stored))
	implementation(attention.Reference).must(t, withoutAttention(exact))
	requireRounded(t, "key_cache", exact.KeyCache.Floats(), after.KeyCache, 1e-6)

	// All else is the same to the bit, the NaN of unused slots included.
	require.True(t, bytes.Equal(stored.ValueCache.Data, after.ValueCache.Data), "value_cache")
	size := len(after.KeyCache.Data) / after.KeyCache.Shape[0]
	for _, block := range before.Rotation.Blocks {
		copy(stored.KeyCache.Data[int(block)*size:][:size], after.KeyCache.Data[int(block)*size:])
	}
	require.True(t, bytes.Equal(stored.KeyCache.Data, after.KeyCache.Data), "key_cache")
}

// withoutAttention spares the reference most of its work, and changes no write.
func withoutAttention(op *attention.Op) *attention.Op {
	op.SlidingWindow, op.XAttention, op.Diversity = 1, attention.XAttention{}, attention.Diversity{}
	return op
}

// requireOutputs judges outputs by the caches that came with them, since a rotated
// key may have been rounded either way. It reports false at a tie, where two
// answers are right.
func requireOutputs(t *testing.T, after *attention.Op, got *attention.Outputs) bool {
	t.Helper()
	again := withWideRows(after)
	again.Rotation = attention.Rotation{}
	want := implementation(attention.Reference).must(t, again)
	if attention.NearTie(again) {
		return false
	}
	numbers := slices.Concat(want.Output.Floats(), want.Scores, want.Diversity)
	require.False(t, slices.ContainsFunc(numbers, isNaN), "an unused slot was read")
	require.Equal(t, after.Query.Type, got.Output.Type)
	requireRounded(t, "output", want.Output.Floats(), got.Output, 1e-5)
	requireRounded(t, "scores", want.Scores, attention.NewTensor(asm.F32, got.Scores), 1e-5)
	requireRounded(t, "diversity", want.Diversity, attention.NewTensor(asm.F32, got.Diversity), 1e-5)

	shapes, err := after.Shapes()
	require.NoError(t, err)
	sizes := attention.Shapes{Output: [2]int(got.Output.Shape), Scores: len(got.Scores), Diversity: len(got.Diversity)}
	require.Equal(t, sizes, shapes)
	return true
}

// The reference takes part too, for the sake of its own 16-bit rounding.
func TestRandomOpsMatchReference(t *testing.T) {
	if race.Enabled {
		t.Skip("each call runs on one goroutine")
	}
	inEveryWay(t, func(t *testing.T, run implementation) {
		t.Parallel()
		ties := uint64(0)
		for seed := range *opSeeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				before := dice{rand.New(rand.NewPCG(seed, 5))}.op()
				after := cloneOp(before)
				out := run.must(t, after)
				requireCaches(t, before, after)
				if !requireOutputs(t, after, out) {
					ties++
				}
			})
		}
		require.LessOrEqual(t, ties, 1+*opSeeds/20)
	})
}

// In plain Go the race detector sees the kernels' own accesses, so this keeps every tier.
func TestRandomOpsHaveTheSameBitsOnAnyWorkers(t *testing.T) {
	onTiers(t, asm.Available(), func(t *testing.T, operator *attention.Operator, _ *rand.Rand) {
		sparse := uint64(0)
		for seed := range *opSeeds {
			op := dice{rand.New(rand.NewPCG(seed, 5))}.op()
			runOn := func(workers attention.Workers) *attention.Outputs {
				out, err := operator.Run(cloneOp(op), workers)
				require.NoError(t, err)
				return out
			}
			want := runOn(nil)
			require.Equal(t, want, runOn(goroutines(2+seed%4)), "seed %d", seed)

			op.XAttention = attention.XAttention{}
			if !bytes.Equal(want.Output.Data, runOn(nil).Output.Data) {
				sparse++
			}
		}
		require.GreaterOrEqual(t, sparse, *opSeeds/8, "too few calls mask anything")
	})
}
