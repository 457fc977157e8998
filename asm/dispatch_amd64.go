package asm

import "github.com/klauspost/cpuid/v2"

func assemblyTiers() []Tier {
	switch {
	case !cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3, cpuid.F16C):
		return nil
	case !cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512DQ, cpuid.AVX512VL):
		return []Tier{AVX2}
	}
	return []Tier{AVX2, AVX512}
}

// hasDotProducts reports whether a tier can add four 8-bit products in one instruction here.
func hasDotProducts(tier Tier) bool {
	return tier == AVX2 && cpuid.CPU.Supports(cpuid.AVXVNNI) || tier == AVX512 && cpuid.CPU.Supports(cpuid.AVX512VNNI)
}

// hasPairs reports whether a tier can add two bf16 products in one instruction here.
func hasPairs(tier Tier) bool { return tier == AVX512 && cpuid.CPU.Supports(cpuid.AVX512BF16) }

// These are switches and not a table of functions, because the arguments of an
// indirect call would escape to the heap.

type variant struct {
	Tier
	Type
}

func (k Kernels) tile(typ Type, t *tile, runs []run, ahead *streams) {
	switch (variant{k.tier, typ}) {
	case variant{AVX512, F16}:
		tileF16AVX512(t, runs, ahead)
	case variant{AVX512, BF16}:
		tileBF16AVX512(t, runs, ahead)
	case variant{AVX512, F32}:
		tileF32AVX512(t, runs, ahead)
	case variant{AVX512, Q8}:
		tileQ8AVX512(t, runs, ahead)
	case variant{AVX2, F16}:
		tileF16AVX2(t, runs, ahead)
	case variant{AVX2, BF16}:
		tileBF16AVX2(t, runs, ahead)
	case variant{AVX2, F32}:
		tileF32AVX2(t, runs, ahead)
	case variant{AVX2, Q8}:
		tileQ8AVX2(t, runs, ahead)
	default:
		tileGo(typ, t, runs)
	}
}

func (k Kernels) tilePairs(t *tile, runs []run, ahead *streams) {
	if hasPairs(k.tier) {
		tilePairsAVX512(t, runs, ahead)
	} else {
		tilePairsGo(t, runs)
	}
}

func (k Kernels) widen(typ Type, floats []float32, stored []byte) {
	switch (variant{k.tier, typ}) {
	case variant{AVX512, F16}:
		widenF16AVX512(floats, stored)
	case variant{AVX512, BF16}:
		widenBF16AVX512(floats, stored)
	case variant{AVX2, F16}:
		widenF16AVX2(floats, stored)
	case variant{AVX2, BF16}:
		widenBF16AVX2(floats, stored)
	default:
		widenGo(typ, floats, stored)
	}
}

func (k Kernels) narrow(typ Type, floats []float32, stored []byte) {
	switch (variant{k.tier, typ}) {
	case variant{AVX512, F16}:
		narrowF16AVX512(floats, stored)
	case variant{AVX512, BF16}:
		narrowBF16AVX512(floats, stored)
	case variant{AVX2, F16}:
		narrowF16AVX2(floats, stored)
	case variant{AVX2, BF16}:
		narrowBF16AVX2(floats, stored)
	default:
		narrowGo(typ, floats, stored)
	}
}

func (k Kernels) dot(x, y []float32) float32 {
	switch k.tier {
	case AVX512:
		return dotAVX512(x, y)
	case AVX2:
		return dotAVX2(x, y)
	default:
		return dotGo(x, y)
	}
}

func (k Kernels) sum(x []float32) float32 {
	switch k.tier {
	case AVX512:
		return sumAVX512(x)
	case AVX2:
		return sumAVX2(x)
	default:
		return sumGo(x)
	}
}

func (k Kernels) affine(dst, x []float32, scale, shift float32) {
	switch k.tier {
	case AVX512:
		affineAVX512(dst, x, scale, shift)
	case AVX2:
		affineAVX2(dst, x, scale, shift)
	default:
		affineGo(dst, x, scale, shift)
	}
}

func (k Kernels) add(dst, x []float32) {
	switch k.tier {
	case AVX512:
		addAVX512(dst, x)
	case AVX2:
		addAVX2(dst, x)
	default:
		addGo(dst, x)
	}
}

func (k Kernels) mul(dst, x []float32) {
	switch k.tier {
	case AVX512:
		mulAVX512(dst, x)
	case AVX2:
		mulAVX2(dst, x)
	default:
		mulGo(dst, x)
	}
}

func (k Kernels) mulAdd(dst, x, y []float32) {
	switch k.tier {
	case AVX512:
		mulAddAVX512(dst, x, y)
	case AVX2:
		mulAddAVX2(dst, x, y)
	default:
		mulAddGo(dst, x, y)
	}
}

func (k Kernels) rotate(x, y, cos, sin []float32) {
	switch k.tier {
	case AVX512:
		rotateAVX512(x, y, cos, sin)
	case AVX2:
		rotateAVX2(x, y, cos, sin)
	default:
		rotateGo(x, y, cos, sin)
	}
}

func (k Kernels) swish(dst, x []float32, linear, cubic float32) {
	switch k.tier {
	case AVX512:
		swishAVX512(dst, x, linear, cubic)
	case AVX2:
		swishAVX2(dst, x, linear, cubic)
	default:
		swishGo(dst, x, linear, cubic)
	}
}

func (k Kernels) gelu(x []float32, series *[7]float32) {
	switch k.tier {
	case AVX512:
		geluAVX512(x, series)
	case AVX2:
		geluAVX2(x, series)
	default:
		geluGo(x, series)
	}
}

func (k Kernels) softCap(x []float32, rate, limit, bound float32) {
	switch k.tier {
	case AVX512:
		softCapAVX512(x, rate, limit, bound)
	case AVX2:
		softCapAVX2(x, rate, limit, bound)
	default:
		softCapGo(x, rate, limit, bound)
	}
}

func (k Kernels) clamp(x []float32, low, high float32) {
	switch k.tier {
	case AVX512:
		clampAVX512(x, low, high)
	case AVX2:
		clampAVX2(x, low, high)
	default:
		clampGo(x, low, high)
	}
}

func (k Kernels) transposeStrip(t *transposition) {
	switch {
	case k.Tier() == Go:
		transposeStripGo(t)
	case t.size == 1:
		transpose8AVX2(t)
	case t.size == 2:
		transpose16AVX2(t)
	default:
		transpose32AVX2(t)
	}
}

func (k Kernels) delta(d *deltaStep) {
	switch k.tier {
	case AVX512:
		deltaAVX512(d)
	case AVX2:
		deltaAVX2(d)
	default:
		deltaGo(d)
	}
}

func (k Kernels) softmax(stats []Stat, scores []float32, stride, width int) {
	switch k.tier {
	case AVX512:
		softmaxAVX512(stats, scores, stride, width)
	case AVX2:
		softmaxAVX2(stats, scores, stride, width)
	default:
		softmaxGo(stats, scores, stride, width)
	}
}

func (k Kernels) merge(stats []Stat, sums []float32, moreStats []Stat, moreSums []float32, width int) {
	switch k.tier {
	case AVX512:
		mergeAVX512(stats, sums, moreStats, moreSums, width)
	case AVX2:
		mergeAVX2(stats, sums, moreStats, moreSums, width)
	default:
		mergeGo(stats, sums, moreStats, moreSums, width)
	}
}

func (k Kernels) scan(x []float32, floor float32, mask uint32) int {
	if k.Tier() == Go {
		return scanGo(x, floor, mask)
	}
	return scanAVX2(x, floor, mask)
}
