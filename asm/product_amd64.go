package asm

// The choice among the kernels of quantized products, and their stubs.

func (k Kernels) product(p *product) {
	switch k {
	case (Kernels{AVX512, true}):
		productAVX512VNNI(p)
	case (Kernels{AVX512, false}):
		productAVX512(p)
	case (Kernels{AVX2, true}):
		productAVX2VNNI(p)
	case (Kernels{AVX2, false}):
		productAVX2(p)
	default:
		productGo(p)
	}
}

func (k Kernels) quantize(groups []inputGroup, stride int, x []float32) {
	switch k.tier {
	case AVX512, AVX2:
		quantizeAVX2(groups, stride, x)
	default:
		quantizeGo(groups, stride, x)
	}
}

//go:noescape
func productAVX2(p *product)

//go:noescape
func productAVX2VNNI(p *product)

//go:noescape
func productAVX512(p *product)

//go:noescape
func productAVX512VNNI(p *product)

//go:noescape
func quantizeAVX2(groups []inputGroup, stride int, x []float32)
