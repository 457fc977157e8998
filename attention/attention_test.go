package attention_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/internal/vmem/guard"
)

// goroutines is the simplest attention.Workers.
type goroutines int

func (g goroutines) Workers() int { return int(g) }

func (g goroutines) Parallel(tasks int, do func(worker, task int)) error {
	var wg sync.WaitGroup
	var next atomic.Int64
	for worker := range int(g) {
		wg.Go(func() {
			for task := int(next.Add(1)) - 1; task < tasks; task = int(next.Add(1)) - 1 {
				do(worker, task)
			}
		})
	}
	wg.Wait()
	return nil
}

// arena guards the blocks and rows of the test that is running. The parallel tests do not use it.
var arena *guard.Arena

// trials is fewer under the race detector, which is slow and needs few to see every kind of phase.
func trials(all, racing uint64) uint64 {
	if race.Enabled {
		return min(all, racing)
	}
	return all
}

// onEveryTier takes only the fastest under the race detector, since all divide their work alike.
func onEveryTier(t *testing.T, test func(t *testing.T, op *attention.Operator, rng *rand.Rand)) {
	tiers := asm.Available()
	if race.Enabled {
		tiers = tiers[len(tiers)-1:]
	}
	onTiers(t, tiers, test)
}

func onTiers(t *testing.T, tiers []asm.Tier, test func(t *testing.T, op *attention.Operator, rng *rand.Rand)) {
	for _, tier := range tiers {
		kernels, err := asm.Select(tier)
		require.NoError(t, err)
		t.Run(tier.String(), func(t *testing.T) {
			guard.BothSides(t, func(t *testing.T, a *guard.Arena) {
				arena = a
				defer func() { arena = nil }()
				test(t, attention.NewOperator(kernels), rand.New(rand.NewPCG(3, 4)))
			})
		})
	}
}

func randomShape(rng *rand.Rand) attention.Shape {
	dims := []int{1, 6, 16, 20, 64, 72}
	kvHeads := 1 + rng.IntN(2)
	return attention.Shape{Heads: kvHeads * []int{1, 2, 3, 7}[rng.IntN(4)], KVHeads: kvHeads, Layout: asm.Layout{
		Type: asm.Type(rng.IntN(4)), BlockSize: 4 << rng.IntN(7),
		KeyDim: dims[rng.IntN(6)], ValueDim: dims[rng.IntN(6)],
	}}
}

// stream is a sequence's fused QKV rows, and a cache for them that starts as NaN.
type stream struct {
	shape       attention.Shape
	qkv, output []float32
	blocks      [][]byte
	offset      int // of the layer in each block
	done, total int
	options     func(*attention.Call) // optional
}

func widths(s attention.Shape) (query, key, fused, output int) {
	query, key = s.Heads*s.KeyDim, s.KVHeads*s.KeyDim
	return query, key, query + key + s.KVHeads*s.ValueDim, s.Heads * s.ValueDim
}

func newStream(shape attention.Shape, tokens int, seed uint64) *stream {
	_, _, fused, _ := widths(shape)
	s, rng := &stream{shape: shape, total: tokens, offset: 128 * (shape.Heads / 2 % 2)}, rand.New(rand.NewPCG(seed, 0))
	for range tokens * fused {
		s.qkv = append(s.qkv, float32(rng.NormFloat64()))
	}
	for range (tokens-1)/shape.BlockSize + 1 {
		s.blocks = append(s.blocks, guard.Clone(arena, bytes.Repeat([]byte{0xff}, s.offset+shape.BlockBytes())))
	}
	return s
}

// callFor returns the call that takes the next counts[i] tokens of each stream.
func callFor(streams []*stream, counts ...int) *attention.Call {
	c := &attention.Call{Shape: streams[0].shape, Offset: streams[0].offset}
	query, key, fused, output := widths(c.Shape)
	var qkv []float32
	for i, s := range streams {
		n := min(counts[i], s.total-s.done)
		c.Sequences = append(c.Sequences, attention.Sequence{Blocks: s.blocks, Past: s.done, New: n})
		qkv = append(qkv, s.qkv[s.done*fused:][:n*fused]...)
	}
	if options := streams[len(streams)-1].options; options != nil {
		options(c)
	}
	qkv = guard.Clone(arena, qkv)
	c.Query = attention.Rows{Data: qkv, Stride: fused}
	c.Key = attention.Rows{Data: qkv[query:], Stride: fused}
	if !c.Latent {
		c.Value = attention.Rows{Data: qkv[query+key:], Stride: fused}
	}
	c.Output = attention.Rows{Data: guard.Make[float32](arena, len(qkv)/fused*output)}
	return c
}

func advance(t *testing.T, attend func(*attention.Call) error, streams []*stream, counts ...int) {
	t.Helper()
	c := callFor(streams, counts...)
	require.NoError(t, attend(c))
	rest := c.Output.Data
	for i, s := range streams {
		n := c.Sequences[i].New * c.Heads * c.ValueDim
		s.output, s.done, rest = append(s.output, rest[:n]...), s.done+c.Sequences[i].New, rest[n:]
	}
}

func on(op *attention.Operator, workers attention.Workers) func(*attention.Call) error {
	return func(c *attention.Call) error { return op.Attend(c, workers) }
}

func requireClose(t *testing.T, want, got []float32, tolerance float64) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		if !(math.Abs(float64(want[i]-got[i])) <= tolerance) {
			t.Fatalf("element %d: want %v, got %v", i, want[i], got[i])
		}
	}
}

// The expected values were checked against OpenVINO's PagedAttention operator.
func TestWorkedExample(t *testing.T) {
	layout := asm.Layout{Type: asm.F32, BlockSize: 4, KeyDim: 2, ValueDim: 1}
	shape := attention.Shape{Heads: 1, KVHeads: 1, Layout: layout}
	check := func(t *testing.T, attend func(*attention.Call) error) {
		for _, example := range []struct {
			window int
			slopes []float32
			want   []float32
		}{
			{0, nil, []float32{1.61712, 4.54394}},
			{2, nil, []float32{3, 7.27030}},
			{0, []float32{0.5}, []float32{2.10791, 6.00572}},
		} {
			c := &attention.Call{
				Shape: shape, Scale: 0.5, Window: example.window, Slopes: example.slopes,
				Sequences: []attention.Sequence{{Blocks: [][]byte{make([]byte, shape.BlockBytes())}, New: 4}},
				Query:     attention.Rows{Data: []float32{0, 0, 0, 0, 1, -1, 1, 2}},
				Key:       attention.Rows{Data: []float32{1, 0, 0, 2, -1, 1, 2, 1}},
				Value:     attention.Rows{Data: []float32{1, 2, 4, 8}},
				Output:    attention.Rows{Data: make([]float32, 4)},
			}
			require.NoError(t, attend(c))
			requireClose(t, example.want, c.Output.Data[2:], 1e-5)
		}
	}
	check(t, attention.ReferenceCall)
	onEveryTier(t, func(t *testing.T, op *attention.Operator, _ *rand.Rand) { check(t, on(op, nil)) })
}

// randomOptions gives two trials in three a window, and every other one ALiBi.
func randomOptions(rng *rand.Rand, trial uint64) func(*attention.Call) {
	window := 1 + rng.IntN([]int{5, 60, 700}[rng.IntN(3)])
	return func(c *attention.Call) {
		if trial%3 > 0 {
			c.Window, c.Chunked = window, trial%3 == 2
		}
		for h := 0; trial%2 == 1 && h < c.Heads; h++ {
			c.Slopes = append(c.Slopes, 0.1/float32(h+1))
		}
	}
}

func TestHolesAndPositionsMatchReference(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		for trial := range trials(60, 24) {
			arena.Free()
			shape, past, fresh := randomShape(rng), rng.IntN(1200), 1+rng.IntN(9)
			shape.KeyDim, shape.ValueDim = min(shape.KeyDim, 16), min(shape.ValueDim, 16)
			s := newStream(shape, past+fresh, trial)

			// Only the tokens of the runs are ever stored, so the holes stay NaN.
			var runs []attention.Run
			for position := rng.IntN(1e9); s.done < s.total; position += []int{-1, 0, 0, 9}[rng.IntN(4)] {
				if s.done < past && rng.IntN(2) == 0 {
					s.done = min(s.done+rng.IntN([]int{3, 400}[rng.IntN(2)]), past)
				}
				n := min(1+rng.IntN([]int{2, 90}[rng.IntN(2)]), s.total-s.done)
				runs, position = append(runs, attention.Run{Index: s.done, Position: position, Count: n}), position+n
				s.options = func(c *attention.Call) { c.Window = 1 }
				advance(t, on(op, nil), []*stream{s}, n)
			}

			s.done, s.options = past, randomOptions(rng, trial)
			want := scoring(callFor([]*stream{s}, fresh), int(trial%7))
			got := scoring(callFor([]*stream{s}, fresh), int(trial%7))
			want.Sequences[0].Runs, got.Sequences[0].Runs = runs, runs
			require.NoError(t, attention.ReferenceCall(want))
			require.NoError(t, op.Attend(got, goroutines(1+rng.IntN(3))))
			requireClose(t, want.Output.Data, got.Output.Data, 1e-5)
			requireClose(t, want.Sequences[0].Scores, got.Sequences[0].Scores, 1e-5)
		}
	})
}

func TestBlocksBehindTheWindowAreNotNeeded(t *testing.T) {
	shape := attention.Shape{Heads: 2, KVHeads: 1, Layout: asm.Layout{BlockSize: 8, KeyDim: 4, ValueDim: 4}}
	want, got := newStream(shape, 600, 1), newStream(shape, 600, 1)
	want.options = func(c *attention.Call) { c.Window = 20 }
	got.options = want.options
	attend := on(attention.NewOperator(asm.Kernels{}), nil)
	advance(t, attend, []*stream{want}, 600)
	for got.done < got.total {
		clear(got.blocks[:max(got.done-19, 0)/8])
		advance(t, attend, []*stream{got}, 7)
	}
	require.Equal(t, want.output, got.output)

	got.done = 500
	require.ErrorContains(t, attend(callFor([]*stream{got}, 1)), "block 60 has 0 bytes")
}

func TestOperatorMatchesReference(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		for trial := range uint64(12) {
			shape, tokens := randomShape(rng), 1+rng.IntN(330)
			if trial == 0 {
				shape.KeyDim, shape.ValueDim, tokens = 512, 500, 40
			}
			want, got := newStream(shape, tokens, trial), newStream(shape, tokens, trial)
			want.options = randomOptions(rng, trial)
			got.options = want.options
			advance(t, attention.ReferenceCall, []*stream{want}, tokens)
			advance(t, on(op, goroutines(3)), []*stream{got}, tokens)
			requireClose(t, want.output, got.output, 1e-5)
		}
	})
}

func TestSameBitsHoweverDivided(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		for trial := range uint64(6) {
			shape := randomShape(rng)
			shape.KeyDim, shape.ValueDim = min(shape.KeyDim, 20), min(shape.ValueDim, 20)
			tokens := 200 + 150*int(trial) // the longest are split among workers
			want := newStream(shape, tokens, trial)
			want.options = randomOptions(rng, 5-trial)
			advance(t, on(op, nil), []*stream{want}, tokens)

			shape.BlockSize = 4 << rng.IntN(7)
			got, mate := newStream(shape, tokens, trial), newStream(shape, 100, 99)
			for got.options = want.options; got.done < got.total; {
				chunk := 1 + rng.IntN([]int{1, 4, 60}[rng.IntN(3)])
				advance(t, on(op, goroutines(1+rng.IntN(5))), []*stream{mate, got}, rng.IntN(3), chunk)
			}
			require.True(t, slices.Equal(want.output, got.output), "shape %+v", shape)
		}
	})
}

func TestLaterTokensCannotPoisonEarlierOnes(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		for trial := range uint64(10) {
			shape := randomShape(rng)
			_, _, fused, output := widths(shape)
			sound := []int{3, 34, 256}[trial%3]
			want, got := newStream(shape, sound+4, trial), newStream(shape, sound+4, trial)
			for i := sound * fused; i < len(got.qkv); i++ {
				got.qkv[i] = float32(math.NaN())
			}
			advance(t, on(op, nil), []*stream{want}, sound)
			advance(t, on(op, nil), []*stream{got}, sound+4)
			require.True(t, slices.Equal(want.output, got.output[:sound*output]))
		}
	})
}

func TestBadCallsAreRefusedBeforeAnyWrite(t *testing.T) {
	shape := attention.Shape{Heads: 4, KVHeads: 2, Layout: asm.Layout{BlockSize: 8, KeyDim: 6, ValueDim: 5}}
	for message, spoil := range map[string]func(*attention.Call){
		"4 query heads are not a multiple of 3 KV heads": func(c *attention.Call) {
			c.KVHeads = 3
		},
		"4 query heads and 0 KV heads": func(c *attention.Call) {
			c.KVHeads = 0
		},
		"key size 1025 and value size 5: each must be 1 to 1024": func(c *attention.Call) {
			c.KeyDim = 1025
		},
		"block size 12 is not a power of two from 4 to 256": func(c *attention.Call) {
			c.BlockSize = 12
		},
		"cache type unknown(7)": func(c *attention.Call) {
			c.Type = 7
		},
		"window -1 must be": func(c *attention.Call) {
			c.Window = -1
		},
		"2 slopes for 4 query heads": func(c *attention.Call) {
			c.Slopes = []float32{1, 1}
		},
		"positions for 9 of the 10 new tokens": func(c *attention.Call) {
			c.Sequences[0].Runs = []attention.Run{{Count: 9}}
		},
		"run 1, {Index:5 Position:3 Count:5 Shift:0}, is": func(c *attention.Call) {
			c.Sequences[0].Runs = []attention.Run{{Count: 5}, {Index: 5, Position: 3, Count: 5}}
		},
		"2 sinks for 4 query heads": func(c *attention.Call) {
			c.Sinks = []float32{1, 1}
		},
		"9 scores from the last 0 queries": func(c *attention.Call) {
			c.Sequences[0].Scores = make([]float32, 9)
		},
		"it has a threshold, but the sparse block of 0": func(c *attention.Call) {
			c.Sequences[0].Threshold = 0.5
		},
		"offset -4": func(c *attention.Call) {
			c.Offset = -4
		},
		"scale +Inf is not finite": func(c *attention.Call) {
			c.Scale = float32(math.Inf(1))
		},
		"sequence 0: 7 past and 10 new tokens do not fit 2 blocks of 8": func(c *attention.Call) {
			c.Sequences[0].Past = 7
		},
		"sequence 0: -1 past": func(c *attention.Call) {
			c.Sequences[0].Past = -1
		},
		"sequence 0: block 0 has 768 bytes, too few for 768 at offset 256": func(c *attention.Call) {
			c.Offset = 256
		},
		"output has 199 numbers, but 10 rows of 4 heads of 5 make 200": func(c *attention.Call) {
			c.Output.Data = c.Output.Data[1:]
		},
		"key has stride 11, but a row of 2 heads of 6 takes 12": func(c *attention.Call) {
			c.Key.Stride = 11
		},
		"value has 423 numbers, too few for 10 rows of 10 at stride 46": func(c *attention.Call) {
			c.Value.Data = c.Value.Data[1:]
		},
		"query has 460 numbers, too few for 10 rows of 24 at stride 1000000": func(c *attention.Call) {
			c.Query.Stride = 1e6
		},
	} {
		s := newStream(shape, 10, 0)
		c := callFor([]*stream{s}, 10)
		spoil(c)
		require.ErrorContains(t, attention.NewOperator(asm.Kernels{}).Attend(c, nil), message)
		require.ErrorContains(t, attention.ReferenceCall(c), message)
		require.Equal(t, newStream(shape, 10, 0).blocks, s.blocks)
	}
}
