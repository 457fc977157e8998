package attention_test

import (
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
