package quant

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

// BenchmarkProduct multiplies by a matrix of each type on one core: one row, as in a decode, by a matrix that
// fits the caches and by one that does not, and many rows, as in a prefill.
func BenchmarkProduct(b *testing.B) {
	const in = 2048
	k, err := asm.Select(asm.Auto)
	require.NoError(b, err)
	for _, size := range []struct{ rows, out int }{{1, 128}, {1, 1 << 18}, {48, 128}} {
		var x asm.Quantized
		x.Resize(size.rows, in)
		inputs, outputs := make([]float32, in), make([]float32, size.rows*asm.TileLanes)
		for i := range inputs {
			inputs[i] = rand.Float32()
		}
		for row := range size.rows {
			k.Quantize(&x, row, inputs)
		}
		for _, f := range formats {
			b.Run(fmt.Sprintf("rows=%d/outputs=%d/%s", size.rows, size.out, f.Name), func(b *testing.B) {
				m := &asm.Matrix{Coding: f.Coding, In: in, Out: size.out}
				m.Data = bytes.Repeat([]byte{0x3c}, m.Bytes()) // No scale is subnormal, which would be slow.
				for b.Loop() {
					for panel := range m.Panels() {
						k.MultiplyQuantized(outputs, &x, 0, size.rows, m, asm.Whole(panel))
					}
				}
				perNanosecond := float64(b.N) / float64(b.Elapsed().Nanoseconds())
				b.ReportMetric(2*float64(size.rows*in*size.out)*perNanosecond, "GFLOP/s")
				b.ReportMetric(float64(m.Bytes())*perNanosecond, "GB/s")
			})
		}
	}
}
