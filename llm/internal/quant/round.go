package quant

import (
	"math"

	"github.com/x448/float16"

	"github.com/quire/quire/asm"
)

// Rounding quantizes floats to the codes and scales that llama-quantize gives them without an importance matrix.
type Rounding struct {
	Coding asm.Coding
	// scale returns a group's scale, given its weight of the largest magnitude.
	scale func(largest float32) float32
	// code returns the code for a weight that has been divided by the scale.
	code func(steps float32) byte
}

// The roundings.
var (
	ToQ8 = &Rounding{
		Coding: asm.Symmetric8,
		scale:  func(largest float32) float32 { return abs(largest) / 127 },
		code: func(steps float32) byte { // Halves go away from zero.
			return byte(int32(float64(steps)+math.Copysign(0.5, float64(steps))) + 128)
		},
	}
	// The largest weight gets the code 0, which is the one without a counterpart of the other sign.
	ToQ4 = &Rounding{
		Coding: asm.Symmetric4,
		scale:  func(largest float32) float32 { return largest / -8 },
		code:   func(steps float32) byte { return byte(min(int32(steps+8.5), 15)) & 15 },
	}
)

// Round fills the groups from asm.GroupSize weights each. If a weight is not finite, neither is its scale.
func (r *Rounding) Round(groups []asm.Group, weights []float32) {
	for i := range groups {
		own := (*[asm.GroupSize]float32)(weights[i*asm.GroupSize:])
		scale, inverse := r.scale(largestOf(own)), float32(0)
		if abs(scale) >= leastNormal {
			inverse = 1 / scale
		}
		g := asm.Group{Scale: float16.Fromfloat32(scale).Bits()}
		for j, weight := range own {
			g.Codes[j/4] |= uint32(r.code(float32(weight*inverse))) << (j % 4 * 8)
		}
		groups[i] = g
	}
}

// leastNormal is the least scale whose inverse is surely finite. Smaller ones are 0 as an f16.
const leastNormal = 0x1p-126

// largestOf returns the first weight of the largest magnitude. As bits, NaN is largest of all.
func largestOf(weights *[asm.GroupSize]float32) (largest float32) {
	for _, weight := range weights {
		if math.Float32bits(abs(weight)) > math.Float32bits(abs(largest)) {
			largest = weight
		}
	}
	return largest
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }
