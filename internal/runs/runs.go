// Package runs does arithmetic on the runs of a sequence, which are in order of
// index, and so of position. Only Append changes its argument.
package runs

import (
	"iter"
	"slices"
	"sort"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/messages"
)

type run = attention.Run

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
		index = runs[i].Index + min(n, runs[i].Count)
		n -= runs[i].Count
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

// At returns the positions of the tokens in some logical blocks, given in rising order, and their number.
func At(runs []run, blocks []int, blockSize int) (positions []messages.Range, tokens int) {
	for _, logical := range blocks {
		for r := range Within(runs, logical*blockSize, (logical+1)*blockSize) {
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
	r.Count = min(r.Count, to-r.Index) - skip
	r.Index += skip
	r.Position += skip
	return r
}

// Split divides runs round a range of indices.
func Split(runs []run, from, to int) (before, inside, after []run) {
	end, _ := End(runs)
	part := func(from, to int) []run { return slices.Collect(Within(runs, from, to)) }
	return part(0, from), part(from, to), part(to, end)
}

// Append adds a run, or lengthens the last one if it continues that. It may write to runs.
func Append(runs []run, r run) []run {
	index, position := End(runs)
	if last := len(runs) - 1; last >= 0 && r.Index == index && r.Position == position && r.Shift == runs[last].Shift {
		runs[last].Count += r.Count
		return runs
	}
	return append(runs, r)
}

// Join strings runs together, making one of those that continue each other.
func Join(parts ...[]run) (joined []run) {
	for _, part := range parts {
		for _, r := range part {
			joined = Append(joined, r)
		}
	}
	return joined
}

// Gather returns the runs of a table that has only some logical blocks, given in rising order.
// If shift is not nil, the positions close up too, and shift returns what that adds to a block's keys.
func Gather(runs []run, blocks []int, blockSize int, shift func(logical int) int) []run {
	gathered := []run{}
	for i, logical := range blocks {
		for r := range Within(runs, logical*blockSize, (logical+1)*blockSize) {
			r.Index -= (logical - i) * blockSize
			if shift != nil {
				r.Position = r.Index
				r.Shift += shift(logical)
			}
			gathered = Append(gathered, r)
		}
	}
	return gathered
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
