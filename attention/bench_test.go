package attention_test

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
)

// BenchmarkXAttention alternates between a dense prefill of 8,192 random tokens and
// one whose threshold hides just under 90% of the squares, estimate included.
func BenchmarkXAttention(b *testing.B) {
	const tokens = 8192
	kernels, err := asm.Select(asm.Auto)
	require.NoError(b, err)
	for _, heads := range [][3]int{{32, 8, 128}, {9, 3, 64}} {
		b.Run(fmt.Sprintf("%dx%dx%d", heads[0], heads[1], heads[2]), func(b *testing.B) {
			layout := asm.Layout{BlockSize: 32, KeyDim: heads[2], ValueDim: heads[2]}
			shape := attention.Shape{Heads: heads[0], KVHeads: heads[1], Layout: layout}
			c, op := callFor([]*stream{newStream(shape, tokens, 1)}, tokens), attention.NewOperator(kernels)
			c.Sparse = attention.Tiling{Block: 64, Stride: 8}
			seconds := func(threshold float32) float64 {
				c.Sequences[0].Threshold = threshold
				start := time.Now()
				require.NoError(b, op.Attend(c, goroutines(runtime.GOMAXPROCS(0))))
				return time.Since(start).Seconds()
			}
			threshold := float32(0.08)
			for seconds(threshold); op.MaskedShare() > 0.9; seconds(threshold) {
				threshold += 0.002
			}

			var ratios []float64
			for b.Loop() {
				ratios = append(ratios, seconds(0)/seconds(threshold))
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "times-faster")
			b.ReportMetric(100*op.MaskedShare(), "%-masked")
		})
	}
}

// BenchmarkKinds alternates between a plain call at depth 8,192 and the same with one kind of attention.
func BenchmarkKinds(b *testing.B) {
	const past = 8192
	kernels, err := asm.Select(asm.Auto)
	require.NoError(b, err)
	op, workers := attention.NewOperator(kernels), goroutines(runtime.GOMAXPROCS(0))
	grouped := attention.Shape{Heads: 32, KVHeads: 8, Layout: asm.Layout{BlockSize: 32, KeyDim: 128, ValueDim: 128}}
	wide := func(heads int) attention.Shape {
		return attention.Shape{Heads: heads, KVHeads: 1, Layout: asm.Layout{BlockSize: 32, KeyDim: 576, ValueDim: 512}}
	}
	latent := func(c *attention.Call) { c.Latent, c.Value = true, attention.Rows{} }
	choose := func(width int) func(*attention.Call) { // one key in eight
		return func(c *attention.Call) {
			var ranges []attention.Range
			for from := 0; from < past; from += 8 * width {
				ranges = append(ranges, attention.Range{From: from, To: from + width})
			}
			c.Sequences[0].Chosen = [][]attention.Range{ranges}
		}
	}
	for _, kind := range []struct {
		name   string
		shape  attention.Shape
		tokens int
		apply  func(*attention.Call)
	}{
		{"soft cap", grouped, 64, func(c *attention.Call) { c.SoftCap = 50 }},
		{"span", grouped, 64, func(c *attention.Call) { c.Sequences[0].Spans = []attention.Range{{To: 64}} }},
		{"tree", grouped, 15, func(c *attention.Call) {
			c.Sequences[0].Parents = []int{-1, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6}
		}},
		{"chosen blocks", grouped, 1, choose(64)},
		{"chosen tokens", grouped, 1, choose(1)},
		{"latent decode, 16 heads", wide(16), 1, latent},
		{"latent decode, 128 heads", wide(128), 1, latent},
		{"latent prefill, 16 heads", wide(16), 64, latent},
	} {
		b.Run(kind.name, func(b *testing.B) {
			s := newStream(kind.shape, kind.tokens, 1)
			plain, varied := callFor([]*stream{s}, kind.tokens), callFor([]*stream{s}, kind.tokens)
			kind.apply(varied)
			seconds := func(c *attention.Call) float64 {
				for sequence := &c.Sequences[0]; sequence.Past < past; sequence.Past += c.BlockSize {
					block := bytes.Repeat([]byte{0x2c}, c.Offset+c.BlockBytes())
					sequence.Blocks = slices.Insert(slices.Clip(sequence.Blocks), 0, block)
				}
				start := time.Now()
				require.NoError(b, op.Attend(c, workers))
				return time.Since(start).Seconds()
			}
			var ratios []float64
			for b.Loop() {
				ratios = append(ratios, seconds(varied)/seconds(plain))
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "of-plain-time")
		})
	}
}
