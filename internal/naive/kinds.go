package naive

import (
	"fmt"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// place makes the token at an index depend on all of its span, and on its offsets in a grid.
// It is ids[i], and ids hold the whole span.
func (s *Sequence) place(t *token, index int, ids []int32, i int) {
	for _, span := range s.spans {
		if span.From <= index && index < span.To {
			t.span = hash(uint64(span.From), fmt.Sprint(ids[i+span.From-index:i+span.To-index]))
			for other := span.From; other < span.To; other++ {
				t.span = hash(t.span, fmt.Sprint(s.keysAt(other), s.offsets(other)))
			}
			t.seed = mix(t.seed ^ t.span)
		}
	}
	for _, offset := range s.offsets(index) {
		t.seed = mix(t.seed + uint64(offset))
	}
}

// keysAt returns the extra keys of the token at an index.
func (s *Sequence) keysAt(index int) (keys []string) {
	for _, key := range s.keys {
		if key.From <= index && (index < key.To || key.To < 0) {
			keys = append(keys, key.Key)
		}
	}
	return keys
}

// offsets returns those of the token at an index on each axis, or nil if it is in no grid.
func (s *Sequence) offsets(index int) (offsets []int) {
	for _, grid := range s.grids {
		for _, axis := range grid.Offsets {
			if grid.From <= index && index < grid.From+len(axis) {
				offsets = append(offsets, axis[index-grid.From])
			}
		}
	}
	return offsets
}

// AxisPositions returns each token's position on an axis of the grids, in a sequence that was not edited.
func (s *Sequence) AxisPositions(axis int) (positions []int) {
	next, start := 0, 0
	for index := range s.tokens {
		if slices.ContainsFunc(s.grids, func(grid messages.Grid) bool { return grid.From == index }) {
			start = next
		}
		if offsets := s.offsets(index); offsets != nil {
			positions, next = append(positions, start+offsets[axis]), max(next, start+slices.Max(offsets)+1)
		} else {
			positions, next = append(positions, next), next+1
		}
	}
	return positions
}

// choice returns the positions that a token's KV head chooses, or for one in four nil.
func (t token) choice(kvHead int) []messages.Range {
	random := mix(t.seed + uint64(kvHead))
	if random%4 == 0 {
		return nil
	}
	first, gap := int(random>>8%7), int(random>>16%20)
	return []messages.Range{{From: first / 3, To: first}, {From: first + gap, To: messages.End}}
}

// chooses reports whether a query's choice takes in a key.
func (t token) chooses(kvHead int, key token) bool {
	choice := t.choice(kvHead)
	return choice == nil || slices.ContainsFunc(choice, key.in)
}

// Branches returns a tree of drafts as one growth for each of its tokens.
func (s *Sequence) Branches(ids []int32, parents []int) (branches []Growth) {
	for i, parent := range parents {
		before := s
		if parent >= 0 {
			before = branches[parent].Sequence
		}
		branches = append(branches, Growth{Sequence: before.With(ids[i : i+1]), New: 1})
	}
	return branches
}

// Cross has a step's new tokens attend to each growth's Source in one layer, and checks the output.
func Cross(step Attender, layers []messages.Layer, typ asm.Type, index int, batch ...Growth) error {
	l := newLayer(layers, typ, index)
	l.cross = true
	_, err := l.run(step, batch)
	return err
}
