package quant

import "github.com/quire/quire/asm"

// The types with weights of −1, 0 and 1 times an f16 scale, which ends their blocks of 8 groups.

// TQ1_0 has runs of bytes that are fractions of 256, with codes as their digits in base 3.
// A run holds the first digits of all its bytes, then the second, and so on.
func decodeTQ10(groups []asm.Group, block []byte) {
	var codes [256]byte
	next, rest := 0, block
	for _, run := range [...]struct{ bytes, digits int }{{32, 5}, {16, 5}, {4, 4}} {
		for i, fraction := range rest[:run.bytes] {
			for digit := range run.digits {
				codes[next+digit*run.bytes+i] = byte(3 * int(fraction) >> 8)
				fraction *= 3
			}
		}
		next, rest = next+run.bytes*run.digits, rest[run.bytes:]
	}
	for i := range groups {
		groups[i].Scale = half(rest)
		for q := range groups[i].Codes {
			groups[i].Codes[q] = quad(codes[i*asm.GroupSize:], q)
		}
	}
}

func decodeTQ20(groups []asm.Group, block []byte) {
	readTwoBits(groups, block)
	for i := range groups {
		groups[i].Scale = half(block[64:])
	}
}
