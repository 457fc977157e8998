package seqactor

import (
	"slices"
	"sort"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Under M-RoPE a token has two kinds of position. The cache's counts tokens, and decides windows and
// edits. The other has several axes, and is what the caller rotates by. After the last grid the two differ
// by a constant, so edits there are right on every axis.

// gridLeads returns how far the axes are ahead of the cache's positions before each grid, and after the last.
func gridLeads(grids []messages.Grid) []int {
	if len(grids) == 0 {
		return nil
	}
	leads := []int{0}
	for i, grid := range grids {
		highest := 0
		for _, offsets := range grid.Offsets {
			highest = max(highest, slices.Max(offsets))
		}
		leads = append(leads, leads[i]+highest+1-len(grid.Offsets[0]))
	}
	return leads
}

// gridsBefore returns how many grids end at or before an index.
func (s *sequence) gridsBefore(index int) int {
	grids := s.prompt.Grids
	return sort.Search(len(grids), func(i int) bool { return private.GridEnd(grids[i]) > index })
}

// checkGridTokens refuses tokens that would get the positions of a grid's, and are not those.
func (s *sequence) checkGridTokens(indices []int, ids []int32) error {
	for token, index := range indices {
		rest := s.prompt.Grids[s.gridsBefore(index):]
		if len(rest) > 0 && index >= rest[0].From && ids[token] != rest[0].Tokens[index-rest[0].From] {
			return otherTokens("grid", rest[0].From, private.GridEnd(rest[0]))
		}
	}
	return nil
}

// axesAt returns the positions by axis of tokens with some positions in the cache, or nil without grids.
func (s *sequence) axesAt(positions []int) (axes [][]int) {
	grids := s.prompt.Grids
	if len(grids) == 0 {
		return nil
	}
	axes = make([][]int, len(grids[0].Offsets))
	for _, position := range positions {
		i := s.gridsBefore(position)
		for axis := range axes {
			at := position
			if i < len(grids) && position >= grids[i].From {
				at = grids[i].From + grids[i].Offsets[axis][position-grids[i].From]
			}
			axes[axis] = append(axes[axis], at+s.gridLeads[i])
		}
	}
	return axes
}
