package attention_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/race"
)

// kindsShape is a small random shape. One in three is latent, and some of those have very many query heads.
func kindsShape(rng *rand.Rand, trial uint64) attention.Shape {
	shape := randomShape(rng)
	shape.KeyDim, shape.ValueDim = min(shape.KeyDim, 20), min(shape.ValueDim, 20)
	if trial%3 == 0 {
		shape.Latent, shape.ValueDim = true, min(shape.ValueDim, shape.KeyDim)
	}
	if trial%9 == 0 {
		shape.Heads, shape.KVHeads, shape.KeyDim, shape.ValueDim = 48, 1, 3, 2
	}
	return shape
}

// kindsOptions adds soft caps and sinks to randomOptions.
func kindsOptions(rng *rand.Rand, trial uint64) func(*attention.Call) {
	options := randomOptions(rng, uint64(rng.IntN(6)))
	softCap, sinks := float32(trial%2)*(0.5+3*rng.Float32()), rng.IntN(3) == 0
	return func(c *attention.Call) {
		options(c)
		c.SoftCap = softCap
		for h := 0; sinks && h < c.Heads; h++ {
			c.Sinks = append(c.Sinks, float32(h%3))
		}
	}
}

// stored returns a stream that has stored its past tokens.
func stored(t *testing.T, op *attention.Operator, shape attention.Shape, past, fresh int, seed uint64) *stream {
	s := newStream(shape, past+fresh, seed)
	c := callFor([]*stream{s}, past+fresh)
	c.Mode, c.Query, c.Output, c.Sequences[0].New = attention.StoreOnly, attention.Rows{}, attention.Rows{}, past
	require.NoError(t, op.Attend(c, nil))
	s.done = past
	return s
}

// randomRanges returns ranges below an end, in rising order. They may touch.
func randomRanges(rng *rand.Rand, end int) []attention.Range {
	ranges, longest := []attention.Range{}, 1+rng.IntN(end+1)
	for from := rng.IntN(longest); from < end; from += rng.IntN(longest) {
		to := min(from+1+rng.IntN(longest), end)
		ranges, from = append(ranges, attention.Range{From: from, To: to}), to
	}
	return ranges
}

func randomChoices(rng *rand.Rand, entries, end int) (chosen [][]attention.Range) {
	var choice []attention.Range
	for range entries {
		switch rng.IntN(6) {
		case 0:
			choice = nil
		case 1, 2, 3:
			choice = randomRanges(rng, end)
		}
		chosen = append(chosen, choice)
	}
	return chosen
}

func randomParents(rng *rand.Rand, n int) (parents []int) {
	for token := range n {
		parents = append(parents, max(token-1-rng.IntN(2)*rng.IntN(token+1), -1))
	}
	return parents
}

// pastNearSegments returns a length that is often just below the end of a segment.
func pastNearSegments(rng *rand.Rand) int {
	return []int{0, rng.IntN(600), asm.Segment - rng.IntN(4), 2*asm.Segment - rng.IntN(4)}[rng.IntN(4)]
}

func TestEveryKindMatchesReferenceOnAnyWorkers(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		for trial := range trials(48, 16) {
			arena.Free()
			shape, past, fresh := kindsShape(rng, trial), pastNearSegments(rng), 1+rng.IntN(14)
			s := stored(t, op, shape, past, fresh, trial)
			s.options = kindsOptions(rng, trial)
			sequence := attention.Sequence{Blocks: s.blocks, Past: past, New: fresh}
			switch trial / 3 % 4 {
			case 0:
				sequence.Spans = randomRanges(rng, fresh)
			case 1:
				sequence.Parents = randomParents(rng, fresh)
			case 2:
				sequence.Cross = true
			}
			if rng.IntN(2) == 0 {
				sequence.Chosen = randomChoices(rng, fresh*[]int{1, shape.KVHeads}[rng.IntN(2)], past+fresh)
			}
			run := func(attend func(*attention.Call) error) []float32 {
				c := callFor([]*stream{s}, fresh)
				c.Sequences[0] = sequence
				if sequence.Cross {
					c.Mode, c.Key, c.Value = attention.AttendOnly, attention.Rows{}, attention.Rows{}
					c.Window, c.Chunked, c.Slopes = 0, false, nil
				}
				require.NoError(t, attend(c))
				return c.Output.Data
			}
			got := run(on(op, nil))
			require.True(t, slices.Equal(got, run(on(op, goroutines(2+rng.IntN(4))))), "trial %d", trial)
			requireClose(t, run(attention.ReferenceCall), got, 1e-5)
		}
	})
}

// pathStream returns a stream with another's past, and then only the path to one of its new tokens.
func pathStream(s *stream, parents []int, token int) *stream {
	_, _, fused, _ := widths(s.shape)
	var rows []float32
	for ; token >= 0; token = parents[token] {
		rows = slices.Concat(s.qkv[(s.done+token)*fused:][:fused], rows)
	}
	path := *s
	path.qkv, path.total = slices.Concat(s.qkv[:s.done*fused], rows), s.done+len(rows)/fused
	return &path
}

func TestATreeGivesTheBitsOfPlainDecoding(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		grouped := 0
		for trial := range trials(24, 8) {
			arena.Free()
			shape, fresh := kindsShape(rng, trial), 2+rng.IntN(12)
			s := stored(t, op, shape, pastNearSegments(rng), fresh, trial)
			if trial%4 > 1 {
				s.options = kindsOptions(rng, trial)
			}
			tree := callFor([]*stream{s}, fresh)
			tree.Sequences[0].Parents = randomParents(rng, fresh)
			require.NoError(t, op.Attend(tree, goroutines(1+trial%3)))
			grouped += len(op.SharedSegments())

			width := shape.Heads * shape.ValueDim
			for token := range fresh {
				path := pathStream(s, tree.Sequences[0].Parents, token)
				advance(t, on(op, nil), []*stream{path}, fresh)
				want := path.output[len(path.output)-width:]
				require.True(t, slices.Equal(want, tree.Output.Data[token*width:][:width]), "trial %d", trial)
			}
		}
		require.Positive(t, grouped, "branches should read their prefix together")
	})
}

func TestLatentValuesGiveTheBitsOfStoredOnes(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		for _, typ := range []asm.Type{asm.F16, asm.BF16, asm.F32} {
			layout := asm.Layout{Type: typ, BlockSize: 4 << rng.IntN(5), KeyDim: 576, ValueDim: 512}
			shape := attention.Shape{Heads: 2, KVHeads: 1, Layout: layout}
			twice := callFor([]*stream{newStream(shape, 37, 1)}, 37)
			twice.Value = twice.Key
			require.NoError(t, op.Attend(twice, nil))

			shape.Latent = true
			require.Less(t, shape.BlockBytes(), twice.BlockBytes()*55/100)
			once := newStream(shape, 37, 1)
			for once.done < once.total {
				advance(t, on(op, goroutines(2)), []*stream{once}, 1+rng.IntN(20))
			}
			require.True(t, slices.Equal(twice.Output.Data, once.output), "%+v", layout)
		}
	})
}

func TestManyHeadsOnOneLatentAreSplitWithTheSameBits(t *testing.T) {
	layout := asm.Layout{BlockSize: 32, KeyDim: 4, ValueDim: 2, Latent: true}
	onEveryTier(t, func(t *testing.T, op *attention.Operator, _ *rand.Rand) {
		s := stored(t, op, attention.Shape{Heads: 128, KVHeads: 1, Layout: layout}, 2100, 1, 1)
		alone, split := callFor([]*stream{s}, 1), callFor([]*stream{s}, 1)
		require.NoError(t, op.Attend(alone, nil))
		require.NoError(t, op.Attend(split, goroutines(2)))
		require.Greater(t, op.Tasks(), 2)
		require.True(t, slices.Equal(alone.Output.Data, split.Output.Data))
	})
}

func TestManyWorkersCutAPrefillFinerWithTheSameBitsAndNoSplitRows(t *testing.T) {
	layout := asm.Layout{BlockSize: 32, KeyDim: 4, ValueDim: 2}
	onEveryTier(t, func(t *testing.T, op *attention.Operator, _ *rand.Rand) {
		s := stored(t, op, attention.Shape{Heads: 4, KVHeads: 1, Layout: layout}, 1100, 48, 1)
		alone, many := callFor([]*stream{s}, 48), callFor([]*stream{s}, 48)
		require.NoError(t, op.Attend(alone, nil))
		require.NoError(t, op.Attend(many, goroutines(16)))
		require.Equal(t, 8, op.Tasks())
		require.Zero(t, op.SplitRows())
		require.True(t, slices.Equal(alone.Output.Data, many.Output.Data))
	})
}

func TestSomeQueriesGetTheBitsThatAllDo(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		for trial := range trials(18, 6) {
			shape, fresh := kindsShape(rng, trial), 1+rng.IntN(30)
			s := stored(t, op, shape, rng.IntN(300), fresh, trial)
			s.options = kindsOptions(rng, trial)
			all := callFor([]*stream{s}, fresh)
			if trial%2 == 0 {
				all.Sequences[0].Spans = randomRanges(rng, fresh)
			} else {
				all.Sequences[0].Parents = randomParents(rng, fresh)
			}
			require.NoError(t, op.Attend(all, nil))

			some := *all
			some.Mode = attention.AttendOnly
			some.Query, some.Key, some.Value = attention.Rows{}, attention.Rows{}, attention.Rows{}
			query, _, fused, width := widths(shape)
			var want []float32
			queries := []int{}
			for token := range fresh {
				if rng.IntN(3) > 0 {
					queries = append(queries, token)
					some.Query.Data = append(some.Query.Data, all.Query.Data[token*fused:][:query]...)
					want = append(want, all.Output.Data[token*width:][:width]...)
				}
			}
			some.Sequences[0].Queries, some.Output.Data = queries, make([]float32, len(want))
			require.NoError(t, op.Attend(&some, goroutines(2)))
			require.True(t, slices.Equal(want, some.Output.Data), "trial %d", trial)
		}
	})
}

func TestNoKindAllocates(t *testing.T) {
	if race.Enabled {
		t.Skip("reporting to the race detector allocates")
	}
	layout := asm.Layout{BlockSize: 16, KeyDim: 300, ValueDim: 16, Latent: true}
	op, rng := attention.NewOperator(asm.Kernels{}), rand.New(rand.NewPCG(1, 2))
	c := callFor([]*stream{stored(t, op, attention.Shape{Heads: 1, KVHeads: 1, Layout: layout}, 20, 6, 1)}, 6)
	c.SoftCap, c.Sequences[0].Parents, c.Sequences[0].Chosen = 5, []int{-1, 0, 0, 1, 2, 4}, randomChoices(rng, 6, 26)
	require.NoError(t, op.Attend(c, nil))
	require.Zero(t, testing.AllocsPerRun(2, func() { _ = op.Attend(c, nil) }))
}

func TestBadKindsAreRefusedByName(t *testing.T) {
	type call = attention.Call
	type sequence = attention.Sequence
	shape := attention.Shape{Heads: 4, KVHeads: 2, Layout: asm.Layout{BlockSize: 8, KeyDim: 6, ValueDim: 5}}
	for message, spoil := range map[string]func(*call, *sequence){
		"soft cap -1 must be":            func(c *call, _ *sequence) { c.SoftCap = -1 },
		"soft cap NaN must be":           func(c *call, _ *sequence) { c.SoftCap = nan32 },
		"mode 3 is unknown":              func(c *call, _ *sequence) { c.Mode = 3 },
		"latent values are the start":    func(c *call, _ *sequence) { c.Latent = true },
		"latent values of size 7":        func(c *call, _ *sequence) { c.Latent, c.ValueDim = true, 7 },
		"are stored already":             func(c *call, _ *sequence) { c.Mode = attention.AttendOnly },
		"the call only stores":           func(c *call, _ *sequence) { c.Mode = attention.StoreOnly },
		"span 0, {From:1 To:4}":          func(_ *call, s *sequence) { s.Spans = []attention.Range{{From: 1, To: 4}} },
		"2 parents for 3 tokens":         func(_ *call, s *sequence) { s.Parents = []int{-1, 0} },
		"token 1 has the parent 1":       func(_ *call, s *sequence) { s.Parents = []int{-1, 1, 0} },
		"4 choices of keys for 3 rows":   func(_ *call, s *sequence) { s.Chosen = make([][]attention.Range, 4) },
		"cross-attention stores nothing": func(_ *call, s *sequence) { s.Cross = true },
		"only some queries stores":       func(_ *call, s *sequence) { s.Queries = []int{0} },
		"query 0 is for token 3": func(c *call, s *sequence) {
			c.Mode, s.Queries = attention.AttendOnly, []int{3}
		},
		"choice 2 has the range {From:0 To:1}": func(_ *call, s *sequence) {
			s.Chosen = [][]attention.Range{nil, nil, {{From: 1, To: 2}, {To: 1}}}
		},
		"a tree takes no spans": func(_ *call, s *sequence) {
			s.Parents, s.Spans = []int{-1, 0, 0}, []attention.Range{{To: 2}}
		},
		"takes no window": func(c *call, s *sequence) { c.Mode, c.Window, s.Cross = attention.AttendOnly, 4, true },
		"rotates 2 dimensions from 5 on": func(c *call, _ *sequence) {
			c.RoPE = attention.RoPE{Frequencies: []float64{1}, Offset: 5}
		},
		"the first 5 are the latent value": func(c *call, _ *sequence) {
			c.Latent, c.RoPE = true, attention.RoPE{Frequencies: []float64{1}, Offset: 4}
		},
	} {
		c := callFor([]*stream{newStream(shape, 3, 0)}, 3)
		spoil(c, &c.Sequences[0])
		require.ErrorContains(t, attention.NewOperator(asm.Kernels{}).Attend(c, nil), message)
	}
}
