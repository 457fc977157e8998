package recurrent

import (
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// SelectiveScan is the state space model of Mamba-2. Each head has a matrix S, and a token does
//
//	S   = decay · S + step · B xᵀ
//	out = SᵀC + skip · x
type SelectiveScan struct {
	Heads, HeadDim   int
	Groups, StateDim int                // neighbouring heads share a group of B and C
	Skip             []float32          // [Heads], the model's D; optional
	Precision        messages.Precision // of the state
}

// ScanInputs has the whole step's rows.
type ScanInputs struct {
	X    messages.Rows // [Heads][HeadDim]
	B, C messages.Rows // [Groups][StateDim]
	// Step is Δ, after its softplus, and Decay is e^(Δ·A).
	Step, Decay messages.Rows // [Heads]
}

// Check reports what is wrong with the sizes, if anything.
func (s *SelectiveScan) Check() error {
	var check checker
	check.within("the number of heads", s.Heads, 1, maxSize)
	check.within("the size of a head", s.HeadDim, 1, maxSize)
	check.within("the number of groups", s.Groups, 1, maxSize)
	check.within("the size of the state", s.StateDim, 1, maxSize)
	check.precision(s.Precision)
	if s.Skip != nil {
		check.length("Skip", s.Skip, s.Heads)
	}
	if check.err == nil && s.Heads%s.Groups != 0 {
		check.failf("%d heads cannot share %d groups evenly", s.Heads, s.Groups)
	}
	return check.err
}

// Tensor declares the state: each head's matrix.
func (s *SelectiveScan) Tensor() messages.Tensor {
	return messages.Tensor{Name: "scan", Shape: []int{s.Heads, s.StateDim, s.HeadDim}, Precision: s.Precision}
}

// Parts returns the number of parts, which are the heads.
func (s *SelectiveScan) Parts() int { return s.Heads }

// Apply computes one part of the sequence's rows of out, and of its state tensor with the given
// index. Out has the shape of X, and must not overlap an input.
func (s *SelectiveScan) Apply(
	k asm.Kernels, state *messages.State, tensor, part int, in ScanInputs, out messages.Rows,
) error {
	size, width, groupWidth := s.StateDim*s.HeadDim, s.Heads*s.HeadDim, s.Groups*s.StateDim
	check := checker{s.Check()}
	check.within("the part", part, 0, s.Parts()-1)
	check.state(state, tensor, s.Heads*size)
	inputs, outputs := check.rows("X", in.X, width, state), check.rows("out", out, width, state)
	b, c := check.rows("B", in.B, groupWidth, state), check.rows("C", in.C, groupWidth, state)
	step, decay := check.rows("Step", in.Step, s.Heads, state), check.rows("Decay", in.Decay, s.Heads, state)
	if check.err != nil {
		return check.err
	}

	groupAt, headAt := part/(s.Heads/s.Groups)*s.StateDim, part*s.HeadDim
	advance(k, state, tensor, part*size, size, s.Precision, func(token int, next, old []float32) {
		x, y := inputs.at(token, headAt, s.HeadDim), outputs.at(token, headAt, s.HeadDim)
		k.SelectiveScan(y, next, old, x, b.at(token, groupAt, s.StateDim), c.at(token, groupAt, s.StateDim),
			decay.at(token, part, 1)[0], step.at(token, part, 1)[0])
		if s.Skip != nil {
			addScaled(k, y, x, s.Skip[part])
		}
	})
	return nil
}

// addScaled adds x times a factor to y.
func addScaled(k asm.Kernels, y, x []float32, factor float32) {
	var scaled [128]float32
	for done := 0; done < len(x); done += len(scaled) {
		n := min(len(x)-done, len(scaled))
		k.Scale(scaled[:n], x[done:], factor)
		k.Add(y[done:][:n], scaled[:])
	}
}
