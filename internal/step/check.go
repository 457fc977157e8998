package step

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Input is the tokens that a step appends to one sequence, as actors.Input describes them.
type Input struct {
	Sequence            *private.Holder
	Tokens              []int32
	Positions           []int
	Drafts, Checkpoints []int
	Scored              int
	Parents             []int
	Source              *private.Holder // of core.Runtime.Sources
}

func (in *Input) request() *private.Prepare {
	return &private.Prepare{
		Tokens: len(in.Tokens), Positions: in.Positions, Drafts: in.Drafts, Checkpoints: in.Checkpoints,
		IDs: in.Tokens, Parents: in.Parents, HasSource: in.Source != nil,
	}
}

// Check reports what is wrong with a batch, if anything.
func Check(plan *layout.Plan, batch []Input) error {
	if len(batch) == 0 {
		return errors.New("the batch is empty")
	}
	seen := make(map[*private.Holder]int, len(batch))
	for i := range batch {
		if err := batch[i].check(plan); err != nil {
			return fmt.Errorf("input %d %w", i, err)
		}
		if first, twice := seen[batch[i].Sequence]; twice {
			return fmt.Errorf("inputs %d and %d are the same sequence", first, i)
		}
		seen[batch[i].Sequence] = i
	}
	return nil
}

func (in *Input) check(plan *layout.Plan) error {
	outside := func(count int) bool { return count < 1 || count > len(in.Tokens) }
	switch {
	case in.Sequence == nil:
		return errors.New("has no sequence")
	case len(in.Tokens) == 0:
		return errors.New("has no tokens")
	case slices.ContainsFunc(in.Drafts, outside) || slices.ContainsFunc(in.Checkpoints, outside):
		return fmt.Errorf("has drafts %v and checkpoints %v, which must be counts from 1 to its %d tokens",
			in.Drafts, in.Checkpoints, len(in.Tokens))
	case in.Scored < 0 || in.Scored > 0 && plan.Eviction.Scoring.Queries != 0:
		return fmt.Errorf("has %d scored queries, but they cannot be negative, "+
			"nor be set while the eviction policy scores", in.Scored)
	}
	return in.checkTree(plan)
}

func (s *Step) checkLayer(layer int, recurrent bool) error {
	switch layers := s.rt.Plan.Layers; {
	case layer < 0 || layer >= len(layers):
		return fmt.Errorf("there is no layer %d: %d are declared", layer, len(layers))
	case recurrent && !layers[layer].Recurrent():
		return fmt.Errorf("layer %d has keys and values: it takes Attend, not Recur", layer)
	case !recurrent && layers[layer].Recurrent():
		return fmt.Errorf("layer %d has state: it takes Recur, not Attend", layer)
	}
	return s.executor.Check()
}

// checkCommit returns how many tokens each member keeps, or nil and why none.
func (s *Step) checkCommit(keep []int) ([]int, error) {
	if err := s.executor.Check(); err != nil {
		return nil, err
	}
	if layer := slices.Index(s.computed, false); layer >= 0 {
		return nil, fmt.Errorf("cannot commit: layer %d was not computed in this step", layer)
	}
	if keep == nil {
		for i := range s.members {
			if s.members[i].Parents != nil {
				return nil, fmt.Errorf("cannot commit all of input %d, which is a tree: name the path to keep", i)
			}
			keep = append(keep, len(s.members[i].Tokens))
		}
	}
	if len(keep) != len(s.members) {
		return nil, fmt.Errorf("cannot commit: %d counts for %d inputs", len(keep), len(s.members))
	}
	for i, kept := range keep {
		switch m := &s.members[i]; {
		case kept < 0 || kept > len(m.Tokens):
			return nil, fmt.Errorf("cannot commit %d tokens of input %d, which has %d", kept, i, len(m.Tokens))
		case len(s.rt.Plan.States) > 0 && kept > 0 && kept < len(m.Tokens) && !slices.Contains(m.Drafts, kept):
			return nil, fmt.Errorf("cannot commit %d tokens of input %d: "+
				"state was kept only after its drafts %v and all %d", kept, i, m.Drafts, len(m.Tokens))
		}
		if err := cmp.Or(s.members[i].checkSpans(kept), s.recurrence.fault(i, kept)); err != nil {
			return nil, fmt.Errorf("cannot commit: %w", err)
		}
	}
	return keep, nil
}

// checkSpans refuses to keep a count of tokens that ends inside a span.
func (m *member) checkSpans(kept int) error {
	length := m.prepared.Start + kept
	if span, cuts := layout.SpanAround(m.prepared.Spans, length); cuts {
		return &messages.SpanError{Span: span, Length: length}
	}
	return nil
}
