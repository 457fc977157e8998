package asm

// The choice among the kernels of quantized products, and their stubs.

// The rows in a tile of a batch.
const batchRowsAVX2, batchRowsAVX512 = BatchRows / 2, BatchRows

// batched returns how many of the rows go in tiles, for a format.
func (k Kernels) batched(rows int, f *format) int {
	switch s := f.summing; {
	case k.byRows(f) && f.bits == 8:
		return 0
	case k.Tier() == Go, s > whole8:
		return 0
	case !k.dotProducts && s == whole5:
		return 0
	case !k.dotProducts && s == whole8 && (k.tier == AVX512 || rows < 2*batchRowsAVX2):
		return 0 // One tile does not make up for stashing its masks.
	case k.tier == AVX512:
		return rows - rows%batchRowsAVX512
	}
	return rows - rows%batchRowsAVX2
}

// byRows reports whether rowProductAVX2 knows a format, and suits the processor.
func (k Kernels) byRows(f *format) bool {
	return k.tier == AVX2 && !k.dotProducts && !f.hasLevels && (f.bits == 4 || f.bits == 8)
}

func (k Kernels) product(p *product) {
	switch {
	case k.byRows(&p.format) && !p.batched:
		rowProductAVX2(p)
	case k.tier == AVX512 && k.dotProducts:
		productAVX512VNNI(p)
	case k.tier == AVX512:
		productAVX512(p)
	case k.tier == AVX2 && k.dotProducts:
		productAVX2VNNI(p)
	case k.tier == AVX2:
		productAVX2(p)
	default:
		productGo(p)
	}
}

func (k Kernels) quantize(groups []inputGroup, stride int, x []float32, xStride int) {
	switch k.tier {
	case AVX512, AVX2:
		quantizeAVX2(groups, stride, x, xStride)
	default:
		quantizeGo(groups, stride, x, xStride)
	}
}

//go:noescape
func productAVX2(p *product)

//go:noescape
func rowProductAVX2(p *product)

//go:noescape
func productAVX2VNNI(p *product)

//go:noescape
func productAVX512(p *product)

//go:noescape
func productAVX512VNNI(p *product)

//go:noescape
func quantizeAVX2(groups []inputGroup, stride int, x []float32, xStride int)
