package asm

import (
	"unsafe"

	"github.com/quire/quire/internal/race"
)

// A latent head stores only keys, with tokens along the lanes. Values need their dimensions along the
// lanes, so a worker transposes each segment into scratch memory, once for up to 96 query rows.

// ValueLayout returns the layout that ExtractValues writes: the head's values, and no keys.
func (l *Layout) ValueLayout() Layout {
	return Layout{Type: l.Type, BlockSize: l.BlockSize, ValueDim: l.ValueDim}
}

// ExtractValues writes the values of n slots of a latent head's memory to the same slots of dst, which has
// the ValueLayout. It may write the values of neighbouring slots too.
func (k Kernels) ExtractValues(l *Layout, dst, src []byte, slot, n int) {
	values := l.ValueLayout()
	dst, src = dst[:values.Bytes()], src[:l.Bytes()]
	size, stride := l.Type.Size(), values.valueStride()
	race.Read(src[slot*size:][:n*size]) // The first dimension stands for all.
	if l.Type == Q8 {
		_, to := values.scales(dst)
		from, _ := l.scales(src)
		copy(to[slot:][:n], from[slot:])
	}

	done := 0 // dimensions
	if lanes := transposedBytes / size; l.BlockSize >= lanes && l.ValueDim >= transposedRows {
		done = l.ValueDim / transposedRows * transposedRows
		t := transposition{dstStride: stride, srcStride: l.keyStride(), size: size}
		for dim := 0; dim < done; dim += transposedDims {
			t.rows = min(transposedDims, done-dim)
			for first := slot / lanes * lanes; first < slot+n; first += lanes {
				t.dst = unsafe.Pointer(&dst[first*stride+dim*size])
				t.src = unsafe.Pointer(&src[dim*t.srcStride+first*size])
				k.transposeStrip(&t)
			}
		}
	}
	if done < l.ValueDim {
		transpose(l.Type, dst[slot*stride+done*size:], stride/size,
			src[done*l.keyStride()+slot*size:], l.BlockSize, l.ValueDim-done, n)
	}
}

// The transposing kernel takes a strip of transposedBytes from each of a multiple of transposedRows rows.
const transposedBytes, transposedRows = 16, 16

// transposedDims is how many dimensions of a block stay in the first-level cache while all its strips are taken.
const transposedDims = 128

// transposition holds the arguments of transposeStripGo. Strides are in bytes.
type transposition struct {
	dst, src             unsafe.Pointer
	dstStride, srcStride int
	rows                 int
	size                 int // of a number
}

// transposeStripGo makes each column of the strip a row of dst. Like tileGo it is hidden from the race
// detector, since it reads unused slots.
//
//go:norace
func transposeStripGo(t *transposition) {
	for column := range transposedBytes / t.size {
		dst, src := unsafe.Add(t.dst, column*t.dstStride), unsafe.Add(t.src, column*t.size)
		for row := range t.rows {
			for b := range t.size {
				*(*byte)(unsafe.Add(dst, row*t.size+b)) = *(*byte)(unsafe.Add(src, row*t.srcStride+b))
			}
		}
	}
}
