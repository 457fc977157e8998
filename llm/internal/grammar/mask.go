package grammar

import (
	"math"
	"math/bits"
	"slices"
)

// Mask is a set of tokens, with a bit for each id.
type Mask []uint64

const wordBits = 64

func newMask(tokens int) Mask { return make(Mask, (tokens+wordBits-1)/wordBits) }

// Allows reports whether a token is in the set.
func (m Mask) Allows(id int32) bool {
	return id >= 0 && int(id)/wordBits < len(m) && m[id/wordBits]&(1<<(id%wordBits)) != 0
}

// Apply sets the logits of all other tokens to −∞.
func (m Mask) Apply(logits []float32) {
	banned := float32(math.Inf(-1))
	for i := 0; i*wordBits < len(logits); i++ {
		chunk := logits[i*wordBits : min((i+1)*wordBits, len(logits))]
		if i >= len(m) || m[i] == 0 {
			for j := range chunk {
				chunk[j] = banned
			}
			continue
		}
		for others := ^m[i]; others != 0; others &= others - 1 {
			if j := bits.TrailingZeros64(others); j < len(chunk) {
				chunk[j] = banned
			}
		}
	}
}

func (m Mask) allow(id int32) { m[uint32(id)/wordBits] |= 1 << (uint32(id) % wordBits) }

func (m Mask) allowAll(other Mask) {
	other = other[:len(m)]
	for i := range m {
		m[i] |= other[i]
	}
}

func (m Mask) empty() bool {
	return !slices.ContainsFunc(m, func(word uint64) bool { return word != 0 })
}
