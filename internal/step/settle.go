package step

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// After a call to Recur its states are settled: checked, and stored if they are not float32.

// unwritten is a NaN that no arithmetic gives. It marks the ends of each tensor that a layer must write,
// since garbage left in a checkpoint would spoil some later prompt, far from the cause.
const unwritten = 0x7fc0dead

// pieceNumbers is how many numbers of each tensor one task settles.
const pieceNumbers = 16 << 10

// pieces returns the number of tasks that settle one input.
func (r *recurrence) pieces() (pieces int) {
	tensors, _ := r.tensors()
	for _, t := range tensors {
		pieces = max(pieces, (t.Numbers+pieceNumbers-1)/pieceNumbers)
	}
	return pieces
}

func (r *recurrence) settlePiece(_, task int) {
	in, from := &r.inputs[task/r.pieces()], task%r.pieces()*pieceNumbers
	tensors, group := r.tensors()
	for i, kept := range in.kept {
		for n, t := range tensors {
			if from >= t.Numbers {
				continue
			}
			whole := in.state.Kept[i].Tensors[n]
			piece := whole[from:min(from+pieceNumbers, t.Numbers)]
			if found := findFault(r.rt.Kernels, whole, piece, t.Type); found.exists {
				found.tensor, found.piece = n, from
				r.note(&kept.faults[r.layer], found)
			}
			if t.Type != asm.F32 {
				r.rt.Kernels.Narrow(t.In(kept.blocks[group])[from*t.Type.Size():], piece, t.Type)
			}
		}
	}
}

// fault is a number that must not be committed. It is no error yet, as another call may write it anew.
type fault struct {
	exists bool
	tensor int
	piece  int // the index of its first number
	number float32
}

// findFault looks at the ends of a tensor, and then through a piece of it.
func findFault(k asm.Kernels, whole, piece []float32, typ asm.Type) fault {
	for _, end := range [...]float32{whole[0], whole[len(whole)-1]} {
		if math.IsNaN(float64(end)) {
			return fault{exists: true, number: end}
		}
	}
	if i := k.FirstNotFinite(piece, typ); i >= 0 {
		return fault{exists: true, number: piece[i]}
	}
	return fault{}
}

// note keeps the fault that comes first in a state, whichever worker finds it first.
func (r *recurrence) note(first *fault, found fault) {
	r.noting.Lock()
	defer r.noting.Unlock()
	if !first.exists || cmp.Or(found.tensor-first.tensor, found.piece-first.piece) < 0 {
		*first = found
	}
}

// fault returns what is wrong with an input's states up to a count of its tokens, if anything.
func (r *recurrence) fault(input, tokens int) error {
	if r.inputs == nil {
		return nil
	}
	for _, kept := range r.inputs[input].kept {
		layer := slices.IndexFunc(kept.faults, func(f fault) bool { return f.exists })
		if layer < 0 || kept.after > tokens {
			continue
		}
		f := kept.faults[layer]
		if math.Float32bits(f.number) == unwritten {
			return fmt.Errorf("layer %d has not written all of tensor %d of input %d's state after %d tokens",
				layer, f.tensor, input, kept.after)
		}
		detail := fmt.Sprintf("tensor %d of the state after %d tokens has the number %v, which is not finite",
			f.tensor, kept.after, f.number)
		if f.number-f.number == 0 {
			detail += fmt.Sprintf(" in %s: use a wider Precision", r.rt.Plan.Layers[layer].Tensors[f.tensor].Type)
		}
		return &messages.NotFiniteError{Layer: layer, Input: input, Detail: detail}
	}
	return nil
}
