package demo

import (
	"math"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// The stand-in for a model has one head, of the smallest size that RoPE can rotate.
const (
	headSize  = 2
	frequency = 0.01 // radians per position
)

// step computes tokens in a single step, so that all are appended or none.
func (s *session) step(input actors.Input) error {
	if len(input.Tokens) == 0 {
		return nil
	}
	return s.stepKeeping([]actors.Input{input}, nil)
}

func (s *session) stepKeeping(batch []actors.Input, keep []int) error {
	step, err := s.runtime.Begin(s.ctx, batch)
	if err != nil {
		return err
	}
	defer step.Abort()

	var rows messages.Rows // queries, keys and values alike
	for _, position := range step.Positions() {
		sin, cos := math.Sincos(frequency * float64(position))
		rows.Data = append(rows.Data, float32(cos), float32(sin))
	}
	output := messages.Rows{Data: make([]float32, len(rows.Data))}
	for i, layer := range s.layers {
		if layer.State != nil {
			err = step.Recur(i, 1, countTokens)
		} else {
			err = step.Attend(i, rows, rows, rows, output)
		}
		if err != nil {
			return err
		}
	}
	return step.CommitFirst(keep)
}

// countTokens is the simplest recurrence.
func countTokens(_, _ int, state *messages.State) {
	for _, kept := range state.Kept {
		clear(kept.Tensors[0])
		kept.Tensors[0][0] = state.Old[0][0] + float32(kept.After)
	}
}
