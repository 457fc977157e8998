package demo

import (
	"math"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// The stand-in for a model has one head, of the least size that RoPE can turn.
const (
	headSize  = 2
	frequency = 0.01 // radians per position
)

// step computes tokens in a single step, so that all are appended or none.
func (s *session) step(input actors.Input) error {
	if len(input.Tokens) == 0 {
		return nil
	}
	step, err := s.runtime.Begin(s.ctx, []actors.Input{input})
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
	for layer := range s.layers {
		if err := step.Attend(layer, rows, rows, rows, output); err != nil {
			return err
		}
	}
	return step.Commit()
}
