package asm

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// format is a coding as the kernels see it: its layout within a panel, and its choice in each stage of a product.
//
// A quad is 4 consecutive codes of one output. Each strip has, for every group, as many planes of
// [16 lanes][4]byte as a code has bits; toPlanes says which bits go where.
//
// The panel's scales come in nests (GGUF's super-blocks), each a header and then up to nestGroups groups:
//
//	header   Scale and Base as [TileLanes]f16, where the nest shares them
//	group    Scale and Base likewise, or else Factors as [TileLanes]byte each
type format struct {
	bits        int
	scaling     scaling
	summing     summing
	headerBytes int
	groupBytes  int // of scales

	// The kernels multiply by an unsigned byte: the code, or its entry in levels.
	levels    [16]byte
	hasLevels bool
	zero      int32   // the byte that stands for a weight of 0
	unit      float32 // a power of two in the scale, for levels that are fractions; symmetric has none
}

// scaling says where a group's scales come from. The kernels rely on the order.
type scaling int

const (
	symmetric    scaling = iota // Scale
	affine                      // Scale and Base
	nested                      // the nest's Scale and Base, times a factor each
	halved                      // the nest's Scale, times a signed factor for each half
	halvedNested                // the nest's Scale and Base, times a nibble each for each half
	factored                    // the nest's Scale, times a signed factor
	exponential                 // a float32 with the factor as its exponent
)

// scaleRows is how many of Scale and Base, and how many Factors, a scaling has.
var scaleRows = [...]struct{ floats, factors int }{
	symmetric: {1, 0}, affine: {2, 0}, nested: {2, 2}, halved: {1, 2}, halvedNested: {2, 2}, factored: {1, 1},
	exponential: {0, 1},
}

// summing says whether a group's products are summed whole or by halves, and for bytes of up to how many
// bits. Narrow ones add up longer in 16 bits. The kernels rely on the order.
type summing int

const (
	whole4 summing = iota // never with levels
	whole5
	whole8
	halves5
	halves6 // never with levels
	halves7
)

const (
	planeBytes  = 4 * stripLanes
	halvesBytes = 2 * TileLanes // of a row of f16

	// Masks for each byte of a quad.
	oneBit    = 0x01010101
	twoBits   = 0x03030303
	threeBits = 0x07070707
	nibbles   = 0x0f0f0f0f
	signs     = 0x80808080
)

// linear returns the format in which a code of so many bits stands for itself less zero.
func linear(codeBits int, s scaling, zero int32) format {
	rows := scaleRows[s]
	f := format{bits: codeBits, scaling: s, zero: zero, unit: 1, groupBytes: rows.floats * halvesBytes}
	if rows.factors > 0 {
		f.headerBytes, f.groupBytes = rows.floats*halvesBytes, rows.factors*TileLanes
	}
	switch byHalves := s == halved || s == halvedNested; {
	case byHalves && codeBits <= 5:
		f.summing = halves5
	case byHalves:
		f.summing = halves6
	case codeBits <= 4:
		f.summing = whole4
	case codeBits == 5:
		f.summing = whole5
	default:
		f.summing = whole8
	}
	return f
}

// tabled returns the format in which a code stands for unit times one of 8 or 16 levels.
func tabled(s scaling, unit float32, levels []int) format {
	f := linear(bits.Len(uint(len(levels)-1)), s, int32(-slices.Min(levels)))
	f.hasLevels, f.unit = true, unit
	switch narrow := slices.Max(levels)-slices.Min(levels) < 1<<5; {
	case s == halved && narrow:
		f.summing = halves5
	case s == halved:
		f.summing = halves7
	case narrow:
		f.summing = whole5
	default:
		f.summing, f.zero = whole8, 128
	}
	for code, level := range levels {
		f.levels[code] = byte(int32(level) + f.zero)
	}
	return f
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

func (f *format) write(strip, all []byte, lane, group int, g *Group) {
	planes, scales, floats := f.locate(strip, all, lane, group)
	var words [8]uint32
	f.toPlanes(&words, &g.Codes)
	for p, word := range words[:f.bits] {
		binary.LittleEndian.PutUint32(planes[p*planeBytes:], word)
	}
	rows := scaleRows[f.scaling]
	if rows.floats > 0 {
		binary.LittleEndian.PutUint16(floats[2*lane:], g.Scale)
	}
	if rows.floats > 1 {
		binary.LittleEndian.PutUint16(floats[halvesBytes+2*lane:], g.Base)
	}
	for i := range rows.factors {
		scales[i*TileLanes+lane] = g.Factors[i]
	}
}

func (f *format) read(strip, all []byte, lane, group int) (g Group) {
	planes, scales, floats := f.locate(strip, all, lane, group)
	var words [8]uint32
	for p := range f.bits {
		words[p] = binary.LittleEndian.Uint32(planes[p*planeBytes:])
	}
	f.fromPlanes(&g.Codes, &words)
	rows := scaleRows[f.scaling]
	if rows.floats > 0 {
		g.Scale = binary.LittleEndian.Uint16(floats[2*lane:])
	}
	if rows.floats > 1 {
		g.Base = binary.LittleEndian.Uint16(floats[halvesBytes+2*lane:])
	}
	for i := range rows.factors {
		g.Factors[i] = scales[i*TileLanes+lane]
	}
	return g
}

// toPlanes spreads a group's quads over a lane's words in the planes, which are zero at first.
// From its lowest bit up, a byte of plane p has:
//
//	2 bits     quads 4p to 4p+3
//	3 bits     quads p and p+3; then the low bits of quad p+6, or in plane 2 the top bits of quads 6 and 7
//	4-6 bits   for p < 4 the low nibbles of quads p and p+4; in later planes the higher bits, by quad
//	8 bits     quad p, as signed bytes
func (f *format) toPlanes(words, quads *[8]uint32) {
	switch f.bits {
	case 2:
		for q, codes := range quads {
			words[q/4] |= codes << (q % 4 * 2)
		}
	case 3:
		tops := [3]uint32{quads[6] & twoBits, quads[7] & twoBits, quads[6]>>2&oneBit | quads[7]>>2&oneBit<<1}
		for p, top := range tops {
			words[p] = quads[p] | quads[p+3]<<3 | top<<6
		}
	case 8:
		for q, codes := range quads {
			words[q] = codes ^ signs
		}
	default:
		for p := range 4 {
			words[p] = quads[p]&nibbles | quads[p+4]&nibbles<<4
		}
		for q := 0; f.bits == 5 && q < len(quads); q++ {
			words[4] |= quads[q] >> 4 & oneBit << q
		}
		for q := 0; f.bits == 6 && q < len(quads); q++ {
			words[4+q/4] |= quads[q] >> 4 & twoBits << (q % 4 * 2)
		}
	}
}

func (f *format) fromPlanes(quads, words *[8]uint32) {
	for q := range quads {
		nibble := words[q%4] >> (q / 4 * 4) & nibbles
		switch {
		case f.bits == 2:
			quads[q] = words[q/4] >> (q % 4 * 2) & twoBits
		case f.bits == 3 && q < 6:
			quads[q] = words[q%3] >> (q / 3 * 3) & threeBits
		case f.bits == 3:
			quads[q] = words[q-6]>>6&twoBits | words[2]>>q&oneBit<<2
		case f.bits == 4:
			quads[q] = nibble
		case f.bits == 5:
			quads[q] = nibble | words[4]>>q&oneBit<<4
		case f.bits == 6:
			quads[q] = nibble | words[4+q/4]>>(q%4*2)&twoBits<<4
		default:
			quads[q] = words[q] ^ signs
		}
	}
}
