package attention

import (
	"iter"
	"slices"
	"sort"

	"github.com/quire/quire/asm"
)

// What a query sees is one range of indices, which the window, a span or cross-attention decides,
// less the holes in that range and the keys that a choice leaves out. The kernels only ever
// get the ranges that remain.

// Range is the numbers from From up to, but without, To.
type Range struct{ From, To int }

// visible returns the range of indices that the query at an index sees. Neither end decreases from
// one query to the next.
func (c *Call) visible(s *Sequence, index int) interval {
	if s.Cross {
		return interval{0, s.Past}
	}
	keys := interval{c.windowStart(s, index), index + 1}
	if len(s.Spans) == 0 {
		return keys
	}
	if rest := endingAfter(s.Spans, index-s.Past); len(rest) > 0 && s.Past+rest[0].From <= index {
		return interval{min(keys.from, s.Past+rest[0].From), s.Past + rest[0].To}
	}
	return keys
}

// windowStart returns the index of the first key in the window of the query at an index.
func (c *Call) windowStart(s *Sequence, index int) int {
	first := 0
	switch {
	case c.FirstVisible != nil:
		first = c.FirstVisible(s.position(index))
	case c.Chunked:
		first = s.position(index) / c.Window * c.Window
	case c.Window > 0:
		first = max(s.position(index)-c.Window+1, 0)
	}
	return s.indexFrom(first)
}

// endingAfter returns the ranges that end after a number. They are in rising order.
func endingAfter(ranges []Range, number int) []Range {
	return ranges[sort.Search(len(ranges), func(i int) bool { return ranges[i].To > number }):]
}

// chosen returns the positions that a new token's KV head is limited to, or nil.
func (s *Sequence) chosen(token, kvHead int) []Range {
	if s.Chosen == nil {
		return nil
	}
	row, perRow := token, len(s.Chosen)/s.rows()
	if s.Queries != nil {
		row, _ = slices.BinarySearch(s.Queries, token)
	}
	return s.Chosen[row*perRow+kvHead%perRow]
}

func sameChoice(a, b []Range) bool { return (a == nil) == (b == nil) && slices.Equal(a, b) }

// chosenParts yields the parts of a run whose positions are chosen. With nil that is all of it.
func chosenParts(run Run, chosen []Range) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		if chosen == nil {
			yield(run)
			return
		}
		end := run.Position + run.Count
		for _, r := range endingAfter(chosen, run.Position) {
			from, to := max(r.From, run.Position), min(r.To, end)
			if from >= end || from < to && !yield(Run{run.Index + from - run.Position, from, to - from, run.Shift}) {
				return
			}
		}
	}
}

// enter makes a segment the current one, and lists the keys in it that a bundle may see.
func (s *scratch) enter(c *Call, b *bundle, segment int) {
	s.start = segment * asm.Segment
	s.filled = s.filled[:0]
	s.transform.enter(c)
	s.shifted.intervals = s.shifted.intervals[:0]
	all := interval{s.start, s.start + asm.Segment}
	past := b.sequence.Past
	if b.mask == nil {
		s.fill(b, all)
		return
	}
	s.fill(b, interval{0, past}.clamp(all))
	size := c.Sparse.Block
	for block := max(all.from-past, 0) / size; block < len(b.mask) && past+block*size < all.to; block++ {
		if b.mask[block] {
			s.fill(b, interval{past + block*size, past + (block+1)*size}.clamp(all))
		}
	}
}

// fill adds the chosen tokens at some indices to the current segment.
func (s *scratch) fill(b *bundle, indices interval) {
	if indices.empty() {
		return
	}
	for whole := range b.sequence.runs(indices.from, indices.to) {
		for run := range chosenParts(whole, b.chosen) {
			keys := interval{run.Index - s.start, run.Index - s.start + run.Count}
			s.transform.add(keys, run.Position, len(s.filled) == 0)
			s.shifted.add(keys, run.Shift)
			if last := len(s.filled) - 1; last >= 0 && s.filled[last].to == keys.from {
				s.filled[last].to = keys.to
			} else {
				s.filled = append(s.filled, keys)
			}
		}
	}
}
