package seqactor

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Under M-RoPE a token has two kinds of position. The cache's counts tokens, and decides windows and
// edits. The other has several axes, and is what the caller rotates by. After the last grid the two differ
// by a constant, so edits there are right on every axis. Up to there only a tail can be removed.

var errCopyOfGrids = errors.New("tokens cannot be copied to or from a sequence with grids, which decide their rotation")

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

// checkGrids refuses runs that are not plain up to the end of the last grid.
func (s *sequence) checkGrids(after []run) error {
	if len(s.prompt.Grids) == 0 || plain(after) {
		return nil
	}
	end := private.GridEnd(s.prompt.Grids[len(s.prompt.Grids)-1])
	if plain(after[:1]) && after[0].Count >= end && after[1].Position >= end {
		return nil
	}
	return fmt.Errorf("the prompt's grids give its tokens positions on several axes, so the first %d "+
		"can only be appended in order, or removed from the end; the nearest position that would work is %[1]d", end)
}

// axesAt returns the positions by axis of tokens with some positions in the cache, or nil without grids.
func (s *sequence) axesAt(positions []int) (axes [][]int) {
	grids := s.prompt.Grids
	if len(grids) == 0 {
		return nil
	}
	axes = make([][]int, len(grids[0].Offsets))
	for _, position := range positions {
		i := sort.Search(len(grids), func(i int) bool { return private.GridEnd(grids[i]) > position })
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
