package quant

import "github.com/quire/quire/asm"

// The blocks of 32 weights. Each has an f16 scale, then in the _1 types an f16
// base, in the Q5 types 32 fifth bits, and last the codes.

func decodeQ40(g []asm.Group, block []byte) {
	g[0].Scale = half(block)
	readNibbles(&g[0], block[2:])
}

func decodeQ41(g []asm.Group, block []byte) {
	g[0].Scale, g[0].Base = half(block), half(block[2:])
	readNibbles(&g[0], block[4:])
}

func decodeQ50(g []asm.Group, block []byte) {
	g[0].Scale = half(block)
	readFiveBits(&g[0], block[2:])
}

func decodeQ51(g []asm.Group, block []byte) {
	g[0].Scale, g[0].Base = half(block), half(block[2:])
	readFiveBits(&g[0], block[4:])
}

func decodeQ80(g []asm.Group, block []byte) {
	g[0].Scale = half(block)
	for q := range g[0].Codes {
		g[0].Codes[q] = quad(block[2:], q) ^ oneBit<<7 // from signed to plus 128
	}
}

// MXFP4 has a byte of exponent in place of the scale.
func decodeMXFP4(g []asm.Group, block []byte) {
	g[0].Factors[0] = block[0]
	readNibbles(&g[0], block[1:])
}

// SetMXFP4 makes a block from OpenAI's order of nibbles, in which byte i of pairs has codes 2i and 2i+1.
// The two may overlap.
func SetMXFP4(block []byte, exponent byte, pairs []byte) {
	from, to := [16]byte(pairs), (*[16]byte)(block[1:])
	block[0] = exponent
	for i := range 8 {
		to[2*i], to[2*i+1] = from[i]&15|from[8+i]<<4, from[i]>>4|from[8+i]&^15
	}
}

// readNibbles reads 16 bytes, of which byte i has codes i and i+16.
func readNibbles(g *asm.Group, stored []byte) {
	for q := range 4 {
		g.Codes[q], g.Codes[4+q] = quad(stored, q)&fourBits, quad(stored, q)>>4&fourBits
	}
}

func readFiveBits(g *asm.Group, stored []byte) {
	readNibbles(g, stored[4:])
	for q := range g.Codes {
		g.Codes[q] |= spread(quad(stored, 0)>>(4*q)) << 4
	}
}
