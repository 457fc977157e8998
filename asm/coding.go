package asm

import "math"

// Coding says how the integer codes of a quantized Matrix stand for weights.
type Coding uint8

// The codings, in terms of the fields of a Group. In the first ones a weight is linear in its code, whose
// bits are the number in the name.
const (
	Floats Coding = iota // not quantized

	Symmetric4 // Scale · (code − 8)
	Symmetric5 // Scale · (code − 16)
	Symmetric8 // Scale · (code − 128)
	Affine4    // Scale · code + Base
	Affine5
	Nested4 // Scale · Factors[0] · code + Base · Factors[1]
	Nested5
	Halved6       // Scale · int8(Factors[half of the group]) · (code − 32)
	Halved3       // the same with code − 4
	HalvedNested2 // Scale · low · code + Base · high, with the nibbles of Factors[half of the group]
	Symmetric2    // Scale · (code − 1)

	// In the others a code picks a level from a table. They have the names of ggml's types.

	MXFP4  // 2^(Factors[0] − 127) · level, where the level is the code as an E2M1 float; 0 if Factors[0] is
	IQ4NL  // Scale · level, from 16 uneven levels
	IQ4XS  // Scale · int8(Factors[0]) · level, from the same
	IQ3S   // likewise, from 1, 3, …, 15 and then their negatives
	IQ3XXS // likewise, from 1, 3, …, 13, 15.5 and then their negatives
	IQ2    // Scale · int8(Factors[half of the group]) · level, from 1, 3.125, 5.375, 0 and then their negatives
	IQ1    // likewise, from −1, 0, 1, 0 plus 0.125, and then from those minus 0.125
)

const (
	// GroupSize is the number of weights in a Group. It divides a quantized matrix's In.
	GroupSize = 32
	// nestGroups is how many groups share Scale and Base in the codings that also have Factors.
	nestGroups = 8
)

// Group is consecutive weights of one output.
type Group struct {
	Codes       [GroupSize / 4]uint32 // a byte each, the first in the lowest
	Scale, Base uint16                // f16
	Factors     [2]byte
}

var nonLinearLevels = []int{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

var formats = [...]format{
	Symmetric4:    linear(4, symmetric, 8),
	Symmetric5:    linear(5, symmetric, 16),
	Symmetric8:    linear(8, symmetric, 128),
	Affine4:       linear(4, affine, 0),
	Affine5:       linear(5, affine, 0),
	Nested4:       linear(4, nested, 0),
	Nested5:       linear(5, nested, 0),
	Halved6:       linear(6, halved, 32),
	Halved3:       linear(3, halved, 4),
	HalvedNested2: linear(2, halvedNested, 0),
	Symmetric2:    linear(2, symmetric, 1),

	MXFP4:  tabled(exponential, 1.0/2, withNegatives(0, 1, 2, 3, 4, 6, 8, 12)),
	IQ4NL:  tabled(symmetric, 1, nonLinearLevels),
	IQ4XS:  tabled(factored, 1, nonLinearLevels),
	IQ3S:   tabled(factored, 1, withNegatives(1, 3, 5, 7, 9, 11, 13, 15)),
	IQ3XXS: tabled(factored, 1.0/2, withNegatives(2, 6, 10, 14, 18, 22, 26, 31)),
	IQ2:    tabled(halved, 1.0/8, withNegatives(8, 25, 43, 0)),
	IQ1:    tabled(halved, 1.0/8, []int{-7, 1, 9, 1, -9, -1, 7, -1}),
}

func withNegatives(levels ...int) []int {
	for _, level := range levels {
		levels = append(levels, -level)
	}
	return levels
}

// terms returns the constants for one half of a group, in which a weight is scale · integer + base.
func (f *format) terms(g *Group, half int) (scale, base float32) {
	scale = fromF16(g.Scale)
	switch f.scaling {
	case affine:
		return scale, fromF16(g.Base)
	case nested:
		return scale * float32(g.Factors[0]), fromF16(g.Base) * float32(g.Factors[1])
	case halvedNested:
		return scale * float32(g.Factors[half]&15), fromF16(g.Base) * float32(g.Factors[half]>>4)
	case halved:
		scale *= f.unit * float32(int8(g.Factors[half]))
	case factored:
		scale *= f.unit * float32(int8(g.Factors[0]))
	case exponential:
		scale = f.unit * math.Float32frombits(uint32(g.Factors[0])<<mantissaBits)
	}
	return scale, float32(math.Copysign(0, -1)) // Adding −0 changes nothing.
}

const mantissaBits = 23 // of a float32

// integer returns the multiple of the scale that a group's ith code stands for.
func (f *format) integer(g *Group, i int) int32 {
	code := byte(g.Codes[i/4] >> (i % 4 * 8))
	if f.hasLevels {
		code = f.levels[code]
	}
	return int32(code) - f.zero
}

// Weights sets dst to the GroupSize weights that a group stands for.
func (c Coding) Weights(dst []float32, g *Group) {
	f := &formats[c]
	for half := range 2 {
		scale, base := f.terms(g, half)
		for i := half * GroupSize / 2; i < (half+1)*GroupSize/2; i++ {
			dst[i] = scale*float32(f.integer(g, i)) + base
		}
	}
}
