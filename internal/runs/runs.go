// Package runs does arithmetic on the runs of a sequence, which are in order of
// index, and so of position. It changes none of its arguments.
package runs

import (
	"iter"
	"slices"
	"sort"

	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

type run = private.Run

// Count returns the number of tokens.
func Count(runs []run) (n int) {
	for _, r := range runs {
		n += r.Count
	}
	return n
}

// End returns the index and the position after the last token, or 0 and 0.
func End(runs []run) (index, position int) {
	if len(runs) == 0 {
		return 0, 0
	}
	last := runs[len(runs)-1]
	return last.Index + last.Count, last.Position + last.Count
}

// IndexFrom returns the index of the first token at a position or beyond, or else the end.
func IndexFrom(runs []run, position int) int {
	i := sort.Search(len(runs), func(i int) bool { return runs[i].Position+runs[i].Count > position })
	if i == len(runs) {
		end, _ := End(runs)
		return end
	}
	return runs[i].Index + max(position, runs[i].Position) - runs[i].Position
}

// IndexAfter returns the index at which the first n tokens end.
func IndexAfter(runs []run, n int) (index int) {
	for i := 0; n > 0; i++ {
		index, n = runs[i].Index+min(n, runs[i].Count), n-runs[i].Count
	}
	return index
}

// Indices returns the range of indices whose tokens are in a range of positions.
func Indices(runs []run, positions messages.Range) (from, to int) {
	from = IndexFrom(runs, positions.From)
	if positions.To < 0 {
		to, _ = End(runs)
		return from, to
	}
	return from, max(from, IndexFrom(runs, positions.To))
}

// Within yields the parts of the runs that lie in a range of indices.
func Within(runs []run, from, to int) iter.Seq[run] {
	return func(yield func(run) bool) {
		first := sort.Search(len(runs), func(i int) bool { return runs[i].Index+runs[i].Count > from })
		for _, r := range runs[first:] {
			if max(r.Index, from) >= to || !yield(clip(r, from, to)) {
				return
			}
		}
	}
}

// Pieces is Within, cut again wherever a block ends.
func Pieces(runs []run, from, to, blockSize int) iter.Seq[run] {
	return func(yield func(run) bool) {
		for r := range Within(runs, from, to) {
			for at := r.Index / blockSize * blockSize; at < r.Index+r.Count; at += blockSize {
				if !yield(clip(r, at, at+blockSize)) {
					return
				}
			}
		}
	}
}

// At returns the positions of the tokens at some places, given in rising order, and their number.
func At(runs []run, places []int, blockSize int) (positions []messages.Range, tokens int) {
	for _, place := range places {
		for r := range Within(runs, place*blockSize, (place+1)*blockSize) {
			if last := len(positions) - 1; last >= 0 && positions[last].To >= r.Position {
				positions[last].To = r.Position + r.Count
			} else {
				positions = append(positions, messages.Range{From: r.Position, To: r.Position + r.Count})
			}
			tokens += r.Count
		}
	}
	return positions, tokens
}

func clip(r run, from, to int) run {
	skip := max(from-r.Index, 0)
	return run{Index: r.Index + skip, Position: r.Position + skip, Count: min(r.Count, to-r.Index) - skip, Turn: r.Turn}
}

// Split divides runs round a range of indices.
func Split(runs []run, from, to int) (before, inside, after []run) {
	end, _ := End(runs)
	return slices.Collect(Within(runs, 0, from)), slices.Collect(Within(runs, from, to)), slices.Collect(Within(runs, to, end))
}

// Join strings runs together, making one of those that continue each other.
func Join(parts ...[]run) (joined []run) {
	for _, part := range parts {
		for _, r := range part {
			index, position := End(joined)
			if last := len(joined) - 1; last >= 0 && r.Index == index && r.Position == position && r.Turn == joined[last].Turn {
				joined[last].Count += r.Count
			} else {
				joined = append(joined, r)
			}
		}
	}
	return joined
}

// Fall returns the first two neighbours whose positions fall, if there are any.
func Fall(runs []run) (from, to int, found bool) {
	for i := 1; i < len(runs); i++ {
		if last := runs[i-1].Position + runs[i-1].Count - 1; runs[i].Position < last {
			return last, runs[i].Position, true
		}
	}
	return 0, 0, false
}

// Stranded returns a group that has pruned the block in which the content
// ends with room to spare, or else -1. The next token would have to skip to a
// new block, which changes the rounding.
func Stranded(plan *kind.Plan, c *private.Content) int {
	end, _ := End(c.Runs)
	return slices.IndexFunc(c.Tables, func(t private.Table) bool {
		return end%plan.BlockSize != 0 && t.IDs[end/plan.BlockSize] == private.NoBlock
	})
}

// Lacking returns a group that has pruned a key which a query at a position would
// see, or else -1. Content must not be stranded either if it is pristine, or if
// rotation takes its slots for positions.
//
// Evicted keys are not missed. But once keys have turned over a gap, tokens before
// its end stand at other positions in each layer, so none of them can be the last.
func Lacking(plan *kind.Plan, c *private.Content, position int) int {
	end, _ := End(c.Runs)
	if g := Stranded(plan, c); g >= 0 && (c.Pristine >= end || plan.Eviction.Rotate) {
		return g
	}
	for g, table := range c.Tables {
		if plan.Evicts(g) {
			if plan.Eviction.Rotate && end > 0 && slices.Contains(table.IDs[end/plan.BlockSize:], private.NoBlock) {
				return g
			}
			continue
		}
		for r := range Within(c.Runs, IndexFrom(c.Runs, plan.Groups[g].Horizon(position)), end) {
			if slices.Contains(table.IDs[r.Index/plan.BlockSize:plan.Blocks(r.Index+r.Count)], private.NoBlock) {
				return g
			}
		}
	}
	return -1
}
