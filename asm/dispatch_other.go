//go:build !amd64 && !arm64

package asm

func assemblyTiers() []Tier { return nil }

func hasDotProducts(Tier) bool { return false }

func (Kernels) tile(typ Type, t *tile, runs []run, _ *streams) { tileGo(typ, t, runs) }

func hasPairs(Tier) bool { return false }

func (Kernels) tilePairs(t *tile, runs []run, _ *streams) { tilePairsGo(t, runs) }

func (Kernels) widen(typ Type, floats []float32, stored []byte) { widenGo(typ, floats, stored) }

func (Kernels) narrow(typ Type, floats []float32, stored []byte) { narrowGo(typ, floats, stored) }

func (Kernels) dot(x, y []float32) float32 { return dotGo(x, y) }

func (Kernels) sum(x []float32) float32 { return sumGo(x) }

func (Kernels) affine(dst, x []float32, scale, shift float32) { affineGo(dst, x, scale, shift) }

func (Kernels) add(dst, x []float32) { addGo(dst, x) }

func (Kernels) mul(dst, x []float32) { mulGo(dst, x) }

func (Kernels) mulAdd(dst, x, y []float32) { mulAddGo(dst, x, y) }

func (Kernels) rotate(x, y, cos, sin []float32) { rotateGo(x, y, cos, sin) }

func (Kernels) swish(dst, x []float32, linear, cubic float32) { swishGo(dst, x, linear, cubic) }

func (Kernels) gelu(x []float32, series *[7]float32) { geluGo(x, series) }

func (Kernels) softCap(x []float32, rate, limit, bound float32) { softCapGo(x, rate, limit, bound) }

func (Kernels) clamp(x []float32, low, high float32) { clampGo(x, low, high) }

func (Kernels) transposeStrip(t *transposition) { transposeStripGo(t) }

func (Kernels) delta(d *deltaStep) { deltaGo(d) }

func (Kernels) softmax(stats []Stat, scores []float32, stride, width int) {
	softmaxGo(stats, scores, stride, width)
}

func (Kernels) merge(stats []Stat, sums []float32, moreStats []Stat, moreSums []float32, width int) {
	mergeGo(stats, sums, moreStats, moreSums, width)
}

func prefetch([]float32) {}

func (Kernels) scan(x []float32, floor float32, mask uint32) int { return scanGo(x, floor, mask) }
