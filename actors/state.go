package actors

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
)

// maxStateFloats is the most in one layer's state, far beyond any model's.
const maxStateFloats = 1 << 28

// tensor is where a tensor of a layer's state lies in its group's blocks.
type tensor struct{ offset, floats int }

func (t tensor) in(block []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(&block[t.offset:][:4*t.floats][0])), t.floats)
}

// stateName spells the shapes of a layer's state. Layers that agree in them form a group.
func stateName(tensors []messages.Tensor) string {
	var shapes []string
	for _, t := range tensors {
		shapes = append(shapes, strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Shape), "[]"), " ", "×"))
	}
	return fmt.Sprintf("%s, %s", kind.State{}, strings.Join(shapes, " + "))
}

// arrangeState checks and groups the recurrent layers, after all others.
func (c *Config) arrangeState(layers []layer, plan *kind.Plan) error {
	for i, declared := range c.Layers {
		if len(declared.State) == 0 {
			continue
		}
		if !reflect.DeepEqual(declared, messages.Layer{State: declared.State}) {
			return fmt.Errorf("layer %d declares both state and attention; make two layers of it", i)
		}
		name := stateName(declared.State)
		at := slices.IndexFunc(plan.States, func(g kind.Group) bool { return g.Name == name })
		if at < 0 {
			at, plan.States = len(plan.States), append(plan.States, kind.Group{Kind: kind.State{}, Name: name})
		}
		group := &plan.States[at]
		layers[i].group, group.Layers = len(plan.Groups)+at, append(group.Layers, i)
		for _, t := range declared.State {
			floats := min(len(t.Shape), 1)
			for _, size := range t.Shape {
				floats *= min(max(size, 0), maxStateFloats/max(floats, 1)+1)
			}
			if floats < 1 || floats > maxStateFloats {
				return fmt.Errorf("layer %d: state %q has shape %v, but must have a fixed size of 1 to %d numbers", i, t.Name, t.Shape, maxStateFloats)
			}
			layers[i].tensors = append(layers[i].tensors, tensor{group.BlockBytes, floats})
			group.BlockBytes += (4*floats + 63) &^ 63 // whole cache lines
		}
	}
	return nil
}

// zeroState returns zeros for the largest tensor. New sequences read these, so
// they need no block before their first step.
func (rt *Runtime) zeroState() []byte {
	floats := 0
	for _, l := range rt.layers {
		for _, t := range l.tensors {
			floats = max(floats, t.floats)
		}
	}
	return make([]byte, 4*floats)
}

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
	err := s.rt.touch(func() error { return s.crew.Parallel(len(r.states)*parts, r.task) })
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
