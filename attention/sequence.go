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
	New    int // tokens in this call, each with a row
	// Runs gives the tokens' positions, those of the new ones too. Indices in no
	// run are holes. With nil, a token's position is its index.
	Runs []Run

	// Spans are ranges of the new tokens, counted from 0 and in rising order. The tokens of a span
	// see all of it, whatever the window.
	Spans []Range
	// Parents makes a tree of the new tokens. It has for each the number of an earlier one, or -1 if it
	// follows the past tokens. They are stored in order. But a token with d ancestors attends as if it had
	// the index Past+d and followed only those, with the same position and the same bits.
	Parents []int
	// Chosen limits each new token to some positions, among those that it would see. It has an entry
	// for each row, or for each row and KV head. An entry's ranges are in rising order, and nil is no
	// limit. A query that sees no key gets zeros.
	Chosen [][]Range
	// Queries, unless it is nil, has the only new tokens that attend and have a row, in rising
	// order. The call's mode must be AttendOnly.
	Queries []int
	// Cross says that the New rows are another sequence's queries. They take no index, and see all
	// past tokens. The call's mode must be AttendOnly.
	Cross bool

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

// rows returns the number of the sequence's rows in a call.
func (s *Sequence) rows() int {
	if s.Queries != nil {
		return len(s.Queries)
	}
	return s.New
}

// token returns the new token that one of the sequence's rows is for.
func (s *Sequence) token(row int) int {
	if s.Queries != nil {
		return s.Queries[row]
	}
	return row
}

// stored returns how many of the new rows are tokens in the blocks.
func (s *Sequence) stored() int {
	if s.Cross {
		return 0
	}
	return s.New
}

// depth returns the number of a new token's ancestors among the new tokens.
func (s *Sequence) depth(token int) (ancestors int) {
	if s.Parents == nil {
		return token
	}
	for parent := s.Parents[token]; parent >= 0; parent = s.Parents[parent] {
		ancestors++
	}
	return ancestors
}

// follows reports whether a row's token is stored right after that of the row before, and is its child.
func (s *Sequence) follows(row int) bool {
	token := s.token(row)
	return token == s.token(row-1)+1 && (s.Parents == nil || s.Parents[token] == token-1)
}

func (s *Sequence) checkRuns() error {
	if s.Runs == nil {
		return nil
	}
	index, position, fresh := 0, 0, 0
	for i, run := range s.Runs {
		if run.Count < 1 || run.Index < index || run.Count > s.Past+s.stored()-run.Index ||
			run.Position < position || run.Count-1 > MaxPosition-run.Position {
			return fmt.Errorf("run %d, %+v, is empty, out of order or out of range", i, run)
		}
		index, position = run.Index+run.Count, run.Position+run.Count-1
		fresh += min(max(index-s.Past, 0), run.Count)
	}
	if fresh != s.stored() {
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
			yield(Run{Index: from, Position: from, Count: min(to, s.Past+s.stored()) - from})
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
