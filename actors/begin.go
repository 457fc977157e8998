package actors

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/messages"
)

// Input is the tokens that a step appends to one sequence: one to decode, or
// many to prefill.
type Input struct {
	Sequence *Sequence
	Tokens   []int32
}

// member is one sequence in a step.
type member struct {
	Input
	leased  bool
	pending <-chan any
	view    *messages.Prepared // once the sequence is busy with this step
	grants  []messages.Grant
}

// Begin starts a step, with room for the whole batch or for none of it. It
// never waits for memory: a batch that does not fit fails at once with a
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

func (rt *Runtime) begin(ctx context.Context, batch []Input, helping bool) (*step, error) {
	if err := rt.checkBatch(batch); err != nil {
		return nil, err
	}
	s := &step{
		rt: rt, crew: newCrew(ctx, rt.workers, helping),
		members: make([]member, len(batch)), written: make([]bool, len(rt.layers)),
	}
	for i, input := range batch {
		s.members[i].Input = Input{Sequence: input.Sequence, Tokens: slices.Clone(input.Tokens)}
	}
	for _, stage := range []func() error{s.prepare, s.reserve, s.assemble} {
		err := s.check()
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
	seen := make(map[*messages.Holder]int, len(batch))
	for i, input := range batch {
		switch {
		case input.Sequence == nil:
			return fmt.Errorf("input %d has no sequence", i)
		case input.Sequence.rt != rt:
			return fmt.Errorf("input %d is a sequence of another runtime", i)
		case len(input.Tokens) == 0:
			return fmt.Errorf("input %d has no tokens", i)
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
		m := &s.members[i]
		m.pending = m.Sequence.actor.send(&messages.Prepare{Tokens: len(m.Tokens)})
	}
	for i := range s.members {
		m := &s.members[i]
		view, refusal := await[messages.Prepared](m.Sequence.actor, m.pending)
		if m.view = view; refusal != nil && err == nil {
			err = fmt.Errorf("input %d: %w", i, refusal)
		}
	}
	return err
}

// reserve sends the pool one request, if any sequence lacks room.
func (s *step) reserve() error {
	var request messages.Reserve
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
	reserved, err := await[messages.Reserved](s.rt.pool, s.rt.pool.send(&request))
	if err != nil {
		return err
	}
	for i, m := range needy {
		m.grants = reserved.Grants[i]
	}
	return nil
}

// tailCopy is a block whose first slots must come from the one that it replaces.
type tailCopy struct {
	dst, src     []byte
	group, slots int
}

// assemble joins views and grants into the tables that attention reads, and
// copies the tails that may not be written in place.
func (s *step) assemble() error {
	var copies []tailCopy
	s.tables = make([][]attention.Sequence, len(s.rt.plan.Groups))
	for g := range s.tables {
		s.tables[g] = make([]attention.Sequence, len(s.members))
		for i, m := range s.members {
			blocks := m.view.Tables[g].Memory
			if m.grants != nil && len(m.grants[g].Memory) > 0 {
				if last := len(blocks) - 1; m.grants[g].Copied {
					copies = append(copies, tailCopy{m.grants[g].Memory[0], blocks[last], g, m.view.Needs[g].Slot})
					blocks = blocks[:last]
				}
				blocks = slices.Concat(blocks, m.grants[g].Memory)
			}
			s.tables[g][i] = attention.Sequence{Blocks: blocks, Past: m.view.Length, New: len(m.Tokens)}
		}
	}
	for _, m := range s.members {
		for t := range m.Tokens {
			s.positions = append(s.positions, m.view.Length+t)
		}
	}

	layers := s.rt.layers
	return s.rt.touch(func() error {
		return s.crew.Parallel(len(copies)*len(layers), func(_, task int) {
			c, l := copies[task/len(layers)], &layers[task%len(layers)]
			for at := l.offset; l.group == c.group && at < l.offset+l.BlockBytes(); at += l.Bytes() {
				l.CopySlots(c.dst[at:], c.src[at:], c.slots)
			}
		})
	})
}
