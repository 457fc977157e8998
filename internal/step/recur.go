package step

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/executor"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// recurrence is a step's calls to Recur. It is kept between them, so that later ones allocate nothing.
type recurrence struct {
	rt     *core.Runtime
	inputs []recurrentInput

	// The current call.
	layer, parts int
	again        bool // the layer has been called before in this step
	do           func(worker, part int, state *messages.State)

	// The phases, bound once because binding a method allocates.
	load, compute, settle func(worker, task int)
	noting                sync.Mutex // guards the faults while states are settled
}

// recurrentInput is one member's part.
type recurrentInput struct {
	state   messages.State
	old     [][]byte    // by state group; none for zeros
	kept    []keptState // in rising order
	scratch *[]float32  // for the tensors that are not stored as float32
}

// keptState is the state after some of a member's tokens.
type keptState struct {
	after  int
	blocks [][]byte // by state group
	faults []fault  // by layer, as its last call has left them
}

var scratches = sync.Pool{New: func() any { return new([]float32) }}

// Recur computes a recurrent layer.
func (s *Step) Recur(layer, parts int, do func(worker, part int, state *messages.State)) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave()
	if err := s.checkLayer(layer, true); err != nil {
		return err
	}
	if parts < 1 || parts > layout.MaxTensorNumbers || do == nil {
		return fmt.Errorf("layer %d: a recurrence needs a function and 1 or more parts, not %d", layer, parts)
	}

	r := &s.recurrence
	if r.inputs == nil {
		r.start(s.rt, s.members)
	}
	r.layer, r.parts, r.again, r.do = layer, parts, s.computed[layer], do
	err := s.rt.WithMemory(func() error { return r.run(s.executor) })
	r.do = nil
	s.computed[layer] = err == nil
	return err
}

func (r *recurrence) run(e *executor.Executor) error {
	if !r.converts() { // Then loading is too little work for a phase.
		for i := range r.inputs {
			r.loadInput(0, i)
		}
	} else if err := e.Parallel(len(r.inputs), r.load); err != nil {
		return err
	}
	if err := e.Parallel(len(r.inputs)*r.parts, r.compute); err != nil {
		return err
	}
	return e.Parallel(len(r.inputs)*r.pieces(), r.settle)
}

func (r *recurrence) start(rt *core.Runtime, members []member) {
	r.rt, r.inputs = rt, make([]recurrentInput, len(members))
	r.load, r.compute, r.settle = r.loadInput, r.computePart, r.settlePiece
	for i := range members {
		m, in := &members[i], &r.inputs[i]
		for j, state := range private.GrantedStates(m.grants[len(rt.Plan.Groups):]) {
			faults := make([]fault, len(rt.Plan.Layers))
			in.kept = append(in.kept, keptState{m.prepared.StateAfter[j], state.Memory, faults})
		}
		slices.SortFunc(in.kept, func(a, b keptState) int { return a.after - b.after })
		in.old = m.prepared.State.Memory
		in.state = messages.State{Row: m.row, Tokens: len(m.Tokens), Kept: make([]messages.Kept, len(in.kept))}
	}
}

// tensors returns the current layer's tensors, and its number among the state groups.
func (r *recurrence) tensors() (tensors []layout.Tensor, group int) {
	l := &r.rt.Plan.Layers[r.layer]
	return l.Tensors, l.Group - len(r.rt.Plan.Groups)
}

func (r *recurrence) converts() bool {
	tensors, _ := r.tensors()
	return slices.ContainsFunc(tensors, func(t layout.Tensor) bool { return t.Type != asm.F32 })
}

// loadInput points an input's State at the current layer's tensors.
func (r *recurrence) loadInput(_, input int) {
	in := &r.inputs[input]
	tensors, group := r.tensors()
	scratch := in.growScratch(tensors)
	floatsOf := func(t layout.Tensor, block []byte, hasContent bool) []float32 {
		if t.Type == asm.F32 {
			return t.FloatsIn(block)
		}
		floats := scratch[:t.Numbers:t.Numbers]
		scratch = scratch[t.Numbers:]
		if hasContent {
			r.rt.Kernels.Widen(floats, t.In(block), t.Type)
		}
		return floats
	}

	in.state.Old = in.state.Old[:0]
	for _, t := range tensors {
		if len(in.old) == 0 {
			in.state.Old = append(in.state.Old, r.rt.Zeros(t))
		} else {
			in.state.Old = append(in.state.Old, floatsOf(t, in.old[group], true))
		}
	}
	for i, kept := range in.kept {
		kept.faults[r.layer] = fault{}
		floats := in.state.Kept[i].Tensors[:0]
		for _, t := range tensors {
			x := floatsOf(t, kept.blocks[group], r.again)
			if !r.again {
				x[0], x[len(x)-1] = math.Float32frombits(unwritten), math.Float32frombits(unwritten)
			}
			floats = append(floats, x)
		}
		in.state.Kept[i] = messages.Kept{After: kept.after, Tensors: floats}
	}
}

// growScratch returns room for the old and the kept states of the tensors that need converting.
func (in *recurrentInput) growScratch(tensors []layout.Tensor) []float32 {
	numbers := 0
	for _, t := range tensors {
		if t.Type != asm.F32 {
			numbers += t.Numbers * (1 + len(in.kept))
		}
	}
	if numbers == 0 {
		return nil
	}
	if in.scratch == nil {
		in.scratch = scratches.Get().(*[]float32)
	}
	*in.scratch = slices.Grow((*in.scratch)[:0], numbers)[:numbers]
	return *in.scratch
}

func (r *recurrence) releaseScratch() {
	for i := range r.inputs {
		if scratch := r.inputs[i].scratch; scratch != nil {
			scratches.Put(scratch)
		}
	}
	r.inputs = nil
}

func (r *recurrence) computePart(worker, task int) {
	r.do(worker, task%r.parts, &r.inputs[task/r.parts].state)
}
