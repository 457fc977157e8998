package asm_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/quire/quire/asm"
)

var codingBits = map[asm.Coding]int{
	asm.Symmetric4: 4, asm.Affine4: 4, asm.Nested4: 4,
	asm.Symmetric5: 5, asm.Affine5: 5, asm.Nested5: 5,
	asm.Halved6: 6, asm.Symmetric8: 8,
	asm.Halved3: 3, asm.HalvedNested2: 2, asm.Symmetric2: 2,
	asm.MXFP4: 4, asm.IQ4NL: 4, asm.IQ4XS: 4, asm.IQ3S: 4, asm.IQ3XXS: 4, asm.IQ2: 3, asm.IQ1: 3,
}

func eachCoding(yield func(asm.Coding) bool) {
	for c := asm.Symmetric4; c <= asm.IQ1 && yield(c); c++ {
	}
}

// quantizedMatrix returns a matrix with random scales and the given codes, and its weights.
func quantizedMatrix(rng *rand.Rand, coding asm.Coding, in, out int, codes func() uint32) (*asm.Matrix, []float32) {
	m := &asm.Matrix{Coding: coding, In: in, Out: out}
	m.Data = zeros[byte](m.Bytes())
	weights, groups := make([]float32, out*in), make([]asm.Group, in/asm.GroupSize)
	half := func() uint16 { return float16.Fromfloat32(float32(rng.NormFloat64() / 64)).Bits() }
	for o := range out {
		for i := range groups {
			g := &groups[i]
			*g = asm.Group{Scale: half(), Base: half(), Factors: [2]byte{byte(rng.Uint32()), byte(rng.Uint32())}}
			switch coding {
			case asm.Symmetric2, asm.Symmetric4, asm.Symmetric5, asm.Symmetric8, asm.Affine4, asm.Affine5, asm.IQ4NL:
			case asm.MXFP4:
				g.Factors[0] = 120 + g.Factors[0]%8
			default:
				g.Scale, g.Base = groups[i&^7].Scale, groups[i&^7].Base
			}
			for q := range g.Codes {
				g.Codes[q] = codes() & ((1<<codingBits[coding] - 1) * 0x01010101)
			}
			coding.Weights(weights[o*in+i*asm.GroupSize:], g)
		}
		m.PackGroups(o, 0, groups)
	}
	return m, weights
}

func multiplyQuantized(k asm.Kernels, dst, x []float32, m *asm.Matrix) {
	var q asm.Quantized
	rows := len(x) / m.In
	first := rows % 2 // Some have a row before theirs.
	q.Resize(first+rows, m.In)
	q.MoveTo(arena)
	for r := range rows {
		k.Quantize(&q, first+r, x[r*m.In:])
	}
	inParts(dst, rows, m, rows%3 == 1, func(outputs []float32, part asm.Part) {
		k.MultiplyQuantized(outputs, &q, first, rows, m, part)
	})
}

func TestQuantizingAGroupOfManyRowsIsLikeQuantizingEachRow(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		const rows = 11
		x := random(rng, rows*asm.TileLanes, 3)
		var want, got asm.Quantized
		want.Resize(2+rows, asm.TileLanes)
		got.Resize(2+rows, asm.TileLanes)
		got.MoveTo(arena)
		for r := range rows {
			k.Quantize(&want, 2+r, x[r*asm.TileLanes:])
		}
		k.QuantizeGroup(&got, 1, 2, rows, x[asm.GroupSize:])
		k.QuantizeGroup(&got, 0, 2, rows, x)
		require.Equal(t, want, got)
	})
}

// toEightBits rounds x to whole 127ths of its largest magnitude.
func toEightBits(x []float32) {
	largest := max(slices.Max(x), -slices.Min(x))
	for i := range x {
		x[i] = float32(math.RoundToEven(float64(x[i]*(127/largest)))) * (largest / 127)
	}
}

// requireProducts compares with float64, allowing for rounding in the largest terms.
func requireProducts(t *testing.T, got, x, weights []float32, m *asm.Matrix) {
	t.Helper()
	x = slices.Clone(x)
	for group := range slices.Chunk(x, asm.GroupSize) {
		toEightBits(group)
	}
	for i := range got {
		row, column := x[i/m.Out*m.In:][:m.In], weights[i%m.Out*m.In:][:m.In]
		size := float64(max(slices.Max(column), -slices.Min(column))) * math.Sqrt(dot(row, row)*float64(m.In))
		if want := dot(row, column); !(math.Abs(want-float64(got[i])) <= 1e-6*size) {
			t.Fatalf("coding %d, row %d, output %d: want %v, got %v", m.Coding, i/m.Out, i%m.Out, want, got[i])
		}
	}
}

func TestQuantizedProductsMatchFloat64AndIgnoreBatching(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for coding := range eachCoding {
			for _, size := range []struct{ rows, in, out int }{
				{1, 32, 1}, {2, 576, 64}, {7, 256, 70}, {16, 288, 64}, {59, 64, 65},
			} {
				m, weights := quantizedMatrix(rng, coding, size.in, size.out, rng.Uint32)
				x := random(rng, size.rows*m.In, 3)
				got, other := random(rng, size.rows*m.Out, 1), random(rng, size.rows*m.Out, 1)
				multiplyQuantized(k, got, x, m)
				requireProducts(t, got, x, weights, m)

				for r := range size.rows {
					multiplyQuantized(k, other, x[r*m.In:][:m.In], m)
					require.Equal(t, got[r*m.Out:][:m.Out], other[:m.Out], "a row alone")
				}
				multiplyQuantized(k.WithoutDotProducts(), other, x, m)
				require.Equal(t, got, other, "without dot products")
			}
		}
	})
}

func TestQuantizedProductsDoNotSaturate(t *testing.T) {
	extremes := map[asm.Coding][2]uint32{ // of the tables that are not in order
		asm.MXFP4: {7, 15}, asm.IQ3S: {7, 15}, asm.IQ3XXS: {7, 15}, asm.IQ2: {2, 6}, asm.IQ1: {2, 4},
	}
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		const rows = 2 * (1 + asm.BatchRows/2) // in tiles and beside them
		x := guarded(slices.Repeat(slices.Concat(filled(64, 1), filled(64, -1)), rows/2))
		got := make([]float32, rows*64)
		for coding := range eachCoding {
			for _, code := range cmp.Or(extremes[coding], [2]uint32{0, 255}) {
				codes := code * 0x01010101
				m, weights := quantizedMatrix(rng, coding, 64, 64, func() uint32 { return codes })
				for _, k := range []asm.Kernels{k, k.WithoutDotProducts()} {
					multiplyQuantized(k, got, x, m)
					requireProducts(t, got, x, weights, m)
				}
			}
		}
	})
}

func TestQuantizedProductsOfZerosAndBrokenInputs(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		m, _ := quantizedMatrix(rng, asm.Symmetric4, 32, 1, rng.Uint32)
		x, got := slices.Concat(filled(32, 0), filled(32, 1e-42), filled(64, 1)), make([]float32, 4)
		x[70], x[100] = nan, float32(math.Inf(-1))
		multiplyQuantized(k, got, x, m)
		require.Equal(t, []float32{0, 0}, got[:2])
		require.False(t, math.Abs(float64(got[2])) <= math.MaxFloat32, "a NaN is not swallowed")
		require.False(t, math.Abs(float64(got[3])) <= math.MaxFloat32, "nor an infinity")
	})
}

func TestUnpackingAQuantizedMatrix(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for coding := range eachCoding {
		m, weights := quantizedMatrix(rng, coding, 288, 66, rng.Uint32)
		got := make([]float32, len(weights))
		for out := range m.Out {
			asm.Kernels{}.Unpack(got[out*m.In:], m, out)
		}
		require.Equal(t, weights, got)
	}
}
