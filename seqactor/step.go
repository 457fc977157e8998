package seqactor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// pendingStep is what a sequence remembers of the step that it is in.
type pendingStep struct {
	start, tokens int              // the index of the first new token, and their number
	runs          []run            // with the new tokens
	spans         []messages.Range // among the new tokens
	tree          bool
	scored        int   // how many of the last new tokens the eviction policy scores
	foreign       bool  // its source is not exactly what a key of the prompt names
	sparse        bool  // the prefill is sparse, and so not exact
	stateAfter    []int // as in private.Prepared
	checkpoints   int   // how many of stateAfter's last entries are optional
}

// prepare begins a step. Nothing changes until endStep.
func (s *sequence) prepare(m *private.Prepare) (*private.Prepared, error) {
	switch {
	case s.step != nil:
		return nil, errInStep
	case s.overBudget:
		return nil, &private.OverBudgetError{Sequence: s.holder}
	}
	step, err := s.planStep(m)
	if err != nil {
		return nil, err
	}
	for _, after := range m.Checkpoints {
		s.addBranch(step.start + after)
	}
	views := s.planViews(step)
	s.planCheckpoints(step)
	s.step = step

	positions := s.newPositions(step, m.Parents)
	prepared := &private.Prepared{
		Positions: positions, Axes: s.axesAt(positions), Spans: step.spans, Start: step.start,
		Views: views, Needs: s.needs(step), Scored: step.scored, State: s.State, StateAfter: step.stateAfter,
	}
	if step.start < s.ownFrom {
		lastBlock := step.start / s.plan.BlockSize
		prepared.Tail = runs.Gather(s.Runs, []int{lastBlock}, s.plan.BlockSize, nil)
	}
	return prepared, nil
}

// measure returns what prepare would need.
func (s *sequence) measure(m *private.Prepare) (*private.Measured, error) {
	step, err := s.planStep(m)
	if err != nil {
		return nil, err
	}
	end, next := runs.End(step.runs)
	return &private.Measured{
		Needs: s.needs(step), FreeSlots: s.plan.Blocks(end)*s.plan.BlockSize - end, NextPosition: next,
	}, nil
}

// planStep gives the new tokens their indices and positions.
func (s *sequence) planStep(m *private.Prepare) (*pendingStep, error) {
	step := &pendingStep{start: s.nextIndex(), tokens: m.Tokens, tree: m.Parents != nil}
	fresh, err := s.newRuns(step.start, m.Tokens, m.Positions)
	if err != nil {
		return nil, err
	}
	step.runs = runs.Join(s.Runs, fresh)
	if err := cmp.Or(s.checkPlaced(step.runs), s.checkSource(m)); err != nil {
		return nil, err
	}
	step.foreign = m.HasSource && (m.InexactSource || !s.namesSource())
	if m.IDs != nil {
		step.spans, err = s.spansIn(step, m)
		if err != nil {
			return nil, err
		}
	}
	if len(s.plan.States) > 0 {
		step.stateAfter = slices.Compact(slices.Sorted(slices.Values(append([]int{m.Tokens}, m.Drafts...))))
	}
	return step, nil
}

// checkSource refuses a source that the prefix cache would not know of.
func (s *sequence) checkSource(m *private.Prepare) error {
	if m.HasSource && s.plan.PrefixCache && !s.namesSource() {
		return errors.New("its keys and values depend on its source, so its prompt needs a Key " +
			"from 0 to End that names the source, or the runtime NoPrefixCache")
	}
	return nil
}

func (s *sequence) namesSource() bool {
	return slices.ContainsFunc(s.prompt.Keys, func(key messages.Key) bool { return key.From == 0 && key.To < 0 })
}

// nextIndex returns the index for the next token. It skips the rest of a last block that is gone,
// as an edit can leave the end within a pruned or evicted one.
func (s *sequence) nextIndex() int {
	if runs.LastBlockMissing(s.plan, &s.Content) >= 0 {
		return s.plan.Blocks(len(s.Tokens)) * s.plan.BlockSize
	}
	return len(s.Tokens)
}

// maxInheritedShift is the largest shift, in positions, that new tokens inherit. It keeps the shift of a
// sequence that slides for ever from growing without bound.
const maxInheritedShift = 1 << 20

// newRuns returns the runs of the tokens to be appended. They are stored with the last token's shift,
// so that a sequence which slides by one token at a time still has one run, and not one for each token.
func (s *sequence) newRuns(index, tokens int, positions []int) (fresh []run, err error) {
	shift := 0
	if last := len(s.Runs) - 1; last >= 0 && max(s.Runs[last].Shift, -s.Runs[last].Shift) <= maxInheritedShift {
		shift = s.Runs[last].Shift
	}
	_, next := runs.End(s.Runs)
	if positions == nil {
		if tokens-1 > attention.MaxPosition-next {
			return nil, errTooFar
		}
		return []run{{Index: index, Position: next, Count: tokens, Shift: shift}}, nil
	}

	if err := s.checkPositions(tokens, positions); err != nil {
		return nil, err
	}
	for i, position := range positions {
		fresh = runs.Append(fresh, run{Index: index + i, Position: position, Count: 1, Shift: shift})
	}
	return fresh, nil
}

func (s *sequence) checkPositions(tokens int, positions []int) error {
	switch {
	case s.plan.Eviction.Rotate:
		return messages.ErrRotated
	case len(positions) != tokens:
		return fmt.Errorf("%d positions for %d tokens", len(positions), tokens)
	}
	_, next := runs.End(s.Runs)
	least := max(next-1, 0)
	for i, position := range positions {
		switch {
		case position > attention.MaxPosition:
			return errTooFar
		case position < least:
			return fmt.Errorf("new token %d has position %d, but %w: it must be at least %d",
				i, position, messages.ErrOrder, least)
		}
		least = position
	}
	if first := positions[0]; first < next { // For next itself, every edit has checked this.
		if g := runs.KeysMissing(s.plan, &s.Content, first); g >= 0 {
			return &messages.PrunedError{Layer: s.plan.Groups[g].Layers[0], Position: first, Nearest: next}
		}
	}
	return nil
}

// needs returns what a step takes from the pool: new blocks, a copy of a last block that others may
// see, and blocks for the next state. It is nil for most decodes.
func (s *sequence) needs(step *pendingStep) []private.Need {
	blocks := s.plan.Blocks(step.start+step.tokens) - s.plan.Blocks(step.start)
	if blocks == 0 && step.start >= s.ownFrom && len(s.plan.States) == 0 {
		return nil
	}
	needs := make([]private.Need, len(s.Tables), len(s.Tables)+len(s.plan.States))
	for g, table := range s.Tables {
		needs[g].Blocks = blocks
		if last := step.start / s.plan.BlockSize; step.start < s.ownFrom {
			needs[g].Rewrites = []private.Rewrite{
				{Logical: last, Block: table.IDs[last], Slot: step.start % s.plan.BlockSize},
			}
		}
	}
	for range s.plan.States {
		needs = append(needs, private.Need{Blocks: len(step.stateAfter) - step.checkpoints, Optional: step.checkpoints})
	}
	return needs
}

// endStep commits some of a step's tokens, or none. It takes the granted blocks that it now has
// tokens in, and returns the rest.
func (s *sequence) endStep(m *private.EndStep) *private.StepEnded {
	step := s.step
	s.step = nil
	kvGrants, stateGrants := m.Grants, []private.Grant(nil)
	if len(m.Grants) > len(s.Tables) {
		kvGrants, stateGrants = m.Grants[:len(s.Tables)], m.Grants[len(s.Tables):]
	}

	unused := s.takeBlocks(step, kvGrants, len(m.Tokens))
	if len(m.Tokens) > 0 {
		s.appendTokens(step, m.Tokens)
	}
	s.giveBack(unused, private.Normal)
	s.takeState(step, private.GrantedStates(stateGrants), len(m.Tokens))
	if len(m.Tokens) == 0 {
		return &private.StepEnded{}
	}

	s.markPassedBranches()
	fragmented := s.prune()
	s.addScores(m.Scores, step.scored)
	s.overBudget = s.exceedsBudget()
	return &private.StepEnded{OverBudget: s.overBudget, Fragmented: fragmented}
}

// takeBlocks puts the granted blocks that some new tokens reach into the tables, and returns those left over.
func (s *sequence) takeBlocks(step *pendingStep, grants []private.Grant, tokens int) (unused []private.BlockID) {
	last := step.start / s.plan.BlockSize
	taken := s.plan.Blocks(step.start+tokens) - s.plan.Blocks(step.start)
	for g, grant := range grants {
		table := &s.Tables[g]
		for i, id := range grant.Copies.IDs {
			if !isNoBlock(id) && tokens > 0 {
				id, table.IDs[last] = table.IDs[last], id
				table.Memory[last] = grant.Copies.Memory[i]
			}
			unused = append(unused, id)
		}
		table.IDs = append(table.IDs, grant.IDs[:taken]...)
		table.Memory = append(table.Memory, grant.Memory[:taken]...)
		unused = append(unused, grant.IDs[taken:]...)
	}
	return unused
}

func (s *sequence) appendTokens(step *pendingStep, tokens []int32) {
	if skipped := step.start - len(s.Tokens); skipped > 0 {
		s.Tokens = append(s.Tokens, make([]int32, skipped)...)
		s.setHoles(true)
	}
	s.Tokens = append(s.Tokens, tokens...)
	s.Runs = slices.AppendSeq(s.Runs[:0], runs.Within(step.runs, 0, len(s.Tokens)))
	s.ownFrom = min(s.ownFrom, step.start)
	s.prompt.Remaining = max(s.prompt.Remaining-len(tokens), 0)

	if step.sparse {
		s.tell(&private.CountSparse{Tokens: len(tokens)})
	}
	if s.staysUnedited(step) {
		s.Unedited = s.Runs[0].Count
	}
	s.publish(s.findableLength())
}

// staysUnedited reports whether a step exactly continues an unedited sequence that starts at position 0.
func (s *sequence) staysUnedited(step *pendingStep) bool {
	exact := !step.sparse && !step.foreign
	return exact && s.Unedited == step.start && step.runs[0].Index == 0 && step.runs[0].Position == 0
}
