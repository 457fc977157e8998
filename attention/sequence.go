package attention

import (
	"fmt"
	"iter"
	"math"
	"sort"
)

// MaxPosition is the highest position that a token can have.
const MaxPosition = math.MaxInt32 - 1

// Sequence is one sequence's part in a call. The token with index i lives in
// Blocks[i/BlockSize]. Blocks before the first new token's window may be nil.
type Sequence struct {
	Blocks [][]byte
	Past   int // index of the first new token
	New    int // rows in this call
	// Runs gives the tokens' positions, those of the new ones too. Indices in no
	// run are holes. With nil, a token's position is its index.
	Runs []Run

	// Scores, if not nil, gets for each index the weight that its key had, summed
	// over all heads and the last Scored new tokens. It is Past+New long.
	Scores []float32
	Scored int
	// Threshold, between 0 and 1, turns on XAttention: among the new tokens, each head
	// attends only the blocks that have this share of its estimated weight.
	Threshold float32
}

// Run is tokens at consecutive indices and consecutive positions. Along a
// sequence positions may repeat, but never fall.
type Run struct {
	Index, Position, Count int
	// Shift is the tokens' position minus the position that their stored keys are rotated for.
	// A new key arrives rotated for its own position, and is rotated back by Shift before it is stored.
	Shift int
}

func (s *Sequence) checkRuns() error {
	if s.Runs == nil {
		return nil
	}
	index, position, fresh := 0, 0, 0
	for i, run := range s.Runs {
		if run.Count < 1 || run.Index < index || run.Count > s.Past+s.New-run.Index ||
			run.Position < position || run.Count-1 > MaxPosition-run.Position {
			return fmt.Errorf("run %d, %+v, is empty, out of order or out of range", i, run)
		}
		index, position = run.Index+run.Count, run.Position+run.Count-1
		fresh += min(max(index-s.Past, 0), run.Count)
	}
	if fresh != s.New {
		return fmt.Errorf("the runs have positions for %d of the %d new tokens", fresh, s.New)
	}
	return nil
}

// plainPrefix returns how many past tokens come before the first hole or shifted key.
func (s *Sequence) plainPrefix() int {
	end := s.Past
	if s.Runs != nil {
		end = 0
	}
	for _, run := range s.Runs {
		if run.Index == end && run.Shift == 0 {
			end += run.Count
		}
	}
	return min(end, s.Past)
}

// after returns the first run that ends after an index.
func (s *Sequence) after(index int) int {
	return sort.Search(len(s.Runs), func(i int) bool { return s.Runs[i].Index+s.Runs[i].Count > index })
}

// position returns the position of the token at an index.
func (s *Sequence) position(index int) int {
	if s.Runs == nil {
		return index
	}
	run := s.Runs[s.after(index)]
	return run.Position + index - run.Index
}

// shift returns the shift of the token at an index.
func (s *Sequence) shift(index int) int {
	if s.Runs == nil {
		return 0
	}
	return s.Runs[s.after(index)].Shift
}

// indexFrom returns the index of the first token at a position or beyond. There must be one.
func (s *Sequence) indexFrom(position int) int {
	if s.Runs == nil {
		return position
	}
	run := s.Runs[sort.Search(len(s.Runs), func(i int) bool { return s.Runs[i].Position+s.Runs[i].Count > position })]
	return run.Index + max(position-run.Position, 0)
}

// runs yields the parts of the runs that lie in a range of indices.
func (s *Sequence) runs(from, to int) iter.Seq[Run] {
	return func(yield func(Run) bool) {
		if s.Runs == nil {
			yield(Run{Index: from, Position: from, Count: min(to, s.Past+s.New) - from})
			return
		}
		for _, run := range s.Runs[s.after(from):] {
			skip := max(from-run.Index, 0)
			part := Run{run.Index + skip, run.Position + skip, min(run.Count, to-run.Index) - skip, run.Shift}
			if run.Index >= to || !yield(part) {
				return
			}
		}
	}
}
