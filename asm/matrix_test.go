package asm_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

func randomMatrix(rng *rand.Rand, typ asm.Type, in, out int) (*asm.Matrix, []float32) {
	weights, stored := storable(rng, out*in, typ)
	m := &asm.Matrix{Type: typ, In: in, Out: out}
	m.Data = zeros[byte](m.Bytes())
	for p := range m.Panels() {
		m.PackPanel(p, stored[p*asm.TileLanes*in*typ.Size():])
	}
	return m, weights
}

func multiply(k asm.Kernels, dst, x []float32, rows int, m *asm.Matrix) {
	for p := range m.Panels() {
		k.Multiply(dst[p*asm.TileLanes:], m.Out, x, rows, m, p)
	}
}

// inParts puts a product together from whole panels, or from their halves.
func inParts(dst []float32, rows int, m *asm.Matrix, halves bool, multiply func(outputs []float32, part asm.Part)) {
	outputs, width := filled(rows*asm.TileLanes, nan), asm.TileLanes
	if halves {
		width = asm.HalfLanes
	}
	for out := 0; out < m.Out; out += width {
		lane := out % asm.TileLanes
		multiply(outputs, asm.Part{Panel: out / asm.TileLanes, From: lane, To: lane + width})
		for r := range rows {
			copy(dst[r*m.Out+out:(r+1)*m.Out], outputs[r*asm.TileLanes:][:width])
		}
	}
}

func TestMultiplyMatchesFloat64AndIgnoresBatching(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for _, typ := range types {
			for rows := 1; rows <= 13; rows++ {
				in, out := raggedSizes[rng.IntN(len(raggedSizes))], raggedSizes[len(raggedSizes)-rows]
				m, weights := randomMatrix(rng, typ, in, out)
				x, got, alone := random(rng, rows*in, 1), random(rng, rows*out, 1), random(rng, out, 1)
				multiply(k, got, x, rows, m)
				for r := range rows {
					for o := range out {
						requireClose(t, dot(x[r*in:][:in], weights[o*in:]), got[r*out+o], 3e-5)
					}
					multiply(k, alone, x[r*in:], 1, m)
					require.Equal(t, alone, got[r*out:][:out])
				}
				halves := zeros[float32](rows * out)
				inParts(halves, rows, m, true, func(outputs []float32, part asm.Part) {
					k.MultiplyPart(outputs, x, rows, m, part)
				})
				require.Equal(t, got, halves)
			}
		}
	})
}

func TestPackingByInputAndUnpacking(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		const in, out = 300, 70
		for _, typ := range types {
			weights, stored := storable(rng, in*out, typ)
			m := &asm.Matrix{Type: typ, In: in, Out: out}
			m.Data = zeros[byte](m.Bytes())
			for i := range in {
				m.PackInput(i, stored[i*out*typ.Size():])
			}
			got := random(rng, in, 1)
			for o := range out {
				k.Unpack(got, m, o)
				for i := range got {
					requireClose(t, float64(weights[i*out+o]), got[i], 0)
				}
			}
			for _, o := range []int{0, out - 1} {
				want, _ := storable(rng, in, typ)
				k.Pack(m, o, want)
				k.Unpack(got, m, o)
				require.Equal(t, want, got)
			}
		}
	})
}
