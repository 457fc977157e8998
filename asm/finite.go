package asm

import (
	"math"
	"slices"
)

// overflow returns the lowest magnitude that a type rounds to infinity.
func (t Type) overflow() float64 {
	switch t {
	case F16:
		return 65520
	case BF16:
		return 0x1.ffp127
	}
	return math.Inf(1)
}

// FirstNotFinite returns the index of the first number that is NaN, or infinite once it is stored
// in a type. It returns -1 if there is none.
func (k Kernels) FirstNotFinite(x []float32, typ Type) int {
	limit := typ.overflow()
	// No element exceeds the vector's L2 norm. Half the limit leaves room for rounding in the sum.
	if float64(k.Dot(x, x)) < limit*limit/4 {
		return -1
	}
	return slices.IndexFunc(x, func(number float32) bool { return !(math.Abs(float64(number)) < limit) })
}
