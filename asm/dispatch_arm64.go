package asm

import (
	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/cpu"
)

// Every arm64 processor that runs Go has NEON.
func assemblyTiers() []Tier { return []Tier{NEON} }

// hasDotProducts reports whether a tier can add four 8-bit products in one
// instruction here. On Windows and the BSDs only package cpu finds out.
func hasDotProducts(tier Tier) bool {
	return tier == NEON && (cpuid.CPU.Supports(cpuid.ASIMDDP) || cpu.ARM64.HasASIMDDP)
}

// These are switches and not a table of functions, because the arguments of an
// indirect call would escape to the heap.

func (k Kernels) tile(typ Type, t *tile, runs []run, ahead *streams) {
	switch {
	case k.tier != NEON:
		tileGo(typ, t, runs)
	case typ == F16:
		tileF16NEON(t, runs, ahead)
	case typ == BF16:
		tileBF16NEON(t, runs, ahead)
	case typ == F32:
		tileF32NEON(t, runs, ahead)
	case typ == Q8:
		tileQ8NEON(t, runs, ahead)
	}
}

func hasPairs(Tier) bool { return false }

func (Kernels) tilePairs(t *tile, runs []run, _ *streams) { tilePairsGo(t, runs) }

func (k Kernels) widen(typ Type, floats []float32, stored []byte) {
	switch {
	case k.tier != NEON:
		widenGo(typ, floats, stored)
	case typ == F16:
		widenF16NEON(floats, stored)
	case typ == BF16:
		widenBF16NEON(floats, stored)
	}
}

func (k Kernels) narrow(typ Type, floats []float32, stored []byte) {
	switch {
	case k.tier != NEON:
		narrowGo(typ, floats, stored)
	case typ == F16:
		narrowF16NEON(floats, stored)
	case typ == BF16:
		narrowBF16NEON(floats, stored)
	}
}

func (k Kernels) dot(x, y []float32) float32 {
	if k.tier == NEON {
		return dotNEON(x, y)
	}
	return dotGo(x, y)
}

func (k Kernels) sum(x []float32) float32 {
	if k.tier == NEON {
		return sumNEON(x)
	}
	return sumGo(x)
}

func (k Kernels) affine(dst, x []float32, scale, shift float32) {
	if k.tier == NEON {
		affineNEON(dst, x, scale, shift)
	} else {
		affineGo(dst, x, scale, shift)
	}
}

func (k Kernels) add(dst, x []float32) {
	if k.tier == NEON {
		addNEON(dst, x)
	} else {
		addGo(dst, x)
	}
}

func (k Kernels) mul(dst, x []float32) {
	if k.tier == NEON {
		mulNEON(dst, x)
	} else {
		mulGo(dst, x)
	}
}

func (k Kernels) mulAdd(dst, x, y []float32) {
	if k.tier == NEON {
		mulAddNEON(dst, x, y)
	} else {
		mulAddGo(dst, x, y)
	}
}

func (k Kernels) rotate(x, y, cos, sin []float32) {
	if k.tier == NEON {
		rotateNEON(x, y, cos, sin)
	} else {
		rotateGo(x, y, cos, sin)
	}
}

func (k Kernels) swish(dst, x []float32, linear, cubic float32) {
	if k.tier == NEON {
		swishNEON(dst, x, linear, cubic)
	} else {
		swishGo(dst, x, linear, cubic)
	}
}

func (k Kernels) gelu(x []float32, series *[7]float32) {
	if k.tier == NEON {
		geluNEON(x, series)
	} else {
		geluGo(x, series)
	}
}

func (k Kernels) softCap(x []float32, rate, limit, bound float32) {
	if k.tier == NEON {
		softCapNEON(x, rate, limit, bound)
	} else {
		softCapGo(x, rate, limit, bound)
	}
}

func (k Kernels) clamp(x []float32, low, high float32) {
	if k.tier == NEON {
		clampNEON(x, low, high)
	} else {
		clampGo(x, low, high)
	}
}

func (k Kernels) transposeStrip(t *transposition) {
	switch {
	case k.Tier() == Go:
		transposeStripGo(t)
	case t.size == 1:
		transpose8NEON(t)
	case t.size == 2:
		transpose16NEON(t)
	default:
		transpose32NEON(t)
	}
}

func (k Kernels) delta(d *deltaStep) {
	if k.tier == NEON {
		deltaNEON(d)
	} else {
		deltaGo(d)
	}
}

func (k Kernels) softmax(stats []Stat, scores []float32, stride, width int) {
	if k.tier == NEON {
		softmaxNEON(stats, scores, stride, width)
	} else {
		softmaxGo(stats, scores, stride, width)
	}
}

func (k Kernels) merge(stats []Stat, sums []float32, moreStats []Stat, moreSums []float32, width int) {
	if k.tier == NEON {
		mergeNEON(stats, sums, moreStats, moreSums, width)
	} else {
		mergeGo(stats, sums, moreStats, moreSums, width)
	}
}

func (k Kernels) scan(x []float32, floor float32, mask uint32) int {
	if k.tier == NEON {
		return scanNEON(x, floor, mask)
	}
	return scanGo(x, floor, mask)
}
