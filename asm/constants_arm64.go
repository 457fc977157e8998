package asm

import "math"

// constantTable is read by the assembly. Its vectors fill six registers in this order.
type constantTable struct {
	floor, rounder, series2, series4 [4]float32
	series356, logarithms            [4]float32 // factors, which need only a lane each
	ceiling, lowest                  float32
	largestCode, leastMagnitude      float32
}

var _ = &constants // Linters do not read assembly.

var constants = constantTable{
	floor:          inEveryLane(expFloor),
	rounder:        inEveryLane(1.5*(1<<23) + 127),
	series2:        inEveryLane(1.0 / 2),
	series4:        inEveryLane(1.0 / 24),
	series356:      [4]float32{1.0 / 6, 1.0 / 120, 1.0 / 720},
	logarithms:     [4]float32{math.Log2E, math.Ln2},
	ceiling:        expCeiling,
	lowest:         -math.MaxFloat32,
	largestCode:    largestCode,
	leastMagnitude: leastMagnitude,
}

func inEveryLane(x float32) [4]float32 { return [4]float32{x, x, x, x} }
