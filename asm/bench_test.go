package asm_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

// These run on one core, and on data that fits its caches.

func fastest(b *testing.B) (asm.Kernels, *rand.Rand) {
	k, err := asm.Select(asm.Auto)
	require.NoError(b, err)
	return k, rand.New(rand.NewPCG(1, 2))
}

func runFlops(b *testing.B, name string, multiplyAdds int, run func()) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			run()
		}
		b.ReportMetric(2*float64(multiplyAdds)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
	})
}

func BenchmarkSegment(b *testing.B) {
	k, rng := fastest(b)
	for _, dim := range []int{64, 128} {
		h := asm.Head{Layout: asm.Layout{BlockSize: 32, KeyDim: dim, ValueDim: dim}}
		for i := range asm.Segment {
			if i%h.BlockSize == 0 {
				h.Blocks = append(h.Blocks, make([]byte, h.Bytes()))
			}
			k.Store(&h, i, random(rng, dim, 1), random(rng, dim, 1))
		}
		h.Ahead = new(asm.Lookahead)
		h.Ahead.Aim(&h, 0, asm.Segment, 1)
		for _, rows := range []int{3, 4, 6} {
			queries, sums, stats := random(rng, rows*dim, 0.1), make([]float32, rows*dim), make([]asm.Stat, rows)
			scores := make([]float32, rows*asm.ScoreStride)
			name := fmt.Sprintf("/size=%d/rows=%d", dim, rows)
			work := rows * dim * asm.Segment
			runFlops(b, "scores"+name, work, func() { k.Scores(scores, queries, rows, &h, 0, asm.Segment) })
			runFlops(b, "softmax"+name, 0, func() { k.Softmax(stats, scores, asm.ScoreStride, 0, asm.Segment) })
			runFlops(b, "values"+name, work, func() { k.Values(sums, dim, scores, rows, &h, 0, asm.Segment, false) })
		}
	}
}

func BenchmarkPanel(b *testing.B) {
	const in = 1536
	k, rng := fastest(b)
	for _, rows := range []int{1, 4, 8, 32, 96} {
		x, out := random(rng, rows*in, 1), make([]float32, rows*asm.TileLanes)
		for _, typ := range types {
			m, _ := randomMatrix(rng, typ, in, asm.TileLanes)
			name := fmt.Sprintf("%s/rows=%d", typ, rows)
			runFlops(b, name, rows*in*m.Out, func() { k.Multiply(out, m.Out, x, rows, m, 0) })
		}
		var q asm.Quantized
		q.Resize(rows, in)
		for r := range rows {
			k.Quantize(&q, r, x[r*in:])
		}
		for _, coding := range []asm.Coding{asm.Symmetric4, asm.Nested5, asm.Halved6, asm.Symmetric8} {
			m, _ := quantizedMatrix(rng, coding, in, asm.TileLanes, rng.Uint32)
			name := fmt.Sprintf("%d bits/rows=%d", codingBits[coding], rows)
			runFlops(b, name, rows*in*m.Out, func() { k.MultiplyQuantized(out, &q, 0, rows, m, asm.Whole(0)) })
		}
	}
}
