package asm_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/vmem/guard"
)

var (
	types = []asm.Type{asm.F16, asm.BF16, asm.F32}
	// raggedSizes straddle the vector widths of every tier.
	raggedSizes = []int{1, 2, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 100, 259}
	nan         = float32(math.NaN())
)

// arena guards the buffers of the test that is running, so none here is parallel.
var arena *guard.Arena

func guarded[T any](x []T) []T { return guard.Clone(arena, x) }

func zeros[T any](n int) []T { return guard.Make[T](arena, n) }

func onEveryTier(t *testing.T, test func(t *testing.T, k asm.Kernels, rng *rand.Rand)) {
	for _, tier := range asm.Available() {
		k, err := asm.Select(tier)
		require.NoError(t, err)
		t.Run(tier.String(), func(t *testing.T) {
			guard.BothSides(t, func(t *testing.T, a *guard.Arena) {
				arena = a
				defer func() { arena = nil }()
				test(t, k, rand.New(rand.NewPCG(1, 2)))
			})
		})
	}
}

func filled(n int, value float32) []float32 {
	x := zeros[float32](n)
	for i := range x {
		x[i] = value
	}
	return x
}

func random(rng *rand.Rand, n int, scale float64) []float32 {
	x := zeros[float32](n)
	for i := range x {
		x[i] = float32(rng.NormFloat64() * scale)
	}
	return x
}

func requireClose(t *testing.T, want float64, got float32, tolerance float64) {
	t.Helper()
	if !(math.Abs(want-float64(got)) <= tolerance*max(1, math.Abs(want))) {
		t.Fatalf("want %v, got %v", want, got)
	}
}

// storable returns random numbers that typ holds exactly, and their stored form.
func storable(rng *rand.Rand, n int, typ asm.Type) ([]float32, []byte) {
	x, stored := zeros[float32](n), zeros[byte](n*typ.Size())
	fillStorable(rng, x, stored, typ)
	return x, stored
}

func fillStorable(rng *rand.Rand, x []float32, stored []byte, typ asm.Type) {
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	var plain asm.Kernels
	plain.Narrow(stored, x, typ)
	plain.Widen(x, stored, typ)
}

func dot(x, y []float32) (sum float64) {
	for i := range x {
		sum += float64(x[i]) * float64(y[i])
	}
	return sum
}
