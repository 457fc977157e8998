package asm

import (
	"math"

	"github.com/quire/quire/internal/race"
)

// scanLanes is how many numbers the kernel compares at a time.
const scanLanes = 32

// Masks for the bits of a float32.
const (
	allBits       = math.MaxUint32
	magnitudeBits = math.MaxInt32
)

// NextAbove returns the index of the first number, from an index on, that is above floor or NaN.
// If there is none it returns len(x).
func (k Kernels) NextAbove(x []float32, from int, floor float32) int {
	return from + k.countAtMost(x[from:], floor, allBits)
}

// countAtMost is scanGo. No tier rounds here, so Go can take the tail.
func (k Kernels) countAtMost(x []float32, floor float32, mask uint32) int {
	passed := k.scan(x[:len(x)/scanLanes*scanLanes], floor, mask)
	passed += scanGo(x[passed:], floor, mask)
	race.Read(x[:passed])
	return passed
}

// scanGo returns how many leading numbers are at most floor, once masked. The kernels round that down to
// a multiple of scanLanes.
func scanGo(x []float32, floor float32, mask uint32) int {
	for i, number := range x {
		if !(math.Float32frombits(math.Float32bits(number)&mask) <= floor) {
			return i
		}
	}
	return len(x)
}

// largest returns the highest float32 that a type does not round to infinity.
func (t Type) largest() float32 {
	switch t {
	case F16:
		return 0x1.ffdffep15
	case BF16:
		return 0x1.fefffep127
	}
	return math.MaxFloat32
}

// FirstNotFinite returns the index of the first number that is NaN, or infinite once it is stored
// in a type. It returns -1 if there is none.
func (k Kernels) FirstNotFinite(x []float32, typ Type) int {
	if i := k.countAtMost(x, typ.largest(), magnitudeBits); i < len(x) {
		return i
	}
	return -1
}
