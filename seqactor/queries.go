package seqactor

import (
	"slices"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

func (s *sequence) describe() messages.Description {
	d := messages.Description{
		Label: s.label(), Length: runs.Count(s.Runs), Lowest: -1, Highest: -1, Holes: []messages.Range{},
		Busy: s.step != nil,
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
	state := messages.Holding{Blocks: min(len(s.State.IDs), 1), Tokens: d.Length, Lowest: d.Lowest}
	for range s.plan.States {
		d.Groups = append(d.Groups, state)
	}
	return d
}

func (s *sequence) holding(group int) messages.Holding {
	h := messages.Holding{Lowest: -1}
	ids := s.Tables[group].IDs
	blockSize := s.plan.BlockSize
	for first, end := s.prunedBelow[group], 0; first < len(ids); first = end + 1 {
		end = first
		for end < len(ids) && !isNoBlock(ids[end]) {
			end++
		}
		h.Blocks += end - first
		for r := range runs.Within(s.Runs, first*blockSize, end*blockSize) {
			h.Tokens += r.Count
			if h.Lowest < 0 {
				h.Lowest = r.Position
			}
		}
	}
	if s.plan.Evicts(group) {
		h.Evicted, _ = runs.At(s.Runs, s.Tables[group].Absent(), blockSize)
	}
	return h
}

func (s *sequence) summarize(lastTokens int) *private.Summary {
	summary := &private.Summary{
		Number: s.holder.Number, Label: s.label(), Salt: s.prompt.Salt,
		Length: runs.Count(s.Runs), Lowest: -1, Highest: -1,
	}
	end, next := runs.End(s.Runs)
	if summary.Length > 0 {
		summary.Lowest, summary.Highest = s.Runs[0].Position, next-1
	}
	for r := range runs.Within(s.Runs, runs.IndexAfter(s.Runs, summary.Length-max(lastTokens, 0)), end) {
		summary.Last = append(summary.Last, s.Tokens[r.Index:][:r.Count]...)
	}
	summary.Blocks = slices.DeleteFunc(slices.Concat(allBlockIDs(&s.Content)...), isNoBlock)
	return summary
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
