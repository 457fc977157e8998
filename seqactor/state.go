package seqactor

import (
	"slices"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Recurrent state is never updated in place. A step writes the next state into new blocks,
// and its commit gives the old ones back.

// planCheckpoints adds a step's optional checkpoints to step.stateAfter. The pool may grant only the
// first, so the most useful lead: the resume points, then the interval's multiples from the last down.
func (s *sequence) planCheckpoints(step *pendingStep) {
	if len(s.plan.States) == 0 || !s.plan.PrefixCache || !s.staysUnedited(step) {
		return
	}
	lengths := slices.Clone(s.resumePoints)
	unedited := step.runs[0].Count
	for length := unedited / s.plan.Interval * s.plan.Interval; length > step.start; length -= s.plan.Interval {
		lengths = append(lengths, length)
	}
	for _, length := range lengths {
		after, resumable := length-step.start, length <= unedited && s.checkLength(length) == nil
		if after > 0 && resumable && !slices.Contains(step.stateAfter, after) {
			step.stateAfter = append(step.stateAfter, after)
			step.checkpoints++
		}
	}
}

// takeState takes the state after the kept tokens, which have been appended. It publishes the
// checkpoints among them, and gives back all other states.
func (s *sequence) takeState(step *pendingStep, granted []private.Table, kept int) {
	var unused byPriority
	giveUp := func(state private.Table, length int) {
		priority := private.Periodic
		if slices.Contains(s.resumePoints, length) {
			priority = private.ResumePoint
		}
		unused[priority] = append(unused[priority], state.IDs...)
	}
	for i, state := range granted {
		after := step.stateAfter[i]
		length := step.start + after
		if after <= kept && (length%s.plan.Interval == 0 || slices.Contains(s.resumePoints, length)) {
			s.publishState(length, state)
		}
		if after == kept {
			giveUp(s.State, step.start)
			s.State = state
		} else {
			giveUp(state, length)
		}
	}
	s.giveBackAll(&unused)
}

// checkState refuses an edit that changes which tokens the state has taken in,
// unless it leaves none or brings the state along.
func (s *sequence) checkState(e *edit) error {
	left := runs.Count(e.content.Runs)
	if len(s.plan.States) == 0 || e.bringsState || left == runs.Count(s.Runs) || left == 0 {
		return nil
	}
	return s.stateError(0)
}

// stateError returns the error for an edit at a position. State can be cut only at 0 or at the end, and
// Nearest is the closer of the two.
func (s *sequence) stateError(position int) error {
	err := &messages.StateError{Layer: s.plan.States[0].Layers[0]}
	if _, end := runs.End(s.Runs); position > end-position {
		err.Nearest = end
	}
	return err
}
