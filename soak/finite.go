package soak

import (
	"errors"
	"fmt"
	"math"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

const noLayer = -1

// beyondFloat16 is finite until it is stored in that type.
const beyondFloat16 = 1e6

// poisoner passes a layer on to a step, with one number replaced.
type poisoner struct {
	stepper
	number    float32
	row, rows int // the row that gets the number, and the step's count of rows
	matrix    int // 0, 1 or 2 for the key, value or query
}

func (p *poisoner) AttendWith(m messages.Attend) error {
	data := []messages.Rows{m.Key, m.Value, m.Query}[p.matrix].Data
	data[p.row*len(data)/p.rows] = p.number
	return p.stepper.AttendWith(m)
}

// Recur poisons the last state of the row's input, in its last tensor. The model has a part for each tensor.
func (p *poisoner) Recur(layer, parts int, do func(worker, part int, state *messages.State)) error {
	return p.stepper.Recur(layer, parts, func(worker, part int, state *messages.State) {
		do(worker, part, state)
		if part == parts-1 && state.Row <= p.row && p.row < state.Row+state.Tokens {
			tensor := state.Kept[len(state.Kept)-1].Tensors[part]
			tensor[len(tensor)/2] = p.number
		}
	})
}

func (u *user) layerToPoison() int {
	if u.chance(30) {
		return u.rng.IntN(len(u.config.Layers))
	}
	return noLayer
}

// poison computes a layer with a number that is not finite. Attention must refuse it at once; state is
// checked only at the commit.
func (u *user) poison(step stepper, layer int, growths []naive.Growth) error {
	input := u.rng.IntN(len(growths))
	p := &poisoner{stepper: step, matrix: u.rng.IntN(3)}
	if l := u.config.Layers[layer]; l.SharesKV != nil || l.Latent && p.matrix == 1 {
		p.matrix = 2
	}
	for i, g := range growths {
		if i == input {
			p.row = p.rows + u.rng.IntN(g.New)
		}
		p.rows += g.New
	}
	numbers := []float64{math.NaN(), math.Inf(1), math.Inf(-1)}
	state := u.config.Layers[layer].State
	if len(state) > 0 && state[len(state)-1].Precision == messages.Float16 ||
		len(state) == 0 && u.config.Type == asm.F16 && p.matrix < 2 {
		numbers = append(numbers, beyondFloat16)
	}
	p.number = float32(numbers[u.rng.IntN(len(numbers))])
	u.did("not finite", layer, input, p.number)

	_, err := naive.Attend(p, u.config.Layers, u.config.Type, layer, growths...)
	refusal, refused := errors.AsType[*messages.NotFiniteError](err)
	switch {
	case refused && refusal.Layer == layer && refusal.Input == input:
		return nil
	case err == nil && len(state) == 0:
		return fmt.Errorf("layer %d has taken %v", layer, p.number)
	}
	return err
}

// commitPoisoned expects a commit to fail, and to abort the step.
func (u *user) commitPoisoned(step stepper, layer int) error {
	u.did("commit refused", layer)
	err := step.CommitFirst(nil)
	refusal, refused := errors.AsType[*messages.NotFiniteError](err)
	switch {
	case err == nil:
		return fmt.Errorf("layer %d was given a number that is not finite, and the step was committed", layer)
	case len(u.config.Layers[layer].State) == 0: // It counts as not computed.
		return errAborted
	case refused && refusal.Layer == layer:
		return errAborted
	}
	return err
}
