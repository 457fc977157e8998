package actors

import (
	"github.com/quire/quire/attention"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages/private"
)

// sight returns what a member's new tokens attend in a group. Placed has all its runs.
func (s *step) sight(m *member, group int, placed []attention.Run) attention.Sequence {
	plan, view := s.rt.plan, m.view
	seen := attention.Sequence{Blocks: m.blocks[group], Past: view.Length, New: len(m.Tokens), Runs: placed}
	if view.Seen != nil && view.Seen[group] != nil {
		places, old := view.Seen[group], plan.Blocks(view.Length)
		for place := old; place < len(seen.Blocks); place++ {
			places = append(places, place)
		}
		view.Seen[group] = places
		seen.Past -= (len(seen.Blocks) - len(places)) * plan.BlockSize
		seen.Blocks, seen.Runs = s.rt.gather(seen.Blocks, view.Runs, places)
	}
	if view.Sparse && plan.Prefill.Method == eviction.XAttention && plan.Groups[group].Lossy {
		seen.Threshold = plan.Prefill.Threshold
	}
	return seen
}

// gather makes a table of the blocks at some places alone, so that attention costs
// nothing for the others. With rotation their positions close up too.
func (rt *Runtime) gather(table [][]byte, all []private.Run, places []int) (blocks [][]byte, placed []attention.Run) {
	blockSize := rt.plan.BlockSize
	blocks, placed = make([][]byte, len(places)), []attention.Run{}
	for i, place := range places {
		blocks[i] = table[place]
		for r := range runs.Within(all, place*blockSize, (place+1)*blockSize) {
			if r.Index -= (place - i) * blockSize; rt.plan.Eviction.Rotate {
				r.Position = r.Index
			}
			if n := len(placed) - 1; n >= 0 && placed[n].Index+placed[n].Count == r.Index && placed[n].Position+placed[n].Count == r.Position {
				placed[n].Count += r.Count
			} else {
				placed = append(placed, attention.Run{Index: r.Index, Position: r.Position, Count: r.Count})
			}
		}
	}
	return blocks, placed
}
