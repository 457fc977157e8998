package asm

import "unsafe"

// Scores, weighted values and matrix products are one kernel, the tile:
//
//	c[row][lane] += Σ a[row][k] · b[k][lane], for k in rising order
//
// The lanes are tokens for scores, dimensions for values and output channels
// for matrices. Nothing is ever summed across lanes or rows, which is why one
// row and five hundred give the same bits.
const (
	// TileRows is the most rows that the attention kernels take at once.
	TileRows = 6
	// TileLanes is the width of a tile, and of a Matrix's panels.
	TileLanes = tileStrips * stripLanes

	// A strip is 16 adjacent lanes: one AVX-512 vector, two of AVX2 or four of NEON.
	tileStrips = 4
	stripLanes = 16
)

// tile holds the kernel's arguments. Strides are in bytes.
type tile struct {
	a       unsafe.Pointer // float32
	aStride int
	bStride int
	c       unsafe.Pointer // float32
	cStride int
	// cStrip is the distance between strips in c. If it is less than a strip's width
	// they overlap, and each overwrites the surplus lanes of the one before.
	cStrip int
	rows   int
	// spareStrips is 0, or 2 if nobody reads the last two strips of c. The kernel may then skip them.
	spareStrips int
	resume      bool // add to c instead of starting at zero
}

// run is a range of k over which b lies at a constant stride: one block of
// the cache, or part of a panel of weights.
type run struct {
	strips [tileStrips]unsafe.Pointer
	first  int // k of the run's first row of b
	depth  int // at least 1
	// following has the byte offsets from strips 0 and 2 to those of the run that attention reads next,
	// which x86 prefetches to the L1 cache. With 16-bit types and blocks of 32 tokens or more,
	// strips 1 and 3 lie in the same cache lines.
	following [2]int
}

// precede records where strips 0 and 2 of the following run are.
func (r *run) precede(first, third unsafe.Pointer) {
	r.following[0], r.following[1] = int(uintptr(first)-uintptr(r.strips[0])), int(uintptr(third)-uintptr(r.strips[2]))
}

// tileGo is the plain twin of the tile kernel. It is hidden from the race
// detector because it reads unused lanes, as the assembly does; the wrappers
// report the memory that counts.
//
//go:norace
func tileGo(typ Type, t *tile, runs []run) {
	for s := range tileStrips {
		var sums [TileRows][stripLanes]float32
		for r := 0; t.resume && r < t.rows; r++ {
			sums[r] = *t.strip(r, s)
		}
		for i := range runs {
			for k := range runs[i].depth {
				b := widenStrip(typ, unsafe.Add(runs[i].strips[s], k*t.bStride))
				for r := range t.rows {
					a, sum := *(*float32)(unsafe.Add(t.a, r*t.aStride+4*(runs[i].first+k))), &sums[r]
					for lane := range sum {
						sum[lane] += a * b[lane]
					}
				}
			}
		}
		for r := range t.rows {
			*t.strip(r, s) = sums[r]
		}
	}
}

func (t *tile) strip(row, s int) *[stripLanes]float32 {
	return (*[stripLanes]float32)(unsafe.Add(t.c, row*t.cStride+s*t.cStrip))
}

//go:norace
func widenStrip(typ Type, src unsafe.Pointer) (b [stripLanes]float32) {
	switch typ {
	case F16:
		for lane, bits := range (*[stripLanes]uint16)(src) {
			b[lane] = fromF16(bits)
		}
	case BF16:
		for lane, bits := range (*[stripLanes]uint16)(src) {
			b[lane] = fromBF16(bits)
		}
	case F32:
		b = *(*[stripLanes]float32)(src)
	case Q8:
		for lane, code := range (*[stripLanes]int8)(src) {
			b[lane] = float32(code)
		}
	}
	return b
}

// grid returns the address of rows×width floats at the given stride, having
// checked that x holds them.
func grid(x []float32, rows, width, stride int) unsafe.Pointer {
	if rows < 1 || rows > TileRows || stride < 0 {
		panic("asm: a tile has 1 to 6 rows at a positive stride")
	}
	_ = x[(rows-1)*stride+width-1]
	return unsafe.Pointer(&x[0])
}

// span returns the address of x[offset:], having checked that n bytes follow.
func span(x []byte, offset, n int) unsafe.Pointer {
	_ = x[offset+n-1]
	return unsafe.Pointer(&x[offset])
}
