package asm_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

// meaning decodes a 16-bit float from the definition of its format.
func meaning(bits uint16, typ asm.Type) float64 {
	fractionBits := map[asm.Type]int{asm.F16: 10, asm.BF16: 7}[typ]
	top := 1<<(15-fractionBits) - 1
	exponent, fraction := int(bits&0x7fff)>>fractionBits, float64(bits&(1<<fractionBits-1))
	sign := 1 - 2*float64(bits>>15)
	switch exponent {
	case top:
		if fraction > 0 {
			return math.NaN()
		}
		return math.Inf(int(sign))
	case 0:
		return sign * math.Ldexp(fraction, 1-top/2-fractionBits)
	}
	return sign * math.Ldexp(fraction+float64(int(1)<<fractionBits), exponent-top/2-fractionBits)
}

func TestEverySixteenBitNumberWidensExactly(t *testing.T) {
	var stored []byte
	for bits := range 1 << 16 {
		stored = binary.LittleEndian.AppendUint16(stored, uint16(bits))
	}
	onEveryTier(t, func(t *testing.T, k asm.Kernels, _ *rand.Rand) {
		for _, typ := range []asm.Type{asm.F16, asm.BF16} {
			floats := make([]float32, 1<<16)
			k.Widen(floats, stored, typ)
			for bits, got := range floats {
				want := meaning(uint16(bits), typ)
				if want != float64(got) && !(math.IsNaN(want) && math.IsNaN(float64(got))) {
					t.Fatalf("%s %#04x: want %v, got %v", typ, bits, want, got)
				}
			}
		}
	})
}

func TestNarrowRoundsToNearestEven(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, _ *rand.Rand) {
		for _, typ := range []asm.Type{asm.F16, asm.BF16} {
			var floats []float32
			var want []byte
			for bits := uint16(0); !math.IsInf(meaning(bits+1, typ), 0); bits++ {
				tie := float32((meaning(bits, typ) + meaning(bits+1, typ)) / 2)
				floats = append(floats, math.Nextafter32(tie, 0), -tie, math.Nextafter32(tie, math.MaxFloat32))
				for _, rounded := range []uint16{bits, 0x8000 | (bits+1)&^1, bits + 1} {
					want = binary.LittleEndian.AppendUint16(want, rounded)
				}
			}
			got := make([]byte, len(want))
			k.Narrow(got, floats, typ)
			require.Equal(t, want, got)

			odd := []float32{math.Float32frombits(0x7fffffff), math.Float32frombits(0xff800001), -math.MaxFloat32}
			k.Narrow(got, odd, typ)
			k.Widen(odd, got, typ)
			require.True(t, math.IsNaN(float64(odd[0])) && math.IsNaN(float64(odd[1])), "NaN became %v", odd)
			require.True(t, math.IsInf(float64(odd[2]), -1))
		}
	})
}

func TestConversionsKeepToTheirSlices(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, rng *rand.Rand) {
		for _, typ := range types {
			for _, n := range raggedSizes {
				x, want := storable(rng, n, typ)
				stored, got := zeros[byte](len(want)), random(rng, n, 1)
				k.Narrow(stored, x, typ)
				require.Equal(t, want, stored)
				k.Widen(got, stored, typ)
				require.Equal(t, x, got)
			}
		}
	})
}
