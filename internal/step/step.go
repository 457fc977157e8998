// Package step takes one batch through the cache: it reserves blocks, runs the layers' phases, and
// commits or aborts. A step changes no sequence until its commit.
package step

import (
	"fmt"
	"slices"
	"sync"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/executor"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

var (
	// ErrEnded is the error for a call after the step's commit or abort.
	ErrEnded = fmt.Errorf("the step is %w: it was committed or aborted", messages.ErrClosed)
	// ErrBusy is the error for a call during another.
	ErrBusy = fmt.Errorf("the step is %w: it is in another call", messages.ErrBusy)
)

// Step is one pass of a batch through a model. It takes one call at a time, but for Abort.
type Step struct {
	rt       *core.Runtime
	executor *executor.Executor
	members  []member
	// Positions has the position of each row.
	Positions []int
	// Axes has each row's position by axis, if a sequence has grids.
	Axes [][]int

	views      [][]attention.Sequence // by KV group and member
	computed   []bool                 // by layer
	sources    sources
	recurrence recurrence

	// The current call of attention, and memory for its parts.
	operator  *attention.Operator
	call      attention.Call
	sequences []attention.Sequence
	queries   []int
	choices   choices

	mu      sync.Mutex
	running bool  // a call has the fields above to itself
	ended   error // what later calls get
}

// member is one sequence in a step.
type member struct {
	Input
	leased   bool
	pending  private.Pending
	prepared *private.Prepared // once the sequence is busy with this step
	grants   []private.Grant   // by group
	row      int               // of its first token
	scores   [][]float32       // by layer
}

// Begin starts a step with room for the whole batch, or for none of it. The batch has passed Check.
// If it succeeds, the step closes the executor at its end.
func Begin(rt *core.Runtime, e *executor.Executor, batch []Input) (*Step, error) {
	s := &Step{rt: rt, executor: e, members: make([]member, len(batch)), computed: make([]bool, len(rt.Plan.Layers))}
	for i, input := range batch {
		input.Tokens, input.Drafts = slices.Clone(input.Tokens), slices.Clone(input.Drafts)
		input.Parents = slices.Clone(input.Parents)
		s.members[i].Input = input
	}
	for _, stage := range []func() error{s.snapshotSources, s.prepare, s.reserve, s.copyOnWrite} {
		err := e.Check()
		if err == nil {
			err = stage()
		}
		if err != nil {
			s.release(nil)
			return nil, err
		}
	}
	s.assemble()
	return s, nil
}

// prepare leases the sequences and asks each for its view. It sends to all before it
// waits for any, since a round trip costs far more than a send.
func (s *Step) prepare() (err error) {
	for i := range s.members {
		m := &s.members[i]
		m.leased = m.Sequence.Lease()
		if !m.leased {
			return fmt.Errorf("input %d: %w", i, m.Sequence.Actor.ErrClosed())
		}
	}
	for i := range s.members {
		m := &s.members[i]
		request := m.request()
		request.InexactSource = s.sources.inexact(m.Source)
		m.pending = m.Sequence.Actor.Send(request)
	}
	for i := range s.members {
		var refusal error
		s.members[i].prepared, refusal = private.Await[private.Prepared](s.members[i].pending)
		if refusal != nil && err == nil {
			err = fmt.Errorf("input %d: %w", i, refusal)
		}
	}
	return err
}

// reserve sends the pool one request, if any sequence needs blocks.
func (s *Step) reserve() error {
	var request private.Reserve
	var needy []*member
	for i := range s.members {
		if m := &s.members[i]; m.prepared.Needs != nil {
			needy = append(needy, m)
			request.Holders = append(request.Holders, m.Sequence)
			request.Needs = append(request.Needs, m.prepared.Needs)
		}
	}
	if len(needy) == 0 {
		return nil
	}
	reserved, err := private.Await[private.Reserved](s.rt.Pool.Send(&request))
	if err != nil {
		return err
	}
	for i, m := range needy {
		m.grants = reserved.Grants[i]
	}
	return nil
}

// copyOnWrite copies the last block of each sequence that may not append to it in place.
func (s *Step) copyOnWrite() error {
	var copying []*member
	for i := range s.members {
		if m := &s.members[i]; slices.ContainsFunc(m.grants, func(g private.Grant) bool { return copyIn(g) != nil }) {
			copying = append(copying, m)
		}
	}
	if len(copying) == 0 {
		return nil
	}
	layers := s.rt.Plan.Layers
	copyLayer := func(_, task int) {
		m, l := copying[task/len(layers)], &layers[task%len(layers)]
		if block := copyIn(m.grants[l.Group]); block != nil {
			original := m.prepared.Views[l.Group].Blocks
			for _, r := range m.prepared.Tail {
				l.CopySlots(block, r.Index, original[len(original)-1], r.Index, r.Count)
			}
		}
	}
	return s.rt.WithMemory(func() error { return s.executor.Parallel(len(copying)*len(layers), copyLayer) })
}

// copyIn returns the block that replaces a sequence's last one, or nil.
func copyIn(grant private.Grant) []byte {
	if len(grant.Copies.Memory) == 0 {
		return nil
	}
	return grant.Copies.Memory[0]
}

// assemble joins views and grants into the tables that attention reads.
func (s *Step) assemble() {
	s.views = make([][]attention.Sequence, len(s.rt.Plan.Groups))
	for i := range s.members {
		m := &s.members[i]
		m.row = len(s.Positions)
		s.Positions = append(s.Positions, m.prepared.Positions...)
		var spans []attention.Range
		for _, span := range m.prepared.Spans {
			spans = append(spans, attention.Range{From: span.From - m.prepared.Start, To: span.To - m.prepared.Start})
		}
		for g, view := range m.prepared.Views {
			if m.grants != nil {
				if block := copyIn(m.grants[g]); block != nil {
					view.Blocks[len(view.Blocks)-1] = block
				}
				view.Blocks = append(view.Blocks, m.grants[g].Memory...)
			}
			view.Spans, view.Parents = spans, m.Parents
			s.views[g] = append(s.views[g], view.Sequence)
		}
		s.allocateScores(m, i)
	}
	s.assembleAxes()
}

// assembleAxes joins the members' positions by axis. One that lacks an axis has its plain positions there.
func (s *Step) assembleAxes() {
	for i := range s.members {
		m := &s.members[i]
		for axis, positions := range m.prepared.Axes {
			if axis == len(s.Axes) {
				s.Axes = append(s.Axes, slices.Clone(s.Positions))
			}
			copy(s.Axes[axis][m.row:], positions)
		}
	}
}

// Workers returns the most tasks that Parallel runs at once.
func (s *Step) Workers() int { return s.executor.Workers() }

// Parallel runs the caller's own tasks on the workers.
func (s *Step) Parallel(tasks int, do func(worker, task int)) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	if tasks < 0 || do == nil {
		return fmt.Errorf("a parallel phase needs a function and 0 or more tasks, not %d", tasks)
	}
	return s.executor.Parallel(tasks, do)
}

// Outcome is what a sequence has answered to a commit.
type Outcome struct {
	Sequence *private.Holder
	private.StepEnded
}

// Commit ends the step with the first keep[i] tokens of each input, or with nil all. If it fails, the step is
// aborted. It returns the sequences that want memory reclaimed.
func (s *Step) Commit(keep []int) ([]Outcome, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	keep, err := s.checkCommit(keep)
	if err == nil {
		keep, err = s.keepPaths(keep)
	}
	s.executor.Close()
	outcomes := s.release(keep)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, s.ended = false, ErrEnded
	return outcomes, err
}

// release sends one EndStep to each sequence; nil keeps nothing. No worker is on the step's
// blocks any more, so the leases end too.
func (s *Step) release(keep []int) (outcomes []Outcome) {
	for i := range s.members {
		if m := &s.members[i]; m.prepared != nil {
			end := &private.EndStep{Grants: m.grants}
			if keep != nil {
				end.Tokens, end.Scores = m.Tokens[:keep[i]], s.scoresForPolicy(m, keep[i])
			}
			m.pending = m.Sequence.Actor.Send(end)
		}
	}
	for i := range s.members {
		m := &s.members[i]
		if m.prepared != nil {
			// Only a sequence that has been closed fails to answer, and its batch mates go on without it.
			ended, err := private.Await[private.StepEnded](m.pending)
			if err == nil && *ended != (private.StepEnded{}) {
				outcomes = append(outcomes, Outcome{m.Sequence, *ended})
			}
		}
		if m.leased {
			m.Sequence.EndLease(s.rt.Pool)
		}
	}
	if s.operator != nil {
		s.rt.PutOperator(s.operator)
	}
	s.recurrence.releaseScratch()
	s.releaseSources()
	s.members, s.views, s.sequences, s.operator, s.call = nil, nil, nil, nil, attention.Call{}
	return outcomes
}

// Abort ends the step as if it had never begun. During another call it interrupts that, and takes
// effect as that returns.
func (s *Step) Abort() {
	s.executor.Fail(ErrEnded)
	if s.enter() == nil {
		s.leave()
	}
}

// Ended reports whether the step has been committed or aborted.
func (s *Step) Ended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended != nil
}

// enter admits one call, which must leave.
func (s *Step) enter() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended != nil:
		return s.ended
	case s.running:
		return ErrBusy
	}
	s.running = true
	return nil
}

// leave aborts the step if something has failed it during the call.
func (s *Step) leave() {
	s.mu.Lock()
	failure := s.executor.Err()
	s.running, s.ended = false, failure
	s.mu.Unlock()
	if failure != nil {
		s.executor.Close()
		s.release(nil)
	}
}
