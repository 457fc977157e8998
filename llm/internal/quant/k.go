package quant

import "github.com/quire/quire/asm"

// The K types, whose blocks have 8 groups.

// Q4_K has an f16 scale and an f16 to subtract, 12 bytes of factors for the two,
// and 32 bytes of nibbles for each pair of groups.
func decodeQ4K(groups []asm.Group, block []byte) { readNested(groups, block, block[16:]) }

// Q5_K has 32 more bytes before the nibbles, with a fifth bit for each group.
func decodeQ5K(groups []asm.Group, block []byte) {
	readNested(groups, block, block[48:])
	for i := range groups {
		for q := range groups[i].Codes {
			groups[i].Codes[q] |= quad(block[16:], q) >> i & oneBit << 4
		}
	}
}

func readNested(groups []asm.Group, block, nibbles []byte) {
	const sign = 1 << 15
	factors := block[4:16]
	for i := range groups {
		g := &groups[i]
		g.Scale, g.Base = half(block), half(block[2:])^sign
		// Factors have 6 bits. Those of the last four groups are pieced together from what the first four leave.
		if i < 4 {
			g.Factors = [2]byte{factors[i] & 63, factors[i+4] & 63}
		} else {
			g.Factors = [2]byte{factors[i+4]&15 | factors[i-4]>>6<<4, factors[i+4]>>4 | factors[i]>>6<<4}
		}
		for q := range g.Codes {
			g.Codes[q] = quad(nibbles[i/2*32:], q) >> (i % 2 * 4) & fourBits
		}
	}
}

// Q6_K has 128 bytes of nibbles, 64 of top bits, 16 factors and an f16 scale.
// Each four groups take one half of the nibbles and of the top bits.
func decodeQ6K(groups []asm.Group, block []byte) {
	for i := range groups {
		g, nibbles, tops := &groups[i], block[i/4*64+i%2*32:], block[128+i/4*32:]
		g.Scale, g.Factors = half(block[208:]), [2]byte(block[192+2*i:])
		for q := range g.Codes {
			g.Codes[q] = quad(nibbles, q)>>(i%4/2*4)&fourBits | quad(tops, q)>>(i%4*2)&twoBits<<4
		}
	}
}
