package asm

import "golang.org/x/sys/cpu"

// The choice among the kernels of quantized products, and their stubs.

// leastBatch is the fewest rows that make up for rearranging the codes for SMMLA, by the count of instructions.
const leastBatch = 8

// batched returns how many of a product's rows go through SMMLA in twos.
func (k Kernels) batched(p *product) int {
	if !k.dotProducts || !hasI8MM || p.summing > whole8 || p.rows < leastBatch {
		return 0
	}
	return p.rows - p.rows%2
}

var hasI8MM = cpu.ARM64.HasI8MM

func (k Kernels) product(p *product) {
	switch {
	case k.tier != NEON:
		productGo(p)
	case k.dotProducts:
		productNEONDot(p)
	default:
		productNEON(p)
	}
}

func (k Kernels) quantize(groups []inputGroup, stride int, x []float32, xStride int) {
	if k.tier == NEON {
		quantizeNEON(groups, stride, x, xStride)
	} else {
		quantizeGo(groups, stride, x, xStride)
	}
}

//go:noescape
func productNEON(p *product)

//go:noescape
func productNEONDot(p *product)

//go:noescape
func quantizeNEON(groups []inputGroup, stride int, x []float32, xStride int)
