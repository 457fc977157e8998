package asm_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

// cached is a head that holds the tokens of one range. All its other slots are
// NaN, and blocks without a token are missing.
type cached struct {
	asm.Head
	from, to     int
	keys, values map[int][]float32
}

var cacheTypes = append([]asm.Type{asm.Q8}, types...)

// cacheable returns a random key or value that a cache of that type holds exactly.
// There are too many to guard each.
func cacheable(rng *rand.Rand, n int, typ asm.Type) []float32 {
	x := make([]float32, n)
	if typ != asm.Q8 {
		fillStorable(rng, x, make([]byte, n*typ.Size()), typ)
		return x
	}
	scale := 1 / float32(int(32)<<rng.IntN(4))
	for i := range x {
		x[i] = scale * float32(rng.IntN(255)-127)
	}
	x[rng.IntN(n)] = -127 * scale
	return x
}

// randomHead frees the previous trial's buffers and returns a new head.
// Trials go through every type at every block size.
func randomHead(k asm.Kernels, rng *rand.Rand, trial int) *cached {
	arena.Free()
	dims := []int{1, 3, 16, 24, 64, 80, 129, 512}
	c := &cached{keys: map[int][]float32{}, values: map[int][]float32{}}
	c.Layout = asm.Layout{
		Type: cacheTypes[trial/7%len(cacheTypes)], BlockSize: 4 << (trial % 7),
		KeyDim: dims[rng.IntN(len(dims))], ValueDim: dims[rng.IntN(len(dims))],
	}
	c.Offset = 64 * rng.IntN(2)
	c.from = asm.Segment + rng.IntN(2)*rng.IntN(asm.Segment)
	c.to = c.from + 1 + rng.IntN(2*asm.Segment-c.from)
	c.Blocks = make([][]byte, (c.to-1)/c.BlockSize+1)
	for b := c.from / c.BlockSize; b < len(c.Blocks); b++ {
		c.Blocks[b] = guarded(bytes.Repeat([]byte{0xff}, c.Offset+c.Bytes()))
	}
	key, value := zeros[float32](c.KeyDim), zeros[float32](c.ValueDim)
	for i := c.from; i < c.to; i++ {
		c.keys[i], c.values[i] = cacheable(rng, c.KeyDim, c.Type), cacheable(rng, c.ValueDim, c.Type)
		k.Store(&c.Head, i, append(key[:0], c.keys[i]...), append(value[:0], c.values[i]...))
	}
	return c
}

func TestScoresMatchFloat64(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for trial := range 120 {
			c, rows := randomHead(k, rng, trial), 1+trial%asm.TileRows
			queries, scores := random(rng, rows*c.KeyDim, 0.2), random(rng, rows*asm.ScoreStride, 1)
			k.Scores(scores, queries, rows, &c.Head, c.from, c.to)
			for r := range rows {
				for i, key := range c.keys {
					requireClose(t, dot(key, queries[r*c.KeyDim:]), scores[r*asm.ScoreStride+i%asm.Segment], 2e-5)
				}
			}
		}
	})
}

func TestValuesMatchFloat64AndResumeExactly(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for trial := range 120 {
			c, rows := randomHead(k, rng, trial), 1+trial%asm.TileRows
			width, weights := c.SumWidth(), filled((rows-1)*asm.ScoreStride+asm.Segment, nan)
			for r := range rows {
				copy(weights[r*asm.ScoreStride+c.from%asm.Segment:], random(rng, c.to-c.from, 0.2))
			}
			sums, resumed := random(rng, rows*width, 1), random(rng, rows*width, 1)
			k.Values(sums, c.SumWidth(), weights, rows, &c.Head, c.from, c.to, false)

			cut := c.from + 1 + rng.IntN(c.to-c.from)
			k.Values(resumed, c.SumWidth(), weights, rows, &c.Head, c.from, cut, false)
			if cut < c.to {
				k.Values(resumed, c.SumWidth(), weights, rows, &c.Head, cut, c.to, true)
			}
			for r := range rows {
				want := make([]float64, c.ValueDim)
				for i, value := range c.values {
					for d := range value {
						want[d] += float64(weights[r*asm.ScoreStride+i%asm.Segment]) * float64(value[d])
					}
				}
				for d := range want {
					requireClose(t, want[d], sums[r*width+d], 2e-5)
				}
				require.Equal(t, sums[r*width:][:c.ValueDim], resumed[r*width:][:c.ValueDim])
			}
		}
	})
}

func TestLoadGivesWhatWasStored(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for trial := range 28 {
			c := randomHead(k, rng, trial)
			key, value := zeros[float32](c.KeyDim), zeros[float32](c.ValueDim)
			for _, i := range []int{c.from, c.to - 1} {
				cos, sin := filled(c.KeyDim/2, -1), filled(c.KeyDim/2, 0)
				k.RotateKey(&c.Layout, c.Blocks[i/c.BlockSize][c.Offset:], i%c.BlockSize, cos, sin, trial%2 == 0)
				for d := range c.KeyDim &^ 1 {
					c.keys[i][d] *= -1
				}
				k.Load(&c.Head, i, key, value)
				require.Equal(t, c.keys[i], key)
				require.Equal(t, c.values[i], value)
			}
		}
	})
}

func TestSumRowsMatchesFloat64(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for rows := 1; rows <= asm.TileRows; rows++ {
			sums := filled(asm.Segment, nan)
			factors := random(rng, rows, 1)
			scores := random(rng, (rows-1)*asm.ScoreStride+asm.Segment, 1)
			k.SumRows(sums, factors, scores)
			for i := range sums {
				want := 0.0
				for r, factor := range factors {
					want += float64(factor) * float64(scores[r*asm.ScoreStride+i])
				}
				requireClose(t, want, sums[i], 2e-6)
			}
		}
	})
}

func TestCopySlotsCopiesNoMore(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for _, typ := range cacheTypes {
			layout := asm.Layout{Type: typ, BlockSize: 8, KeyDim: 5, ValueDim: 19}
			src := asm.Head{Layout: layout, Blocks: [][]byte{zeros[byte](layout.Bytes())}}
			dst := asm.Head{Layout: layout, Blocks: [][]byte{zeros[byte](layout.Bytes())}}
			var tokens []float32
			for i := range 8 {
				tokens = slices.Concat(tokens, cacheable(rng, 5, typ), cacheable(rng, 19, typ))
				k.Store(&src, i, tokens[i*24:], tokens[i*24+5:])
			}
			layout.CopySlots(dst.Blocks[0], 0, src.Blocks[0], 4, 3)
			layout.CopySlots(dst.Blocks[0], 1, dst.Blocks[0], 0, 3)

			got := zeros[float32](len(tokens))
			for i := range 8 {
				k.Load(&dst, i, got[i*24:], got[i*24+5:])
			}
			require.Equal(t, slices.Concat(tokens[4*24:5*24], tokens[4*24:7*24], make([]float32, 4*24)), got)
		}
	})
}

func TestQ8RoundsEachKeyAndValueByItsOwnScale(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		h := asm.Head{Layout: asm.Layout{Type: asm.Q8, BlockSize: 32, KeyDim: 64, ValueDim: 64}}
		require.Equal(t, 32*(64+4+64+4), h.Bytes())
		h.Blocks = [][]byte{zeros[byte](h.Bytes())}
		want, got := slices.Concat(random(rng, 64, 300), random(rng, 64, 1e-3)), zeros[float32](128)
		k.Store(&h, 3, want, want[64:])
		k.Store(&h, 4, want[64:], want)
		k.Load(&h, 3, got, got[64:])
		toEightBits(want[:64])
		toEightBits(want[64:])
		require.Equal(t, want, got)

		// A rotation by 45° takes the first pair out of the old scale's range.
		want[0], want[1] = 2000, 2000
		toEightBits(want[:64])
		k.Store(&h, 3, want, want[64:])
		k.RotateKey(&h.Layout, h.Blocks[0], 3, filled(1, math.Sqrt2/2), filled(1, math.Sqrt2/2), false)
		k.Load(&h, 3, got, got[64:])
		want[0], want[1] = 0, 2000*math.Sqrt2
		require.InDeltaSlice(t, want, got, 2000*math.Sqrt2/127/2)
	})
}

func TestSoftmaxMatchesFloat64(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for trial := range 200 {
			rows, from := 1+trial%asm.TileRows, rng.IntN(asm.Segment)
			to := from + 1 + rng.IntN(asm.Segment-from)
			scores, stats := filled((rows-1)*asm.ScoreStride+(to+15)&^15, nan), zeros[asm.Stat](rows)
			for r := range rows {
				copy(scores[r*asm.ScoreStride+from:], random(rng, to-from, float64(1+trial%40)))
			}
			before := slices.Clone(scores)
			k.Softmax(stats, scores, asm.ScoreStride, from, to)
			for r, stat := range stats {
				row, sum := before[r*asm.ScoreStride:][from:to], 0.0
				require.Equal(t, slices.Max(row), stat.Max)
				for i, score := range row {
					want := math.Exp(float64(score) - float64(stat.Max))
					requireClose(t, want, scores[r*asm.ScoreStride+from+i], 5e-7)
					sum += want
				}
				requireClose(t, sum, stat.Sum, 2e-6)
			}
		}
	})
}

func TestSoftmaxOfHiddenAndBrokenScores(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		scores := random(rng, 3*64, 1)
		short, want := slices.Clone(scores[:64]), make([]asm.Stat, 1)
		k.Softmax(want, short, 64, 0, 21)

		asm.Hide(scores[21:128])
		scores[130] = nan
		got := zeros[asm.Stat](3)
		k.Softmax(got, scores, 64, 0, 64)
		require.Equal(t, want[0], got[0], "hidden scores change no bit")
		require.Equal(t, asm.NoScores(), got[1])
		require.True(t, math.IsNaN(float64(got[2].Sum)), "a NaN is not swallowed")
	})
}

func TestMergeMatchesFloat64(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		const width = 48
		stats := []asm.Stat{{Max: 1, Sum: 3}, {Max: 4, Sum: 2}, asm.NoScores(), {Max: -200, Sum: 5}, {Max: 7, Sum: 1.5}}
		more := []asm.Stat{{Max: 2.5, Sum: 9}, {Max: -1, Sum: 7}, {Max: -50, Sum: 4}, {Max: 3, Sum: 1}, asm.NoScores()}
		sums, moreSums := random(rng, 5*width, 1), random(rng, 5*width, 1)
		copy(moreSums[4*width:], filled(width, nan))
		oldStats, oldSums := slices.Clone(stats), slices.Clone(sums)

		stats = guarded(stats)
		k.Merge(stats, sums, guarded(more), moreSums, width)
		for r := range 4 {
			require.Equal(t, max(oldStats[r].Max, more[r].Max), stats[r].Max)
			a, b := math.Exp(float64(oldStats[r].Max-stats[r].Max)), math.Exp(float64(more[r].Max-stats[r].Max))
			requireClose(t, a*float64(oldStats[r].Sum)+b*float64(more[r].Sum), stats[r].Sum, 1e-6)
			for i := r * width; i < (r+1)*width; i++ {
				requireClose(t, a*float64(oldSums[i])+b*float64(moreSums[i]), sums[i], 1e-6)
			}
		}
		require.Equal(t, oldStats[4], stats[4], "an empty segment is skipped")
		require.Equal(t, oldSums[4*width:], sums[4*width:])
	})
}
