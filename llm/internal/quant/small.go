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

// readNibbles reads 16 bytes, of which byte i has codes i and i+16.
func readNibbles(g *asm.Group, stored []byte) {
	for q := range 4 {
		g.Codes[q], g.Codes[4+q] = quad(stored, q)&fourBits, quad(stored, q)>>4&fourBits
	}
}

func readFiveBits(g *asm.Group, stored []byte) {
	const spread = 1 | 1<<7 | 1<<14 | 1<<21 // copies bit i of a nibble to the foot of byte i
	readNibbles(g, stored[4:])
	for q := range g.Codes {
		g.Codes[q] |= (quad(stored, 0) >> (4 * q) & 15 * spread) & oneBit << 4
	}
}
