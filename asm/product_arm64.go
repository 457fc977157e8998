package asm

// The choice among the kernels of quantized products, and their stubs.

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

func (k Kernels) quantize(groups []inputGroup, stride int, x []float32) {
	if k.tier == NEON {
		quantizeNEON(groups, stride, x)
	} else {
		quantizeGo(groups, stride, x)
	}
}

//go:noescape
func productNEON(p *product)

//go:noescape
func productNEONDot(p *product)

//go:noescape
func quantizeNEON(groups []inputGroup, stride int, x []float32)
