package asm_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

func TestElementwiseKernelsMatchFloat64(t *testing.T) {
	gelu := func(x float64) float64 {
		return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
	}
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for name, kernel := range map[string]struct {
			run  func(x, y []float32)
			want func(x, y float64) float64
		}{
			"add": {k.Add, func(x, y float64) float64 { return x + y }},
			"mul": {k.Mul, func(x, y float64) float64 { return x * y }},
			"scale": {
				func(x, y []float32) { k.Scale(x, y, -0.375) },
				func(_, y float64) float64 { return -0.375 * y },
			},
			"affine": {func(x, y []float32) { k.Affine(x, y, -0.5, 3) }, func(_, y float64) float64 { return 3 - y/2 }},
			"silu": {
				func(x, _ []float32) { k.SiLU(x) },
				func(x, _ float64) float64 { return x / (1 + math.Exp(-x)) },
			},
			"gate": {k.Gate, func(x, y float64) float64 { return x / (1 + math.Exp(-y)) }},
			"gelu": {func(x, _ []float32) { k.GELU(x) }, func(x, _ float64) float64 { return gelu(x) }},
			"exact gelu": {
				func(x, _ []float32) { k.ExactGELU(x) },
				func(x, _ float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 },
			},
			"swish": {
				func(x, _ []float32) { k.Swish(x, 1.75) },
				func(x, _ float64) float64 { return x / (1 + math.Exp(-1.75*x)) },
			},
			"soft cap": {
				func(x, _ []float32) { k.SoftCap(x, 5) },
				func(x, _ float64) float64 { return 5 * math.Tanh(x/5) },
			},
			"high soft cap": {
				func(x, _ []float32) { k.SoftCap(x, 1e6) },
				func(x, _ float64) float64 { return 1e6 * math.Tanh(x/1e6) },
			},
			"clamp": {
				func(x, _ []float32) { k.Clamp(x, -0.5, 7) },
				func(x, _ float64) float64 { return min(max(x, -0.5), 7) },
			},
		} {
			t.Run(name, func(t *testing.T) {
				for _, n := range raggedSizes {
					for _, scale := range []float64{1, 10, 1e4} {
						x, y := random(rng, n, scale), random(rng, n, scale)
						before := slices.Clone(x)
						kernel.run(x, y)
						for i := range x {
							requireClose(t, kernel.want(float64(before[i]), float64(y[i])), x[i], 1e-6)
						}
					}
				}
			})
		}
	})
}

func TestActivationsPassOnNaN(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, _ *rand.Rand) {
		for name, run := range map[string]func([]float32){
			"exact gelu": k.ExactGELU,
			"soft cap":   func(x []float32) { k.SoftCap(x, 30) },
			"clamp":      func(x []float32) { k.Clamp(x, -7, 7) },
		} {
			x := filled(19, nan)
			run(x)
			require.False(t, slices.ContainsFunc(x, func(v float32) bool { return !math.IsNaN(float64(v)) }), name)
		}
	})
}

func TestMulAddMatchesFloat64(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for _, n := range raggedSizes {
			got, x, y := random(rng, n, 1), random(rng, n, 1), random(rng, n, 1)
			before := slices.Clone(got)
			k.MulAdd(got, x, y)
			for i := range got {
				requireClose(t, float64(before[i])+float64(x[i])*float64(y[i]), got[i], 1e-6)
			}
		}
	})
}

func TestSumsMatchFloat64(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for _, n := range raggedSizes {
			x, y := random(rng, n, 0.2), random(rng, n, 0.2)
			requireClose(t, dot(x, y), k.Dot(x, y), 2e-6)
			requireClose(t, dot(x, filled(n, 1)), k.Sum(x), 2e-6)
		}
	})
}

func TestNormsMatchFloat64(t *testing.T) {
	const epsilon = 0.01
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for _, n := range raggedSizes {
			x, gain, bias, got := random(rng, n, 3), random(rng, n, 1), random(rng, n, 1), random(rng, n, 1)
			mean, meanSquare := dot(x, filled(n, 1))/float64(n), dot(x, x)/float64(n)

			k.RMSNorm(got, x, gain, epsilon)
			for i := range got {
				requireClose(t, float64(gain[i])*float64(x[i])/math.Sqrt(meanSquare+epsilon), got[i], 2e-6)
			}
			k.LayerNorm(got, x, gain, bias, epsilon)
			for i := range got {
				normal := (float64(x[i]) - mean) / math.Sqrt(meanSquare-mean*mean+epsilon)
				requireClose(t, float64(gain[i])*normal+float64(bias[i]), got[i], 2e-6)
			}
		}
	})
}

func TestRoPEMatchesComplexProduct(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for _, n := range raggedSizes {
			x, cos, sin := random(rng, 2*n, 1), random(rng, n, 1), random(rng, n, 1)
			before := slices.Clone(x)
			k.RoPE(x, cos, sin)
			for i := range n {
				want := complex128(complex(before[i], before[n+i])) * complex128(complex(cos[i], sin[i]))
				requireClose(t, real(want), x[i], 1e-6)
				requireClose(t, imag(want), x[n+i], 1e-6)
			}
		}
	})
}

func TestShortSlicesNeverReachTheAssembly(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		long, short := random(rng, 20, 1), random(rng, 19, 1)
		matrix := asm.Matrix{Type: asm.F16, In: 20, Out: 64}
		matrix.Data = make([]byte, matrix.Bytes())
		require.Panics(t, func() { k.Add(long, short) })
		require.Panics(t, func() { k.DeltaRule(long[:5], long, short, long[:4], long, long, 1, 1) })
		require.Panics(t, func() { k.RoPE(short, long[:10], long[:10]) })
		require.Panics(t, func() { k.Widen(long, make([]byte, 39), asm.F16) })
		require.Panics(t, func() { k.Multiply(make([]float32, 64), 64, short, 1, &matrix, 0) })
		require.Panics(t, func() { k.Multiply(make([]float32, 63), 64, long, 1, &matrix, 0) })
		require.NotPanics(t, func() { k.Multiply(nil, 64, nil, 0, &matrix, 0) })

		var q asm.Quantized
		q.Resize(2, asm.GroupSize)
		quantized, _ := quantizedMatrix(rng, asm.Symmetric4, asm.GroupSize, 64, rng.Uint32)
		require.Panics(t, func() { k.Quantize(&q, 0, long) })
		require.Panics(t, func() { k.Quantize(&q, 2, filled(32, 1)) })
		require.Panics(t, func() { k.MultiplyQuantized(make([]float32, 127), &q, 0, 2, quantized, asm.Whole(0)) })
		require.Panics(t, func() { k.MultiplyQuantized(make([]float32, 128), &q, 1, 2, quantized, asm.Whole(0)) })
		require.Panics(t, func() { k.MultiplyQuantized(make([]float32, 128), &q, 0, 2, quantized, asm.Whole(1)) })
		require.Panics(t, func() { k.MultiplyQuantized(make([]float32, 128), &q, 0, 2, quantized, asm.Part{To: 16}) })
		q.Resize(8, 2*asm.GroupSize) // Room to spare must not hide a bad range.
		q.Resize(2, asm.GroupSize)
		require.Panics(t, func() { k.QuantizeGroup(&q, 0, 1, 2, make([]float32, 128)) })
		require.Panics(t, func() { k.QuantizeGroup(&q, 1, 0, 2, make([]float32, 128)) })
		quantized.Data = quantized.Data[1:]
		require.Panics(t, func() { k.MultiplyQuantized(make([]float32, 128), &q, 0, 2, quantized, asm.Whole(0)) })
	})
}

func TestTiersAndTypesByName(t *testing.T) {
	var tier asm.Tier
	require.NoError(t, tier.UnmarshalText([]byte("AVX2")))
	require.Equal(t, asm.AVX2, tier)
	require.EqualError(t, tier.UnmarshalText([]byte("sse")),
		`unknown kernel tier "sse": choose from auto, go, avx2, avx512, neon`)

	var typ asm.Type
	require.NoError(t, typ.UnmarshalText([]byte("bf16")))
	require.Equal(t, asm.BF16, typ)

	best, err := asm.Select(asm.Auto)
	require.NoError(t, err)
	require.Equal(t, slices.Max(asm.Available()), best.Tier())
	_, err = asm.Select(asm.Tier(9))
	require.ErrorContains(t, err, "cannot run the unknown(9) kernels")
}
