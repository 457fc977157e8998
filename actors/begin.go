package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Input is the tokens that a step appends to one sequence: one to decode, or
// many to prefill.
type Input struct {
	Sequence *Sequence
	Tokens   []int32
	// Positions has one for each token, never below the one before. With nil
	// they go on from the last position + 1.
	Positions []int
	// Drafts are counts of the tokens, besides all and none, at which CommitFirst may
	// stop. Only state needs them, and each takes a block of it while the step lasts.
	Drafts []int
	// Checkpoints are counts after which others are likely to resume. They are kept
	// if there is room.
	Checkpoints []int
	// Scored asks for Step.Scores, from up to so many of the last tokens. It must be
	// 0 if an eviction policy scores.
	Scored int
}

// member is one sequence in a step.
type member struct {
	Input
	leased  bool
	pending <-chan any
	view    *private.Prepared // once the sequence is busy with this step
	grants  []private.Grant
	kept    []keptState // once a recurrent layer has asked
	row     int         // of its first token
	blocks  [][][]byte  // by group and place, as the grants leave them
	scores  [][]float32 // by layer
	victims [][]int     // by group, the places that an eviction takes
}

// Begin starts a step, with room for the whole batch or for none of it. It
// never waits for memory: a batch that does not fit, even after compacting what
// edits left sparse and any eviction under pressure, fails at once with a
// *messages.ShortageError.
//
// The context covers the whole step. Once it is cancelled, the step's next
// phase or its commit fails, and aborts it.
func (rt *Runtime) Begin(ctx context.Context, batch []Input) (*Step, error) {
	s, err := rt.begin(ctx, batch, true)
	if err != nil {
		return nil, err
	}
	handle := &Step{step: s}
	handle.cleanup = runtime.AddCleanup(handle, func(s *step) { go s.abort() }, s)
	return handle, nil
}

func (rt *Runtime) begin(ctx context.Context, batch []Input, helping bool) (s *step, err error) {
	if err := rt.checkBatch(batch); err != nil {
		return nil, err
	}
	var losses []messages.Loss
	for _, input := range batch {
		lost, err := rt.trim(ctx, input.Sequence, helping) // Only if that failed at its last commit.
		if err != nil {
			return nil, err
		}
		losses = append(losses, lost...)
	}
	try := func() error {
		s, err = rt.start(ctx, batch, helping)
		return err
	}
	for rt.withRoom(ctx, helping, try) != nil {
		shortage, short := errors.AsType[*messages.ShortageError](err)
		if !short {
			return nil, err
		}
		shortage.Losses = losses
		lost, err := rt.relieve(ctx, shortage, batch, helping)
		if len(lost) == 0 {
			return nil, cmp.Or(err, error(shortage))
		}
		losses = append(losses, lost...)
	}
	s.losses = losses
	return s, nil
}

// withRoom tries something again if it is short of memory and more can be had:
// from compacting, or from the disk's writer once it has made its copy.
func (rt *Runtime) withRoom(ctx context.Context, helping bool, try func() error) error {
	err := try()
	if _, short := errors.AsType[*messages.ShortageError](err); !short {
		return err
	}
	rt.borrowing.Lock()
	defer rt.borrowing.Unlock()
	rt.compactAll(ctx, helping)
	return try() // Even if nothing moved: whoever had the lock may have made room.
}

// start begins a step. An input without tokens is compacted.
func (rt *Runtime) start(ctx context.Context, batch []Input, helping bool) (*step, error) {
	s := &step{
		rt: rt, crew: newCrew(ctx, rt, helping),
		members: make([]member, len(batch)), written: make([]bool, len(rt.layers)),
	}
	for i, input := range batch {
		s.members[i].Input, s.members[i].Tokens = input, slices.Clone(input.Tokens)
		s.members[i].Drafts = slices.Clone(input.Drafts)
	}
	for _, stage := range []func() error{s.prepare, s.reserve, s.assemble, s.move} {
		err := s.crew.check()
		if err == nil {
			err = stage()
		}
		if err != nil {
			s.settle(nil)
			return nil, err
		}
	}
	return s, nil
}

func (rt *Runtime) checkBatch(batch []Input) error {
	if len(batch) == 0 {
		return errors.New("the batch is empty")
	}
	seen := make(map[*private.Holder]int, len(batch))
	for i, input := range batch {
		switch {
		case input.Sequence == nil:
			return fmt.Errorf("input %d has no sequence", i)
		case input.Sequence.rt != rt:
			return fmt.Errorf("input %d is a sequence of another runtime", i)
		case len(input.Tokens) == 0:
			return fmt.Errorf("input %d has no tokens", i)
		case slices.ContainsFunc(slices.Concat(input.Drafts, input.Checkpoints), func(n int) bool { return n < 1 || n > len(input.Tokens) }):
			return fmt.Errorf("input %d has drafts %v and checkpoints %v, which must be counts from 1 to its %d tokens", i, input.Drafts, input.Checkpoints, len(input.Tokens))
		case input.Scored < 0 || input.Scored > 0 && rt.plan.Eviction.Scoring.Queries != 0:
			return fmt.Errorf("input %d has %d scored queries, but they cannot be negative, nor be set while the eviction policy scores", i, input.Scored)
		}
		holder := input.Sequence.holder
		if first, twice := seen[holder]; twice && holder != nil {
			return fmt.Errorf("inputs %d and %d are the same sequence", first, i)
		}
		seen[holder] = i
	}
	return nil
}

// prepare leases the sequences and asks each for its view. It sends to all
// before it waits for any, since a round trip costs far more than a send.
func (s *step) prepare() (err error) {
	for i := range s.members {
		m := &s.members[i]
		if m.leased = m.Sequence.holder != nil && m.Sequence.holder.Lease(); !m.leased {
			return fmt.Errorf("input %d: %w", i, m.Sequence.actor.errClosed())
		}
	}
	for i := range s.members {
		if m := &s.members[i]; len(m.Tokens) > 0 {
			m.pending = m.Sequence.actor.send(&private.Prepare{Tokens: len(m.Tokens), Positions: m.Positions, Drafts: m.Drafts, Checkpoints: m.Checkpoints})
		} else {
			m.pending = m.Sequence.actor.send(&private.Tidy{})
		}
	}
	for i := range s.members {
		m := &s.members[i]
		view, refusal := await[private.Prepared](m.Sequence.actor, m.pending)
		if m.view = view; refusal != nil && err == nil {
			err = fmt.Errorf("input %d: %w", i, refusal)
		}
	}
	return err
}

// reserve sends the pool one request, if any sequence lacks room.
func (s *step) reserve() error {
	var request private.Reserve
	var needy []*member
	for i := range s.members {
		if m := &s.members[i]; m.view.Needs != nil {
			needy = append(needy, m)
			request.Holders, request.Needs = append(request.Holders, m.Sequence.holder), append(request.Needs, m.view.Needs)
		}
	}
	if len(needy) == 0 {
		return nil
	}
	reserved, err := await[private.Reserved](s.rt.pool, s.rt.pool.send(&request))
	if err != nil {
		return err
	}
	for i, m := range needy {
		m.grants = reserved.Grants[i]
	}
	return nil
}

// assemble joins views and grants into the tables that attention reads.
func (s *step) assemble() error {
	s.tables = make([][]attention.Sequence, len(s.rt.plan.Groups))
	for i := range s.members {
		m := &s.members[i]
		m.row = len(s.positions)
		var placed []attention.Run
		for _, r := range m.view.Runs {
			placed = append(placed, attention.Run{Index: r.Index, Position: r.Position, Count: r.Count})
			for i := max(m.view.Length-r.Index, 0); i < r.Count; i++ {
				s.positions = append(s.positions, r.Position+i-m.view.Lag)
			}
		}
		for g := range s.tables {
			m.blocks = append(m.blocks, m.granted(g))
			s.tables[g] = append(s.tables[g], s.sight(m, g, placed))
		}
		s.makeScores(m, i)
	}
	return nil
}

// granted returns a group's table as the grants leave it.
func (m *member) granted(group int) [][]byte {
	blocks := m.view.Tables[group].Memory
	if m.grants == nil {
		return blocks
	} else if slices.ContainsFunc(m.grants[group].Copies.Memory, func(memory []byte) bool { return memory != nil }) {
		blocks = slices.Clone(blocks)
	}
	blocks = append(blocks, m.grants[group].Memory...)
	for i, memory := range m.grants[group].Copies.Memory {
		if memory != nil {
			blocks[m.view.Needs[group].Rewrites[i].Place] = memory
		}
	}
	return blocks
}
