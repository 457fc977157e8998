package asm

import (
	"unsafe"

	"github.com/quire/quire/internal/race"
)

// A latent head stores only keys, with tokens along the lanes. Values need their dimensions along the lanes, so a
// worker transposes each segment into scratch memory, once for all its query rows. It takes a panel of TileLanes
// dimensions at a time, which stays in the nearest caches while all those rows read it.

// PanelLayout returns the layout that ExtractValues writes: up to TileLanes dimensions of the head's values
// from dim on, no keys, and a segment in one block.
func (l *Layout) PanelLayout(dim int) Layout {
	return Layout{Type: l.Type, BlockSize: Segment, ValueDim: min(TileLanes, l.ValueDim-dim)}
}

// ExtractValues writes the values of a latent head's tokens in [from, to) to a head with the PanelLayout for dim.
// It may write the values of other tokens in their blocks too.
func (k Kernels) ExtractValues(panel, latent *Head, dim, from, to int) {
	checkSegment(from, to)
	size, dims := latent.Type.Size(), panel.ValueDim
	t := transposition{dstStride: panel.valueStride(), srcStride: latent.keyStride(), size: size}
	lanes := transposedBytes / size
	if latent.BlockSize >= lanes {
		t.rows = dims / transposedRows * transposedRows
	}
	memory, _ := panel.locate(from)
	if latent.Type == Q8 {
		_, scales := panel.scales(memory)
		latent.gatherScales(scales, 0, from, to)
	}
	for at := from; at < to; {
		keys, slot := latent.locate(at)
		n := min(to-at, latent.BlockSize-slot)
		race.Read(keys[slot*size:][:n*size]) // The first dimension stands for all.
		src := keys[dim*t.srcStride:][:dims*t.srcStride]
		dst := panel.value(memory, at%Segment-slot)[:latent.BlockSize*t.dstStride]
		for first := slot / lanes * lanes; t.rows > 0 && first < slot+n; first += lanes {
			t.dst, t.src = unsafe.Pointer(&dst[first*t.dstStride]), unsafe.Pointer(&src[first*size])
			k.transposeStrip(&t)
		}
		if t.rows < dims {
			transpose(latent.Type, dst[slot*t.dstStride+t.rows*size:], t.dstStride/size,
				src[t.rows*t.srcStride+slot*size:], latent.BlockSize, dims-t.rows, n)
		}
		at += n
	}
}

// The transposing kernel takes a strip of transposedBytes from each of a multiple of transposedRows rows.
const transposedBytes, transposedRows = 16, 16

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
