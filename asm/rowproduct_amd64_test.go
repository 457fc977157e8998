package asm

import (
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// Saved caches hold keys that the general kernel computed, so the row kernel must round as it does.
func TestTheRowKernelGivesTheBitsOfTheGeneralOne(t *testing.T) {
	if !slices.Contains(Available(), AVX2) {
		t.Skip("this processor has no AVX2")
	}
	const rows, in = 3, nestGroups * GroupSize
	k, rng := Kernels{tier: AVX2}, rand.New(rand.NewPCG(1, 2))
	var q Quantized
	q.Resize(rows, in)
	for r := range rows {
		k.Quantize(&q, r, normals(rng, in))
	}
	compared := 0
	for coding := Symmetric4; coding <= IQ1; coding++ {
		if !k.byRows(&product{coding: coding, rows: 1}) {
			continue
		}
		compared++
		m := &Matrix{Coding: coding, In: in, Out: TileLanes}
		m.Data = make([]byte, m.Bytes())
		for i := range m.Data {
			m.Data[i] = byte(rng.Uint32())
		}
		for i := range m.scales(0) {
			m.scales(0)[i] &^= 0x40 // No scale is infinite.
		}
		for _, part := range []Part{Whole(0), {0, 0, HalfLanes}, {0, HalfLanes, TileLanes}} {
			before := normals(rng, rows*TileLanes)
			run := func(kernel func(*product)) []float32 {
				c := slices.Clone(before)
				kernel(&product{
					format: formats[coding], coding: coding, lessZero: -float32(formats[coding].zero),
					planes: unsafe.Pointer(&m.Data[0]), stripStride: m.stripBytes(),
					nest: unsafe.Pointer(&m.scales(0)[0]), groups: nestGroups,
					x: &q.groups[0], xStride: q.stride * int(unsafe.Sizeof(inputGroup{})),
					from: part.From, to: part.To, c: unsafe.Pointer(&c[0]), rows: rows,
				})
				return c
			}
			require.Equal(t, run(productAVX2), run(rowProductAVX2), "coding %d, %v", coding, part)
		}
	}
	require.NotZero(t, compared)
}

func normals(rng *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return x
}
