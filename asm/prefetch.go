package asm

import (
	"math/bits"
	"unsafe"
)

// Prefetch asks the processor to start loading x. It changes nothing.
func Prefetch(x []float32) { prefetch(x) }

// piece is the number of tokens that one run prefetches.
const piece = TileLanes / 2

// route is the order in which attention reads memory: a range's keys, its
// values, the next segment's keys. The processor cannot foresee it, as blocks
// lie anywhere. Staying only two pieces ahead keeps what arrives in the
// first-level cache, which is a fifth faster than a segment's lead.
type route struct {
	head               *Head
	from, to           int // in whole tiles
	shift, mask        int
	keyBytes           int
	keyStep, valueStep int // bytes per token
}

func (r *route) follow(from, to int) {
	h := r.head
	r.from, r.to = from&^(TileLanes-1), roundUp(to, TileLanes)
	r.shift, r.mask = bits.TrailingZeros(uint(h.BlockSize)), h.BlockSize-1
	r.keyBytes, r.keyStep, r.valueStep = h.keyBytes(), h.KeyDim*h.Type.Size(), h.valueStride()
}

// afterKeys returns what is read two pieces after the keys at index.
func (r *route) afterKeys(index int) uintptr {
	if index += TileLanes; index < r.to {
		return r.keys(r.head, index)
	}
	return r.values(index - r.to + r.from)
}

// afterValues returns what is read two pieces after the values at index.
func (r *route) afterValues(index int) uintptr {
	if index += TileLanes; index < r.to {
		return r.values(index)
	}
	return r.laterKeys(index, index-r.to)
}

// laterKeys returns the keys at index, or beyond the table the next head's at another.
func (r *route) laterKeys(index, otherwise int) uintptr {
	if h := r.head; index>>r.shift >= len(h.Blocks) && h.Next != nil && len(h.Next.Blocks) > 0 {
		return r.keys(h.Next, otherwise)
	}
	return r.keys(r.head, index)
}

func (r *route) keys(h *Head, index int) uintptr {
	return r.block(h, index) + uintptr(index&r.mask*r.keyStep)
}

func (r *route) values(index int) uintptr {
	return r.block(r.head, index) + uintptr(r.keyBytes+index&r.mask*r.valueStep)
}

// block returns where a head lies in a token's block, or beyond the table in the last.
func (r *route) block(h *Head, index int) uintptr {
	block := h.Blocks[min(index>>(r.shift&63), len(h.Blocks)-1)]
	return uintptr(unsafe.Pointer(unsafe.SliceData(block))) + uintptr(h.Offset)
}
