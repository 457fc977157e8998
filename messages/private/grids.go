package private

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/messages"
)

// maxAxes is beyond any model, which has up to 4.
const maxAxes = 8

// GridEnd returns the index after a grid's last token. The grid has passed CheckGrids.
func GridEnd(grid messages.Grid) int { return grid.From + len(grid.Offsets[0]) }

// CheckGrids checks the grids of a prompt.
func CheckGrids(grids []messages.Grid) error {
	end := 0
	for i, grid := range grids {
		if axes := len(grid.Offsets); axes < 1 || axes > maxAxes || axes != len(grids[0].Offsets) {
			return fmt.Errorf("grid %d of the prompt has %d axes, but all must have the same number, from 1 to %d",
				i, axes, maxAxes)
		}
		for axis, offsets := range grid.Offsets {
			if len(offsets) == 0 || len(offsets) != len(grid.Offsets[0]) {
				return fmt.Errorf("grid %d of the prompt has %d offsets on axis %d, but needs one for each token",
					i, len(offsets), axis)
			}
			if slices.Min(offsets) < 0 || slices.Max(offsets) > attention.MaxPosition {
				return fmt.Errorf("grid %d of the prompt has an offset outside 0 to %d", i, attention.MaxPosition)
			}
		}
		if n := len(grid.Offsets[0]); grid.Tokens != nil && len(grid.Tokens) != n {
			return fmt.Errorf("grid %d of the prompt has %d tokens, but offsets for %d", i, len(grid.Tokens), n)
		}
		if grid.From < end || grid.From > attention.MaxPosition-len(grid.Offsets[0]) {
			return fmt.Errorf("grid %d of the prompt starts at %d, but grids must be in rising order and not overlap",
				i, grid.From)
		}
		end = GridEnd(grid)
	}
	return nil
}

const gridTag = "\x00grid "

// completeGrids gives each grid its tokens, and a key that digests its offsets, as keys are rotated by those.
func completeGrids(prompt *messages.Prompt) error {
	prompt.Keys = slices.DeleteFunc(prompt.Keys, func(key messages.Key) bool {
		return strings.HasPrefix(key.Key, gridTag) // of a suspended sequence
	})
	for i := range prompt.Grids {
		grid := &prompt.Grids[i]
		end := GridEnd(*grid)
		if grid.Tokens == nil && end > len(prompt.Tokens) {
			return fmt.Errorf("grid %d of the prompt ends at %d, beyond its %d tokens", i, end, len(prompt.Tokens))
		}
		if grid.Tokens == nil {
			grid.Tokens = slices.Clone(prompt.Tokens[grid.From:end])
		}
		numbers := []int32{int32(len(grid.Offsets))}
		for _, offset := range slices.Concat(grid.Offsets...) {
			numbers = append(numbers, int32(offset))
		}
		prompt.Keys = append(prompt.Keys, messages.Key{From: grid.From, To: end, Key: gridTag + digestOf(numbers)})
	}
	return nil
}
