package asm

import (
	"encoding/binary"
	"math"
)

// Coding says how the integer codes of a quantized Matrix stand for weights.
// The number in its name is the bits of a code.
type Coding uint8

// The codings, in terms of the fields of a Group.
const (
	Floats Coding = iota // not quantized

	Symmetric4 // Scale · (code − 8)
	Symmetric5 // Scale · (code − 16)
	Symmetric8 // Scale · (code − 128)
	Affine4    // Scale · code + Base
	Affine5
	Nested4 // Scale · Factors[0] · code + Base · Factors[1]
	Nested5
	Halved6 // Scale · int8(Factors[half of the group]) · (code − 32)
)

const (
	// GroupSize is the number of weights in a Group. It divides a quantized matrix's In.
	GroupSize = 32
	// nestGroups is how many groups share Scale and Base in the nested and halved codings.
	nestGroups = 8
)

// Group is consecutive weights of one output.
type Group struct {
	Codes       [GroupSize / 4]uint32 // a byte each, the first in the lowest
	Scale, Base uint16                // f16
	Factors     [2]byte
}

type scaling int

const (
	symmetric scaling = iota
	affine
	nested
	halved
)

// format is the memory layout of a coding within a panel. A quad is 4 consecutive codes of one output.
// Each strip has, for every group, as many planes of [16 lanes][4]byte as a code has bits. With 8 bits,
// plane q is quad q as signed bytes. Otherwise plane q < 4 has the low nibbles of quads q and q+4,
// and the other planes have the higher bits, lowest quad first.
//
// The panel's scales come in nests (GGUF's super-blocks), each a header and then up to nestGroups groups:
//
//	header   Scale and Base as [TileLanes]f16, where the nest shares them
//	group    Scale and Base likewise, or else Factors as [2][TileLanes]byte
type format struct {
	bits        int
	scaling     scaling
	headerBytes int
	groupBytes  int // of scales
}

const (
	planeBytes  = 4 * stripLanes
	halvesBytes = 2 * TileLanes // of a row of f16

	nibbles = 0x0f0f0f0f
	signs   = 0x80808080
)

var formats = [...]format{
	Symmetric4: {4, symmetric, 0, halvesBytes},
	Symmetric5: {5, symmetric, 0, halvesBytes},
	Symmetric8: {8, symmetric, 0, halvesBytes},
	Affine4:    {4, affine, 0, 2 * halvesBytes},
	Affine5:    {5, affine, 0, 2 * halvesBytes},
	Nested4:    {4, nested, 2 * halvesBytes, 2 * TileLanes},
	Nested5:    {5, nested, 2 * halvesBytes, 2 * TileLanes},
	Halved6:    {6, halved, halvesBytes, 2 * TileLanes},
}

// scaleBytes returns the size of the scales of a panel's first groups.
func (f *format) scaleBytes(groups int) int {
	return (groups+nestGroups-1)/nestGroups*f.headerBytes + groups*f.groupBytes
}

// locate returns the memory of one lane's group: its planes, its scales, and the part of the
// scales or of the header that has its Scale and Base.
func (f *format) locate(strip, all []byte, lane, group int) (planes, scales, floats []byte) {
	planes, scales = strip[group*f.bits*planeBytes+4*(lane%stripLanes):], all[f.scaleBytes(group+1)-f.groupBytes:]
	if f.headerBytes == 0 {
		return planes, scales, scales
	}
	return planes, scales, all[f.scaleBytes(group&^(nestGroups-1)):]
}

func (f *format) hasBase() bool { return f.scaling == affine || f.scaling == nested }

func (f *format) write(strip, all []byte, lane, group int, g *Group) {
	planes, scales, floats := f.locate(strip, all, lane, group)
	var words [8]uint32
	for q, codes := range &g.Codes {
		words[q%4] |= codes & nibbles << (q / 4 * 4)
		switch f.bits {
		case 5:
			words[4] |= codes >> 4 & 0x01010101 << q
		case 6:
			words[4+q/4] |= codes >> 4 & 0x03030303 << (q % 4 * 2)
		}
	}
	for p, word := range words[:f.bits] {
		if f.bits == 8 {
			word = g.Codes[p] ^ signs
		}
		binary.LittleEndian.PutUint32(planes[p*planeBytes:], word)
	}
	binary.LittleEndian.PutUint16(floats[2*lane:], g.Scale)
	if f.hasBase() {
		binary.LittleEndian.PutUint16(floats[halvesBytes+2*lane:], g.Base)
	}
	if f.headerBytes > 0 {
		scales[lane], scales[TileLanes+lane] = g.Factors[0], g.Factors[1]
	}
}

func (f *format) read(strip, all []byte, lane, group int) (g Group) {
	planes, scales, floats := f.locate(strip, all, lane, group)
	plane := func(p int) uint32 { return binary.LittleEndian.Uint32(planes[p*planeBytes:]) }
	for q := range g.Codes {
		g.Codes[q] = plane(q%4) >> (q / 4 * 4) & nibbles
		switch f.bits {
		case 5:
			g.Codes[q] |= plane(4) >> q & 0x01010101 << 4
		case 6:
			g.Codes[q] |= plane(4+q/4) >> (q % 4 * 2) & 0x03030303 << 4
		case 8:
			g.Codes[q] = plane(q) ^ signs
		}
	}
	g.Scale = binary.LittleEndian.Uint16(floats[2*lane:])
	if f.hasBase() {
		g.Base = binary.LittleEndian.Uint16(floats[halvesBytes+2*lane:])
	}
	if f.headerBytes > 0 {
		g.Factors = [2]byte{scales[lane], scales[TileLanes+lane]}
	}
	return g
}

// terms returns the constants for one half of a group, in which a weight is scale · (code − zero) + base.
func (f *format) terms(g *Group, half int) (scale, base float32, zero int32) {
	scale = fromF16(g.Scale)
	switch f.scaling {
	case affine:
		return scale, fromF16(g.Base), 0
	case nested:
		return scale * float32(g.Factors[0]), fromF16(g.Base) * float32(g.Factors[1]), 0
	case halved:
		scale *= float32(int8(g.Factors[half]))
	}
	return scale, float32(math.Copysign(0, -1)), 1 << (f.bits - 1) // Adding −0 changes nothing.
}

func (g *Group) code(i int) int32 { return int32(byte(g.Codes[i/4] >> (i % 4 * 8))) }

// Weights sets dst to the GroupSize weights that a group stands for.
func (c Coding) Weights(dst []float32, g *Group) {
	for half := range 2 {
		scale, base, zero := formats[c].terms(g, half)
		for i := half * GroupSize / 2; i < (half+1)*GroupSize/2; i++ {
			dst[i] = scale*float32(g.code(i)-zero) + base
		}
	}
}
