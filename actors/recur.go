package actors

import (
	"fmt"
	"math"
	"slices"

	"github.com/quire/quire/messages"
)

// keptState is the blocks, by state group, for the state after some of a member's tokens.
type keptState struct {
	after  int
	blocks [][]byte
}

// recurrence is a call to Recur, kept in the step so that later ones allocate nothing.
type recurrence struct {
	states []messages.State // by member
	parts  int
	do     func(worker, part int, state *messages.State)
	task   func(worker, task int)
}

func (r *recurrence) run(worker, task int) { r.do(worker, task%r.parts, &r.states[task/r.parts]) }

func (s *step) recur(index, parts int, do func(worker, part int, state *messages.State)) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	if err := s.checkLayer(index, true); err != nil {
		return err
	}
	if parts < 1 || parts > maxStateFloats || do == nil {
		return fmt.Errorf("layer %d: a recurrence needs a function and 1 or more parts, not %d", index, parts)
	}

	r := &s.recurrence
	if r.states == nil {
		r.states, r.task = make([]messages.State, len(s.members)), r.run
	}
	for i := range s.members {
		s.fillState(&r.states[i], &s.members[i], &s.rt.layers[index])
	}
	r.parts, r.do = parts, do
	err := s.rt.touch(func() error {
		if !s.written[index] {
			s.markKept(&s.rt.layers[index])
		}
		return s.crew.Parallel(len(r.states)*parts, r.task)
	})
	r.do, s.written[index] = nil, err == nil
	return err
}

func (s *step) fillState(state *messages.State, m *member, l *layer) {
	if m.kept == nil {
		for i, blocks := range m.view.StateBlocks(m.grants) {
			m.kept = append(m.kept, keptState{m.view.Points[i], blocks.Memory})
		}
		slices.SortFunc(m.kept, func(a, b keptState) int { return a.after - b.after })
		state.Kept = make([]messages.Kept, len(m.kept))
	}
	group := l.group - len(s.rt.plan.Groups)
	state.Row, state.Tokens, state.Old = m.row, len(m.Tokens), state.Old[:0]
	for _, t := range l.tensors {
		if old := m.view.State.Memory; len(old) > 0 {
			state.Old = append(state.Old, t.in(old[group]))
		} else {
			state.Old = append(state.Old, tensor{floats: t.floats}.in(s.rt.zeros()))
		}
	}
	for i, kept := range m.kept {
		state.Kept[i] = messages.Kept{After: kept.after, Tensors: state.Kept[i].Tensors[:0]}
		for _, t := range l.tensors {
			state.Kept[i].Tensors = append(state.Kept[i].Tensors, t.in(kept.blocks[group]))
		}
	}
}

// unwritten is a NaN that no arithmetic gives. It marks the ends of kept state, since
// garbage left in a checkpoint would spoil some later prompt, far from the cause.
const unwritten = 0x7fc0dead

// markKept marks all the state that a layer must write.
func (s *step) markKept(l *layer) {
	for i := range s.members {
		for _, kept := range s.members[i].kept {
			for _, t := range l.tensors {
				x := t.in(kept.blocks[l.group-len(s.rt.plan.Groups)])
				x[0], x[len(x)-1] = math.Float32frombits(unwritten), math.Float32frombits(unwritten)
			}
		}
	}
}

// checkKept reports state that still has a mark.
func (s *step) checkKept() error {
	for i := range s.members {
		for _, kept := range s.members[i].kept {
			for g, group := range s.rt.plan.States {
				for _, layer := range group.Layers {
					if t := slices.IndexFunc(s.rt.layers[layer].tensors, func(t tensor) bool { return isMarked(t.in(kept.blocks[g])) }); t >= 0 {
						return fmt.Errorf("cannot commit: layer %d has not written all of tensor %d of input %d's state after %d tokens", layer, t, i, kept.after)
					}
				}
			}
		}
	}
	return nil
}

func isMarked(x []float32) bool {
	return math.Float32bits(x[0]) == unwritten || math.Float32bits(x[len(x)-1]) == unwritten
}
