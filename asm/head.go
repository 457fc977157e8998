package asm

import (
	"math/bits"

	"github.com/quire/quire/internal/race"
)

// MaxHeadDim is the largest key or value size.
const MaxHeadDim = 512

// Layout is how one KV head lies in a block: its keys as [KeyDim][BlockSize],
// so that tokens run along the vector lanes, then its values as
// [BlockSize][ValueDim rounded up to 16].
type Layout struct {
	Type      Type
	BlockSize int // a power of two, at least 4
	KeyDim    int
	ValueDim  int
}

// Bytes returns a head's share of a block, in whole cache lines.
func (l *Layout) Bytes() int { return roundUp(l.keyBytes()+l.BlockSize*l.valueStride(), 64) }

// SumWidth returns the length of a row of weighted sums: ValueDim in whole tiles.
func (l *Layout) SumWidth() int { return roundUp(l.ValueDim, TileLanes) }

func (l *Layout) keyStride() int   { return l.BlockSize * l.Type.Size() }
func (l *Layout) keyBytes() int    { return l.KeyDim * l.keyStride() }
func (l *Layout) valueStride() int { return roundUp(l.ValueDim, stripLanes) * l.Type.Size() }

// CopySlots copies the first slots of a head. It leaves the later ones unread,
// since their owner may be writing them.
func (l *Layout) CopySlots(dst, src []byte, slots int) {
	for at := 0; at < l.keyBytes(); at += l.keyStride() {
		copy(dst[at:], src[at:][:slots*l.Type.Size()])
	}
	copy(dst[l.keyBytes():], src[l.keyBytes():][:slots*l.valueStride()])
}

// Head is one KV head of one sequence. Its tokens are named by cache index.
type Head struct {
	Layout
	Blocks [][]byte
	Offset int // of the head in each block, a multiple of 4
	// Next, if known, is the head that will be read after this one, in the same
	// layout. Its first keys are prefetched.
	Next *Head
}

// locate returns the head's memory in a token's block, and the token's slot.
func (h *Head) locate(index int) (memory []byte, slot int) {
	return h.Blocks[index>>bits.TrailingZeros(uint(h.BlockSize))][h.Offset:], index & (h.BlockSize - 1)
}

// reportRead tells the race detector of the tokens in a range. Their values
// stand for their keys too, since whoever writes one writes both.
func (h *Head) reportRead(from, to int) {
	for race.Enabled && from < to {
		memory, slot := h.locate(from)
		n := min(to-from, h.BlockSize-slot)
		race.Read(memory[h.keyBytes()+slot*h.valueStride():][:n*h.valueStride()])
		from += n
	}
}

// Store rounds a token's key and value to the head's type and writes them.
func (k Kernels) Store(h *Head, index int, key, value []float32) {
	memory, slot := h.locate(index)
	var rounded [MaxHeadDim]uint32
	k.Narrow(as[byte](rounded[:]), key[:h.KeyDim], h.Type)
	transpose(h.Type, memory[slot*h.Type.Size():], h.BlockSize, as[byte](rounded[:]), 0, 1, h.KeyDim)
	k.Narrow(memory[h.keyBytes()+slot*h.valueStride():], value[:h.ValueDim], h.Type)
}

// Load reads a token's key and value as they were stored.
func (k Kernels) Load(h *Head, index int, key, value []float32) {
	memory, slot := h.locate(index)
	var rounded [MaxHeadDim]uint32
	transpose(h.Type, as[byte](rounded[:]), 0, memory[slot*h.Type.Size():], h.BlockSize, h.KeyDim, 1)
	k.Widen(key[:h.KeyDim], as[byte](rounded[:]), h.Type)
	k.Widen(value[:h.ValueDim], memory[h.keyBytes()+slot*h.valueStride():], h.Type)
}
