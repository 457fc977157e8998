package asm

// The assembly kernels. Each is described at its twin, whose name ends in Go.

//go:noescape
func tileF16NEON(t *tile, runs []run, ahead *streams)

//go:noescape
func tileBF16NEON(t *tile, runs []run, ahead *streams)

//go:noescape
func tileF32NEON(t *tile, runs []run, ahead *streams)

//go:noescape
func tileQ8NEON(t *tile, runs []run, ahead *streams)

//go:noescape
func dotNEON(x, y []float32) float32

//go:noescape
func sumNEON(x []float32) float32

//go:noescape
func affineNEON(dst, x []float32, scale, shift float32)

//go:noescape
func addNEON(dst, x []float32)

//go:noescape
func mulNEON(dst, x []float32)

//go:noescape
func mulAddNEON(dst, x, y []float32)

//go:noescape
func rotateNEON(x, y, cos, sin []float32)

//go:noescape
func swishNEON(dst, x []float32, linear, cubic float32)

//go:noescape
func geluNEON(x []float32, series *[7]float32)

//go:noescape
func softCapNEON(x []float32, rate, limit, bound float32)

//go:noescape
func clampNEON(x []float32, low, high float32)

//go:noescape
func transpose8NEON(t *transposition)

//go:noescape
func transpose16NEON(t *transposition)

//go:noescape
func transpose32NEON(t *transposition)

//go:noescape
func deltaNEON(d *deltaStep)

//go:noescape
func softmaxNEON(stats []Stat, scores []float32, stride, width int)

//go:noescape
func mergeNEON(stats []Stat, sums []float32, moreStats []Stat, moreSums []float32, width int)

//go:noescape
func widenF16NEON(floats []float32, stored []byte)

//go:noescape
func widenBF16NEON(floats []float32, stored []byte)

//go:noescape
func narrowF16NEON(floats []float32, stored []byte)

//go:noescape
func narrowBF16NEON(floats []float32, stored []byte)

//go:noescape
func prefetch(x []float32)

//go:noescape
func scanNEON(x []float32, floor float32, mask uint32) int
