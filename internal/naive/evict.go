package naive

import (
	"slices"

	"github.com/quire/quire/messages"
)

// Losing returns the sequence after some layers have lost the keys at some positions.
// With rotate, later keys close the gaps.
func (s *Sequence) Losing(layers []int, positions []messages.Range, rotate bool) *Sequence {
	after := s.First(s.Len())
	for i := range after.tokens {
		for _, layer := range layers {
			if t := &after.tokens[i]; slices.ContainsFunc(positions, t.in) {
				t.lost |= 1 << layer
				t.closed = rotate
			}
		}
	}
	return after
}

// Lost returns the positions whose keys a layer has lost.
func (s *Sequence) Lost(layer int) (positions []int) {
	for _, t := range s.tokens {
		if t.lostIn(layer) {
			positions = append(positions, t.Position)
		}
	}
	return positions
}

func (t token) lostIn(layer int) bool { return t.lost>>layer&1 != 0 }

// positioned returns the tokens with their positions in this layer, once eviction has closed its gaps.
// A windowed layer evicts nothing, and all its tokens shift as far as the last one does in the full layers.
func (l layer) positioned(s *Sequence) []token {
	tokens := slices.Clone(s.tokens)
	closed := 0 // gaps before the token
	for layer := 0; Windowed(l.Layer) && layer < 64; layer++ {
		if slices.ContainsFunc(tokens, func(t token) bool { return t.closed && t.lostIn(layer) }) {
			closed = len(s.Lost(layer))
		}
	}
	for i, t := range tokens {
		tokens[i].Position -= closed
		if t.closed && t.lostIn(l.owner) {
			closed++
		}
	}
	return tokens
}
