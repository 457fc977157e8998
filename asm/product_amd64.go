package asm

// The choice among the kernels of quantized products, and their stubs.

// The rows in a tile of a batch.
const batchRowsAVX2, batchRowsAVX512 = BatchRows / 2, BatchRows

// batched returns how many of a product's rows go in tiles.
func (k Kernels) batched(p *product) int {
	rows, s := p.rows, p.summing
	switch {
	case k.Tier() == Go, s > whole8, k.byRows(p):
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

// byRows reports whether the row kernel knows a product's coding, and is the faster. It unpacks the codes again
// for each row, so the more that costs, the fewer rows it takes.
func (k Kernels) byRows(p *product) bool {
	if k.tier != AVX2 || k.dotProducts {
		return false
	}
	switch p.coding {
	case Symmetric8:
		return true
	case Symmetric4, Affine4, Nested4, MXFP4, IQ4NL, IQ4XS:
		return p.rows < batchRowsAVX2
	case Symmetric5, Nested5, Halved6:
		return p.rows == 1
	}
	return false
}

func rowProductAVX2(p *product) {
	if p.to-p.from == TileLanes {
		rowProductWholeAVX2(p)
	} else {
		rowProductHalfAVX2(p)
	}
}

func (k Kernels) product(p *product) {
	switch {
	case k.byRows(p):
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
func rowProductWholeAVX2(p *product)

//go:noescape
func rowProductHalfAVX2(p *product)

//go:noescape
func productAVX2VNNI(p *product)

//go:noescape
func productAVX512(p *product)

//go:noescape
func productAVX512VNNI(p *product)

//go:noescape
func quantizeAVX2(groups []inputGroup, stride int, x []float32, xStride int)
