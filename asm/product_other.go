//go:build !amd64 && !arm64

package asm

func (Kernels) product(p *product) { productGo(p) }

func (Kernels) quantize(groups []inputGroup, stride int, x []float32) { quantizeGo(groups, stride, x) }
