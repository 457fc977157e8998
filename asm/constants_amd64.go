package asm

import (
	"math"
	"slices"
)

// constantTable is read by the assembly. AVX2 takes whole vectors from it.
type constantTable struct {
	floor, rounder, log2e, ln2, one             [8]float32
	series2, series3, series4, series5, series6 [8]float32
	laneNumbers, quadOrder                      [8]int32
	nibbles, signs, fifthBit, topBits, wordOnes [16]uint32
	twoBits, threeBits, thirdBit                [16]uint32
	largestCode, leastMagnitude                 float32
	ceiling, lowest                             float32
	halfUnit                                    uint32 // just under half a bf16's ulp
}

var _ = &constants // Linters do not read assembly.

var constants = constantTable{
	floor:          inEveryLane(expFloor),
	rounder:        inEveryLane(1.5*(1<<23) + 127),
	log2e:          inEveryLane(math.Log2E),
	ln2:            inEveryLane(math.Ln2),
	one:            inEveryLane(1),
	series2:        inEveryLane(1.0 / 2),
	series3:        inEveryLane(1.0 / 6),
	series4:        inEveryLane(1.0 / 24),
	series5:        inEveryLane(1.0 / 120),
	series6:        inEveryLane(1.0 / 720),
	laneNumbers:    [8]int32{0, 1, 2, 3, 4, 5, 6, 7},
	quadOrder:      [8]int32{0, 4, 1, 5, 2, 6, 3, 7},
	nibbles:        inWidestLanes(nibbles),
	signs:          inWidestLanes(signs),
	fifthBit:       inWidestLanes(0x10101010),
	topBits:        inWidestLanes(0x30303030),
	wordOnes:       inWidestLanes(0x00010001),
	twoBits:        inWidestLanes(twoBits),
	threeBits:      inWidestLanes(threeBits),
	thirdBit:       inWidestLanes(0x04040404),
	largestCode:    largestCode,
	leastMagnitude: leastMagnitude,
	ceiling:        expCeiling,
	lowest:         -math.MaxFloat32,
	halfUnit:       0x7fff,
}

func inEveryLane(x float32) [8]float32 { return [8]float32{x, x, x, x, x, x, x, x} }

func inWidestLanes(x uint32) [16]uint32 { return [16]uint32(slices.Repeat([]uint32{x}, 16)) }
