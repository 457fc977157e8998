package asm_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

var (
	types = []asm.Type{asm.F16, asm.BF16, asm.F32}
	// raggedSizes straddle the vector widths of every tier.
	raggedSizes = []int{1, 2, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 100, 259}
	nan         = float32(math.NaN())
)

func onEveryTier(t *testing.T, test func(t *testing.T, k asm.Kernels, rng *rand.Rand)) {
	for _, tier := range asm.Available() {
		k, err := asm.Select(tier)
		require.NoError(t, err)
		t.Run(tier.String(), func(t *testing.T) { test(t, k, rand.New(rand.NewPCG(1, 2))) })
	}
}

func filled(n int, value float32) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = value
	}
	return x
}

// random returns n normal numbers with NaN after them, to catch a kernel that reads on.
func random(rng *rand.Rand, n int, scale float64) []float32 {
	x := filled(n+32, nan)[:n]
	for i := range x {
		x[i] = float32(rng.NormFloat64() * scale)
	}
	return x
}

// requireUntouchedAfter catches a kernel that wrote past a slice from random.
func requireUntouchedAfter(t *testing.T, x []float32) {
	t.Helper()
	for i, v := range x[len(x):cap(x)] {
		if math.Float32bits(v) != math.Float32bits(nan) {
			t.Fatalf("wrote %v at %d past the end of %d", v, i, len(x))
		}
	}
}

func requireClose(t *testing.T, want float64, got float32, tolerance float64) {
	t.Helper()
	if !(math.Abs(want-float64(got)) <= tolerance*max(1, math.Abs(want))) {
		t.Fatalf("want %v, got %v", want, got)
	}
}

// storable returns random numbers that typ holds exactly, and their stored form.
func storable(rng *rand.Rand, n int, typ asm.Type) ([]float32, []byte) {
	var plain asm.Kernels
	x, stored := random(rng, n, 1), make([]byte, n*typ.Size())
	plain.Narrow(stored, x, typ)
	plain.Widen(x, stored, typ)
	return x, stored
}

func dot(x, y []float32) (sum float64) {
	for i := range x {
		sum += float64(x[i]) * float64(y[i])
	}
	return sum
}
