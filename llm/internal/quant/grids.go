package quant

import (
	_ "embed"
	"math/bits"

	"github.com/quire/quire/asm"
)

// The types whose blocks pick points of a grid, several weights at a time. Each weight is widened to a code
// of its own, without loss. Their blocks have 8 groups, and all but IQ1_M begin with an f16 scale.

// grids has the points that the formats define. They are the work of Iwan Kawrakow and the ggml authors, who
// publish them under the MIT licence. tools/quant_fixtures.py takes them from the gguf package.
//
//go:embed grids.bin
var grids []byte

// grid has 16 bits for each point, which number the levels of its weights: 8 in 2 bits, or in IQ3 4 in 4 bits.
type grid struct{ first int }

// The grids lie one after another.
var (
	gridIQ2XXS = grid{0}
	gridIQ2XS  = grid{gridIQ2XXS.first + 256}
	gridIQ2S   = grid{gridIQ2XS.first + 512}
	gridIQ3XXS = grid{gridIQ2S.first + 1024}
	gridIQ3S   = grid{gridIQ3XXS.first + 256}
	gridIQ1    = grid{gridIQ3S.first + 512}
)

func (g grid) point(index int) uint32 { return uint32(half(grids[2*(g.first+index):])) }

// setEight sets the ith 8 codes of a group to a point. Each has a bit of flags as its third.
func (g grid) setEight(group *asm.Group, i, index int, flags byte) {
	point := g.point(index)
	for q := range 2 {
		x := point >> (8 * q) & 0xff
		group.Codes[2*i+q] = (x|x<<6|x<<12|x<<18)&twoBits | spread(uint32(flags)>>(4*q))<<2
	}
}

// setFour sets quad q of a group to a point. Each code has a bit of signs, which are the group's, as its fourth.
func (g grid) setFour(group *asm.Group, q, index int, signs uint32) {
	x := g.point(index)
	x = (x | x<<8) & 0x00ff00ff
	group.Codes[q] = (x|x<<4)&fourBits | spread(signs>>(4*q))<<3
}

// evenSigns completes the low 7 bits of x by an eighth that makes the number of ones even.
func evenSigns(x uint32) byte {
	seven := byte(x) & 0x7f
	return seven | byte(bits.OnesCount8(seven))<<7
}

// odd returns the factor 2x+1 for the low bits of x that mask keeps.
func odd(x uint32, mask byte) byte { return 2*(byte(x)&mask) + 1 }

// IQ2_XXS has for each group 4 indices, and a word with four sets of signs and a factor.
func decodeIQ2XXS(groups []asm.Group, block []byte) {
	for i := range groups {
		g, indices, word := &groups[i], block[2+8*i:], quad(block[2:], 2*i+1)
		g.Scale, g.Factors = half(block), [2]byte{odd(word>>28, 15), odd(word>>28, 15)}
		for j := range 4 {
			gridIQ2XXS.setEight(g, j, int(indices[j]), evenSigns(word>>(7*j)))
		}
	}
}

// IQ2_XS has 32 times 9 bits of index under 7 of signs, and then a nibble of factor for each half of a group.
func decodeIQ2XS(groups []asm.Group, block []byte) {
	for i := range groups {
		g, factors := &groups[i], uint32(block[66+i])
		g.Scale, g.Factors = half(block), [2]byte{odd(factors, 15), odd(factors>>4, 15)}
		for j := range 4 {
			x := uint32(half(block[2+8*i+2*j:]))
			gridIQ2XS.setEight(g, j, int(x&511), evenSigns(x>>9))
		}
	}
}

// IQ2_S has 32 low bytes of indices, 32 bytes of signs, 8 with two more bits of each index, and factors likewise.
func decodeIQ2S(groups []asm.Group, block []byte) {
	for i := range groups {
		g, tops, factors := &groups[i], int(block[66+i]), uint32(block[74+i])
		g.Scale, g.Factors = half(block), [2]byte{odd(factors, 15), odd(factors>>4, 15)}
		for j := range 4 {
			gridIQ2S.setEight(g, j, int(block[2+4*i+j])|tops>>(2*j)&3<<8, block[34+4*i+j])
		}
	}
}

// IQ3_XXS has 64 indices, and then for each group a word like that of IQ2_XXS.
func decodeIQ3XXS(groups []asm.Group, block []byte) {
	for i := range groups {
		g, word, signs := &groups[i], quad(block[66:], i), uint32(0)
		g.Scale, g.Factors[0] = half(block), odd(word>>28, 15)
		for j := range 4 {
			signs |= uint32(evenSigns(word>>(7*j))) << (8 * j)
		}
		for q := range g.Codes {
			gridIQ3XXS.setFour(g, q, int(block[2+8*i+q]), signs)
		}
	}
}

// IQ3_S has 64 low bytes of indices, 8 with their ninth bits, 32 of signs, and a nibble of factor for each group.
func decodeIQ3S(groups []asm.Group, block []byte) {
	for i := range groups {
		g, tops := &groups[i], int(block[66+i])
		g.Scale, g.Factors[0] = half(block), odd(quad(block[106:], 0)>>(4*i), 15)
		for q := range g.Codes {
			gridIQ3S.setFour(g, q, int(block[2+8*i+q])|tops>>q&1<<8, quad(block[74:], i))
		}
	}
}

// IQ1_S has 32 low bytes of indices. Then each group has 16 bits: three more of each index, three of a factor,
// and the sign of the 0.125 that is added to its levels.
func decodeIQ1S(groups []asm.Group, block []byte) {
	for i := range groups {
		g, x := &groups[i], uint32(half(block[34+2*i:]))
		g.Scale, g.Factors = half(block), [2]byte{odd(x>>12, 7), odd(x>>12, 7)}
		for j := range 4 {
			gridIQ1.setEight(g, j, int(block[2+4*i+j])|int(x>>(3*j)&7<<8), byte(x>>15)*0xff)
		}
	}
}

// IQ1_M has 32 low bytes of indices, and a nibble for each with three more bits and that sign. Then come four
// times 16 bits, each with four factors of 3 bits under a nibble of the scale.
func decodeIQ1M(groups []asm.Group, block []byte) {
	var scale uint16
	for j := range 4 {
		scale |= half(block[48+2*j:]) >> 12 << (4 * j)
	}
	for i := range groups {
		g, factors := &groups[i], uint32(half(block[48+i/2*2:]))>>(i%2*6)
		g.Scale, g.Factors = scale, [2]byte{odd(factors, 7), odd(factors>>3, 7)}
		for j := range 4 {
			nibble := half(block[32+2*i:]) >> (4 * j) & 15
			gridIQ1.setEight(g, j, int(block[4*i+j])|int(nibble&7<<8), byte(nibble>>3)*0xff)
		}
	}
}
