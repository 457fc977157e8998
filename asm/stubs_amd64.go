package asm

// The assembly kernels. Each is described at its twin, whose name ends in Go.

//go:noescape
func tileF16AVX2(t *tile, runs []run, ahead *streams)

//go:noescape
func tileF16AVX512(t *tile, runs []run, ahead *streams)

//go:noescape
func tileBF16AVX2(t *tile, runs []run, ahead *streams)

//go:noescape
func tileBF16AVX512(t *tile, runs []run, ahead *streams)

//go:noescape
func tileF32AVX2(t *tile, runs []run, ahead *streams)

//go:noescape
func tileF32AVX512(t *tile, runs []run, ahead *streams)

//go:noescape
func tileQ8AVX2(t *tile, runs []run, ahead *streams)

//go:noescape
func tileQ8AVX512(t *tile, runs []run, ahead *streams)

//go:noescape
func dotAVX2(x, y []float32) float32

//go:noescape
func dotAVX512(x, y []float32) float32

//go:noescape
func sumAVX2(x []float32) float32

//go:noescape
func sumAVX512(x []float32) float32

//go:noescape
func affineAVX2(dst, x []float32, scale, shift float32)

//go:noescape
func affineAVX512(dst, x []float32, scale, shift float32)

//go:noescape
func addAVX2(dst, x []float32)

//go:noescape
func addAVX512(dst, x []float32)

//go:noescape
func mulAVX2(dst, x []float32)

//go:noescape
func mulAVX512(dst, x []float32)

//go:noescape
func mulAddAVX2(dst, x, y []float32)

//go:noescape
func mulAddAVX512(dst, x, y []float32)

//go:noescape
func rotateAVX2(x, y, cos, sin []float32)

//go:noescape
func rotateAVX512(x, y, cos, sin []float32)

//go:noescape
func swishAVX2(dst, x []float32, linear, cubic float32)

//go:noescape
func swishAVX512(dst, x []float32, linear, cubic float32)

//go:noescape
func geluAVX2(x []float32, series *[7]float32)

//go:noescape
func geluAVX512(x []float32, series *[7]float32)

//go:noescape
func softCapAVX2(x []float32, rate, limit, bound float32)

//go:noescape
func softCapAVX512(x []float32, rate, limit, bound float32)

//go:noescape
func clampAVX2(x []float32, low, high float32)

//go:noescape
func clampAVX512(x []float32, low, high float32)

//go:noescape
func transpose8AVX2(t *transposition)

//go:noescape
func transpose16AVX2(t *transposition)

//go:noescape
func transpose32AVX2(t *transposition)

//go:noescape
func deltaAVX2(d *deltaStep)

//go:noescape
func deltaAVX512(d *deltaStep)

//go:noescape
func softmaxAVX2(stats []Stat, scores []float32, stride, width int)

//go:noescape
func softmaxAVX512(stats []Stat, scores []float32, stride, width int)

//go:noescape
func mergeAVX2(stats []Stat, sums []float32, moreStats []Stat, moreSums []float32, width int)

//go:noescape
func mergeAVX512(stats []Stat, sums []float32, moreStats []Stat, moreSums []float32, width int)

//go:noescape
func widenF16AVX2(floats []float32, stored []byte)

//go:noescape
func widenF16AVX512(floats []float32, stored []byte)

//go:noescape
func widenBF16AVX2(floats []float32, stored []byte)

//go:noescape
func widenBF16AVX512(floats []float32, stored []byte)

//go:noescape
func narrowF16AVX2(floats []float32, stored []byte)

//go:noescape
func narrowF16AVX512(floats []float32, stored []byte)

//go:noescape
func narrowBF16AVX2(floats []float32, stored []byte)

//go:noescape
func narrowBF16AVX512(floats []float32, stored []byte)

//go:noescape
func prefetch(x []float32)

//go:noescape
func scanAVX2(x []float32, floor float32, mask uint32) int

//go:noescape
func tilePairsAVX512(t *tile, runs []run, ahead *streams)
