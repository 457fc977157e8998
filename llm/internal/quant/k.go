package quant

import "github.com/quire/quire/asm"

// The K types and IQ4_XS, whose blocks have 8 groups.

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
	factors := block[4:16]
	for i := range groups {
		g := &groups[i]
		g.Scale, g.Base = half(block), half(block[2:])^halfSign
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

// Q2_K has a byte of two factors for each half of a group, 64 bytes of codes, an f16 scale and an f16 to subtract.
func decodeQ2K(groups []asm.Group, block []byte) {
	readTwoBits(groups, block[16:])
	for i := range groups {
		g := &groups[i]
		g.Scale, g.Base, g.Factors = half(block[80:]), half(block[82:])^halfSign, [2]byte(block[2*i:])
	}
}

// Q3_K has 32 bytes with a third bit for each group, 64 of low bits, 12 of factors and an f16 scale.
// The 16 factors are 8 bytes of low nibbles and 4 of top bits, and have 32 added.
func decodeQ3K(groups []asm.Group, block []byte) {
	readTwoBits(groups, block[32:])
	factor := func(j int) byte { return (block[96+j%8]>>(j/8*4)&15 | block[104+j%4]>>(j/4*2)&3<<4) - 32 }
	for i := range groups {
		g := &groups[i]
		g.Scale, g.Factors = half(block[108:]), [2]byte{factor(2 * i), factor(2*i + 1)}
		for q := range g.Codes {
			g.Codes[q] |= quad(block, q) >> i & oneBit << 2
		}
	}
}

// readTwoBits reads 32 bytes for each four groups.
func readTwoBits(groups []asm.Group, stored []byte) {
	for i := range groups {
		for q := range groups[i].Codes {
			groups[i].Codes[q] = quad(stored[i/4*32:], q) >> (i % 4 * 2) & twoBits
		}
	}
}

// IQ4_XS has an f16 scale, 2 bytes with the top bits of 8 factors, 4 with their low nibbles, and 16 bytes of
// codes for each group. The factors have 32 added.
func decodeIQ4XS(groups []asm.Group, block []byte) {
	for i := range groups {
		g, top, low := &groups[i], half(block[2:])>>(2*i)&3, quad(block, 1)>>(4*i)&15
		g.Scale, g.Factors[0] = half(block), (byte(top)<<4|byte(low))-32
		readNibbles(g, block[8+16*i:])
	}
}
