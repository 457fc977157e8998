package actors

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

var (
	errStepEnded = fmt.Errorf("the step is %w: it was committed or aborted", messages.ErrClosed)
	errStepBusy  = fmt.Errorf("the step is %w: it is in another call", messages.ErrBusy)
)

// step is a step's life after Begin, behind both the handle and the actor.
type step struct {
	rt         *Runtime
	crew       *crew
	members    []member
	tables     [][]attention.Sequence // by group and member
	positions  []int
	moved      bool
	written    []bool // by layer
	operator   *attention.Operator
	call       attention.Call
	recurrence recurrence

	mu      sync.Mutex
	running bool  // a call has the fields above to itself
	ended   error // what later calls get
	losses  []messages.Loss
}

// enter admits one call, which must leave.
func (s *step) enter() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended != nil:
		return s.ended
	case s.running:
		return errStepBusy
	}
	s.running = true
	return nil
}

// leave aborts the step if something failed it during the call.
func (s *step) leave() {
	s.mu.Lock()
	failure := s.crew.err()
	s.running, s.ended = false, failure
	s.mu.Unlock()
	if failure != nil {
		s.settle(nil)
	}
}

func (s *step) abort() {
	s.crew.fail(errStepEnded)
	if s.enter() == nil {
		s.leave()
	}
}

func (s *step) parallel(tasks int, do func(worker, task int)) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	if tasks < 0 || do == nil {
		return fmt.Errorf("a parallel phase needs a function and 0 or more tasks, not %d", tasks)
	}
	return s.crew.Parallel(tasks, do)
}

func (s *step) attend(m *messages.Attend) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	if err := s.checkLayer(m.Layer, false); err != nil {
		return err
	}

	l := &s.rt.layers[m.Layer]
	s.call = l.Call
	s.call.Sequences, s.call.Output = s.tables[l.group], attention.Rows(m.Output)
	s.call.Query, s.call.Key, s.call.Value = attention.Rows(m.Query), attention.Rows(m.Key), attention.Rows(m.Value)
	for i := range s.members {
		if scores := s.members[i].scores; scores != nil {
			s.call.Sequences[i].Scores = scores[m.Layer]
		}
	}
	if err := s.rt.touch(func() error { return s.borrowOperator().Attend(&s.call, s.crew) }); err != nil {
		return fmt.Errorf("layer %d: %w", m.Layer, err)
	}
	s.written[m.Layer] = true
	return nil
}

// borrowOperator returns one that is the step's until it ends.
func (s *step) borrowOperator() *attention.Operator {
	if s.operator == nil {
		s.operator = s.rt.operators.Get().(*attention.Operator)
	}
	return s.operator
}

func (s *step) checkLayer(layer int, recurrent bool) error {
	switch {
	case layer < 0 || layer >= len(s.rt.layers):
		return fmt.Errorf("there is no layer %d: %d are declared", layer, len(s.rt.layers))
	case recurrent && s.rt.layers[layer].tensors == nil:
		return fmt.Errorf("layer %d has keys and values: it takes Attend, not Recur", layer)
	case !recurrent && s.rt.layers[layer].tensors != nil:
		return fmt.Errorf("layer %d has state: it takes Recur, not Attend", layer)
	}
	return s.crew.check()
}

func (s *step) commit(keep []int) error {
	if err := s.enter(); err != nil {
		return err
	}
	keep, err := s.checkCommit(keep)
	members := s.members
	s.settle(keep)
	var losses []messages.Loss
	for _, m := range members {
		lost, _ := s.rt.trim(context.Background(), m.Sequence, s.crew.helping) // If it cannot, the next step tries again, and says why.
		if losses = append(losses, lost...); m.Sequence.holder.Bloated.Swap(false) {
			_, _ = m.Sequence.compact(context.Background(), s.crew.helping) // If it cannot, the next commit tries again.
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, s.ended, s.losses = false, errStepEnded, append(s.losses, losses...)
	return err
}

// checkCommit returns how many tokens each member keeps, or nil and why none.
func (s *step) checkCommit(keep []int) ([]int, error) {
	if err := s.crew.check(); err != nil {
		return nil, err
	}
	if layer := slices.Index(s.written, false); layer >= 0 {
		return nil, fmt.Errorf("cannot commit: layer %d was not computed in this step", layer)
	}
	if err := s.rt.touch(s.checkKept); err != nil {
		return nil, err
	}
	if keep == nil {
		for _, m := range s.members {
			keep = append(keep, len(m.Tokens))
		}
	}
	if len(keep) != len(s.members) {
		return nil, fmt.Errorf("cannot commit: %d counts for %d inputs", len(keep), len(s.members))
	}
	for i, m := range s.members {
		if keep[i] < 0 || keep[i] > len(m.Tokens) {
			return nil, fmt.Errorf("cannot commit %d tokens of input %d, which has %d", keep[i], i, len(m.Tokens))
		}
		if len(s.rt.plan.States) > 0 && keep[i] > 0 && keep[i] < len(m.Tokens) && !slices.Contains(m.Drafts, keep[i]) {
			return nil, fmt.Errorf("cannot commit %d tokens of input %d: state was kept only after its drafts %v and all %d", keep[i], i, m.Drafts, len(m.Tokens))
		}
	}
	return keep, nil
}

// settle ends the step with one message to each sequence; nil keeps nothing.
// No worker is on the step's blocks any more, so the leases end too.
func (s *step) settle(keep []int) {
	s.crew.dismiss()
	for i := range s.members {
		if m := &s.members[i]; m.view != nil {
			settle := &private.Settle{Grants: m.grants, Moved: s.moved, Evict: m.victims}
			if keep != nil {
				settle.Tokens, settle.Scores = m.Tokens[:keep[i]], s.tally(m, keep[i])
			}
			m.pending = m.Sequence.actor.send(settle)
		}
	}
	for _, m := range s.members {
		if m.view != nil {
			// A sequence that has ended has no content to differ from its batch mates'.
			_, _ = await[messages.Done](m.Sequence.actor, m.pending)
		}
		if m.leased {
			s.rt.endLease(m.Sequence.holder)
		}
	}
	if s.operator != nil {
		s.rt.operators.Put(s.operator)
	}
	s.members, s.tables, s.operator, s.call = nil, nil, nil, attention.Call{}
}
