package seqactor

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

func (s *sequence) label() string { return cmp.Or(s.prompt.Label, "#"+strconv.Itoa(s.holder.Number)) }

func (s *sequence) describe() messages.Description {
	d := messages.Description{
		Label:  s.label(),
		Length: runs.Count(s.Runs), Lowest: -1, Highest: -1, Holes: []messages.Range{}, Busy: s.step != nil,
	}
	for _, r := range s.Runs {
		if d.Lowest < 0 {
			d.Lowest = r.Position
		} else if r.Position > d.Highest+1 {
			d.Holes = append(d.Holes, messages.Range{From: d.Highest + 1, To: r.Position})
		}
		d.Highest = r.Position + r.Count - 1
	}
	for g := range s.Tables {
		d.Groups = append(d.Groups, s.holding(g))
	}
	for range s.plan.States {
		d.Groups = append(d.Groups, messages.Holding{Blocks: min(len(s.State.IDs), 1) + min(len(s.spare.IDs), 1), Tokens: d.Length, Lowest: d.Lowest})
	}
	return d
}

func (s *sequence) holding(g int) messages.Holding {
	h, ids, blockSize := messages.Holding{Lowest: -1}, s.Tables[g].IDs, s.plan.BlockSize
	for first, end := s.pruned[g], 0; first < len(ids); first = end + 1 {
		for end = first; end < len(ids) && !isNoBlock(ids[end]); {
			end++
		}
		h.Blocks += end - first
		for r := range runs.Within(s.Runs, first*blockSize, end*blockSize) {
			if h.Tokens += r.Count; h.Lowest < 0 {
				h.Lowest = r.Position
			}
		}
	}
	if s.plan.Evicts(g) {
		h.Evicted, _ = runs.At(s.Runs, s.Tables[g].Absent(), blockSize)
	}
	return h
}

func (s *sequence) sketch(last int) *private.Sketched {
	sketch := &private.Sketched{Number: s.holder.Number, Label: s.label(), Salt: s.prompt.Salt}
	sketch.Length, sketch.Lowest, sketch.Highest = runs.Count(s.Runs), -1, -1
	end, next := runs.End(s.Runs)
	if sketch.Length > 0 {
		sketch.Lowest, sketch.Highest = s.Runs[0].Position, next-1
	}
	for r := range runs.Within(s.Runs, runs.IndexAfter(s.Runs, sketch.Length-max(last, 0)), end) {
		sketch.Last = append(sketch.Last, s.Tokens[r.Index:][:r.Count]...)
	}
	for _, table := range s.Tables {
		sketch.Blocks = append(sketch.Blocks, table.IDs...)
	}
	sketch.Blocks = slices.DeleteFunc(slices.Concat(sketch.Blocks, s.State.IDs, s.spare.IDs), isNoBlock)
	return sketch
}

func (s *sequence) count(positions messages.Range) (n int) {
	from, to := runs.Indices(s.Runs, positions)
	for r := range runs.Within(s.Runs, from, to) {
		n += r.Count
	}
	return n
}

func (s *sequence) list(positions messages.Range) (tokens []messages.Token) {
	from, to := runs.Indices(s.Runs, positions)
	for r := range runs.Within(s.Runs, from, to) {
		for i, id := range s.Tokens[r.Index:][:r.Count] {
			tokens = append(tokens, messages.Token{Position: r.Position + i, ID: id})
		}
	}
	return tokens
}
