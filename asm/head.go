package asm

import (
	"math/bits"
	"unsafe"

	"github.com/quire/quire/internal/race"
)

// MaxHeadDim is the largest key or value size.
const MaxHeadDim = 1024

// Layout is how one KV head lies in a block: its keys as [KeyDim][BlockSize],
// so that tokens run along the vector lanes, then its values as
// [BlockSize][ValueDim rounded up to 16], then under Q8 their scales.
type Layout struct {
	Type      Type
	BlockSize int // a power of two, at least 4
	KeyDim    int
	ValueDim  int
	// Latent says that a value is the first ValueDim numbers of its key. Only keys are stored.
	Latent bool
}

// Bytes returns the size of one head in a block, rounded up to whole cache lines.
func (l *Layout) Bytes() int { return roundUp(l.numberBytes()+l.scaleBytes(), 64) }

// SumWidth returns the length of a row of weighted sums: ValueDim in whole tiles.
func (l *Layout) SumWidth() int { return roundUp(l.ValueDim, TileLanes) }

func (l *Layout) keyStride() int   { return l.BlockSize * l.Type.Size() }
func (l *Layout) keyBytes() int    { return l.KeyDim * l.keyStride() }
func (l *Layout) valueStride() int { return roundUp(l.ValueDim, stripLanes) * l.Type.Size() }

func (l *Layout) numberBytes() int {
	if l.Latent { // The last strip of a narrow block runs past the keys.
		return l.keyBytes() + max(stripLanes-l.BlockSize, 0)*l.Type.Size()
	}
	return l.keyBytes() + l.BlockSize*l.valueStride()
}

// value returns a head's memory from a slot's value on.
func (l *Layout) value(memory []byte, slot int) []byte {
	return memory[l.keyBytes()+slot*l.valueStride():]
}

// CopySlots copies n slots of a head from slot from of src to slot to of dst,
// which may overlap. It touches no other slot, since its owner may be writing
// it, and no padding.
func (l *Layout) CopySlots(dst []byte, to int, src []byte, from, n int) {
	size, keyBytes, valueStride := l.Type.Size(), l.keyBytes(), l.valueStride()
	if l.Type == Q8 {
		dstKeys, dstValues := l.scales(dst)
		srcKeys, srcValues := l.scales(src)
		copy(dstKeys[to:][:n], srcKeys[from:])
		copy(dstValues[to:][:n], srcValues[from:])
	}
	if n == l.BlockSize {
		copy(dst[:keyBytes], src)
	} else {
		for at := 0; at < keyBytes; at += l.keyStride() {
			copy(dst[at+to*size:][:n*size], src[at+from*size:])
		}
	}
	if l.Latent {
		return
	}
	dst, src = l.value(dst, to)[:n*valueStride], l.value(src, from)[:n*valueStride]
	if valueStride == l.ValueDim*size {
		copy(dst, src)
		return
	}
	for i := range n {
		if to > from { // Backwards, in case they overlap.
			i = n - 1 - i
		}
		copy(dst[i*valueStride:][:l.ValueDim*size], src[i*valueStride:])
	}
}

// Head is one KV head of one sequence. Its tokens are named by cache index.
type Head struct {
	Layout
	Blocks  [][]byte
	Offset  int        // of the head in each block, a multiple of 4
	Ahead   *Lookahead // optional
	Scratch *Scratch   // without it, attention to a Q8 head allocates
}

// locate returns the head's memory in a token's block, and the token's slot.
func (h *Head) locate(index int) (memory []byte, slot int) {
	return h.Blocks[index>>bits.TrailingZeros(uint(h.BlockSize))][h.Offset:], index & (h.BlockSize - 1)
}

// memory returns the head's address in a token's block, having checked that the given bytes follow.
func (h *Head) memory(index, bytes int) unsafe.Pointer {
	return span(h.Blocks[index>>(bits.TrailingZeros(uint(h.BlockSize))&63)], h.Offset, bytes)
}

// reportRead tells the race detector of the tokens in a range. Their values
// stand for their keys too, since whoever writes one writes both.
func (h *Head) reportRead(from, to int) {
	for race.Enabled && from < to {
		memory, slot := h.locate(from)
		n := min(to-from, h.BlockSize-slot)
		race.Read(h.value(memory, slot)[:n*h.valueStride()])
		from += n
	}
}

// Store rounds a token's key and value to the head's type and writes them. A latent head takes no value.
func (k Kernels) Store(h *Head, index int, key, value []float32) {
	memory, slot := h.locate(index)
	k.storeKey(&h.Layout, memory, slot, key[:h.KeyDim])
	if !h.Latent {
		k.encode(h.value(memory, slot), value[:h.ValueDim], h.Type, h.scale(memory, h.BlockSize+slot))
	}
}

// Load reads a token's key and value as they were stored.
func (k Kernels) Load(h *Head, index int, key, value []float32) {
	memory, slot := h.locate(index)
	k.loadKey(&h.Layout, memory, slot, key[:h.KeyDim])
	if h.Latent {
		copy(value[:h.ValueDim], key)
	} else {
		k.decode(value[:h.ValueDim], h.value(memory, slot), h.Type, h.scale(memory, h.BlockSize+slot))
	}
}

// RotateKey applies RoPE to the key in a slot of a head's memory. With interleaved
// the pairs are neighbours; otherwise they are len(cos) apart.
func (k Kernels) RotateKey(l *Layout, memory []byte, slot int, cos, sin []float32, interleaved bool) {
	var stored, split [MaxHeadDim]float32
	pairs := len(cos)
	key := stored[:l.KeyDim:l.KeyDim] // All of it, since under Q8 its scale may change.
	k.loadKey(l, memory, slot, key)
	if interleaved {
		for i := range pairs {
			split[i], split[pairs+i] = key[2*i], key[2*i+1]
		}
		k.RoPE(split[:], cos, sin)
		for i := range pairs {
			key[2*i], key[2*i+1] = split[i], split[pairs+i]
		}
	} else {
		k.RoPE(key, cos, sin)
	}
	k.storeKey(l, memory, slot, key)
}

func (k Kernels) storeKey(l *Layout, memory []byte, slot int, key []float32) {
	rounded := make([]uint32, MaxHeadDim/4) // Most keys fit, and the stack is cleared for each.
	if len(key) > len(rounded) {
		rounded = make([]uint32, MaxHeadDim)
	}
	k.encode(as[byte](rounded), key, l.Type, l.scale(memory, slot))
	transpose(l.Type, memory[slot*l.Type.Size():], l.BlockSize, as[byte](rounded), 0, 1, len(key))
}

func (k Kernels) loadKey(l *Layout, memory []byte, slot int, key []float32) {
	var rounded [MaxHeadDim]uint32
	transpose(l.Type, as[byte](rounded[:]), 0, memory[slot*l.Type.Size():], l.BlockSize, len(key), 1)
	k.decode(key, as[byte](rounded[:]), l.Type, l.scale(memory, slot))
}

// encode rounds a key or a value. Only Q8 has a scale.
func (k Kernels) encode(stored []byte, x []float32, typ Type, scale *float32) {
	if typ == Q8 {
		*scale = toCodes(signed(stored[:len(x)]), x)
	} else {
		k.Narrow(stored, x, typ)
	}
}

func (k Kernels) decode(x []float32, stored []byte, typ Type, scale *float32) {
	if typ == Q8 {
		fromCodes(x, stored, *scale)
	} else {
		k.Widen(x, stored, typ)
	}
}
