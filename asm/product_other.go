//go:build !amd64 && !arm64

package asm

func (Kernels) product(p *product) { productGo(p) }

func (Kernels) quantize(groups []inputGroup, stride int, x []float32, xStride int) {
	quantizeGo(groups, stride, x, xStride)
}

func (Kernels) batched(*product) int { return 0 }
