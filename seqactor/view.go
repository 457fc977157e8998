package seqactor

import (
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages/private"
)

// A view is a copy of only the blocks that a step attends, so it costs no more than attention does,
// however long the tables have grown.

// planViews returns each group's view, and notes in the step how eviction and sparse prefill apply to it.
func (s *sequence) planViews(step *pendingStep) []private.View {
	var method eviction.Method
	if !step.tree { // Its queries may never be committed.
		method, step.scored = s.sparseMethod(step.tokens), s.scoredTokens(step.tokens)
	}
	if method == eviction.XAttention && len(step.spans) > 0 { // Its estimate is causal.
		method = ""
	}
	views := make([]private.View, len(s.Tables))
	for g, group := range s.plan.Groups {
		var visible []int // the committed logical blocks to attend; nil for all from the window on
		if s.plan.Evicts(g) && len(s.held(g)) < len(s.Tables[g].IDs) {
			visible = append([]int{}, s.held(g)...)
		}
		if method == eviction.TriShape && group.Lossy {
			if ends := s.startAndRecent(g, step.start); ends != nil {
				visible = ends
				step.sparse, step.scored = true, 0 // Scores would be unfair to the omitted tokens.
			}
		}

		if visible != nil {
			views[g] = s.gatheredView(g, step, visible)
		} else {
			views[g] = s.contiguousView(g, step)
		}
		if method == eviction.XAttention && group.Lossy {
			views[g].Threshold = s.plan.Prefill.Threshold
			step.sparse = true
		}
	}
	return views
}

// sparseMethod returns the method of sparse prefill for a step, if any. Only a prompt is sparse, and
// its last Prefill.Tail tokens have rules of their own.
func (s *sequence) sparseMethod(tokens int) eviction.Method {
	prefill := s.plan.Prefill
	after := max(s.prompt.Remaining-tokens, 0)
	switch {
	case s.prompt.Exact || s.prompt.Remaining == 0:
	case prefill.Method == eviction.TriShape && after >= prefill.Tail:
		return eviction.TriShape
	case prefill.Method == eviction.XAttention && (after == 0 || after >= prefill.Tail):
		if (attention.Tiling{Block: prefill.Block}).Masks(tokens) {
			return eviction.XAttention
		}
	}
	return ""
}

// scoredTokens returns how many of a step's last tokens the eviction policy scores.
func (s *sequence) scoredTokens(tokens int) int {
	switch queries := s.plan.Eviction.Scoring.Queries; {
	case s.prompt.Exact:
		return 0
	case queries == eviction.AllQueries:
		return tokens
	default:
		after := max(s.prompt.Remaining-tokens, 0)
		return min(max(queries-after, 0), tokens)
	}
}

// startAndRecent returns the blocks that tri-shape prefill attends, or nil if that is all of them.
func (s *sequence) startAndRecent(group, length int) []int {
	from := s.plan.Prefill.Start / s.plan.BlockSize
	to := (s.slotsBefore(group, length) - s.plan.Prefill.Recent) / s.plan.BlockSize
	if from >= to {
		return nil
	}
	held := s.held(group)
	return append(append([]int{}, held[:from]...), held[to:]...)
}

// contiguousView returns a view of a group's blocks from its window's first segment on.
func (s *sequence) contiguousView(group int, step *pendingStep) private.View {
	blockSize := s.plan.BlockSize
	end := step.start + step.tokens
	skipped := s.prunedBelow[group] * blockSize / asm.Segment * asm.Segment
	view := private.View{Skipped: skipped}
	view.Past, view.New = step.start-skipped, step.tokens
	view.Blocks = make([][]byte, 0, s.plan.Blocks(end-skipped))
	view.Blocks = append(view.Blocks, s.Tables[group].Memory[skipped/blockSize:]...)
	closed := s.closedPositions() // Under rotation a whole window shifts down, as the new tokens' positions do.
	for r := range runs.Within(step.runs, skipped, end) {
		r.Index -= skipped
		r.Shift -= closed
		view.Runs = append(view.Runs, r)
	}
	return view
}

// gatheredView returns a view of only some of a group's committed blocks, and then the new ones.
func (s *sequence) gatheredView(group int, step *pendingStep, visible []int) private.View {
	table := &s.Tables[group]
	view := private.View{Logical: slices.Clone(visible)}
	for logical := len(table.IDs); logical < s.plan.Blocks(step.start+step.tokens); logical++ {
		view.Logical = append(view.Logical, logical)
	}
	view.Past, view.New = step.start-(len(table.IDs)-len(visible))*s.plan.BlockSize, step.tokens
	view.Blocks = make([][]byte, 0, len(view.Logical))
	for _, logical := range visible {
		view.Blocks = append(view.Blocks, table.Memory[logical])
	}

	var shift func(logical int) int
	if s.plan.Eviction.Rotate {
		shift = func(logical int) int { return -s.evictedBefore(group, logical) * s.plan.BlockSize }
	}
	view.Runs = runs.Gather(step.runs, view.Logical, s.plan.BlockSize, shift)
	return view
}

// newPositions returns the positions for which the caller is to rotate a step's queries and keys.
func (s *sequence) newPositions(step *pendingStep, parents []int) []int {
	positions := make([]int, 0, step.tokens)
	closed := s.closedPositions()
	for r := range runs.Within(step.runs, step.start, step.start+step.tokens) {
		for i := range r.Count {
			positions = append(positions, r.Position+i-closed)
		}
	}
	if parents != nil {
		return placesOf(positions[0], step.tokens, parents)
	}
	return positions
}
