package naive

import (
	"fmt"

	"github.com/quire/quire/messages"
)

// recur takes a step through a recurrent layer, with a part for each tensor. The state
// after each token is checked against all the sequence's tokens so far, so it
// shows if any was taken in twice, or not at all. The output is a number for each row.
func recur(step Attender, tensors []messages.Tensor, layer int, batch []Growth) ([]float32, error) {
	var rows []token
	var before []float32 // by row, what the state should be
	for _, g := range batch {
		var state float32
		for i, t := range g.tokens {
			if i >= g.Len()-g.New {
				rows = append(rows, t)
				before = append(before, state)
			}
			state = advance(state, t, layer)
		}
	}

	output := make([]float32, len(rows))
	faults := make([]error, len(rows)*len(tensors))
	err := step.Recur(layer, len(tensors), func(_, tensor int, s *messages.State) {
		precision := tensors[tensor].Precision
		for _, got := range s.Old[tensor] {
			if want := stored(before[s.Row], tensor, precision); got != want {
				faults[s.Row*len(tensors)+tensor] = fmt.Errorf("layer %d, row %d: the old state is %v and should be %v",
					layer, s.Row, got, want)
			}
		}
		state := before[s.Row]
		kept := s.Kept
		for i, t := range rows[s.Row:][:s.Tokens] {
			state = advance(state, t, layer)
			if tensor == 0 {
				output[s.Row+i] = state
			}
			if kept[0].After == i+1 {
				for j := range kept[0].Tensors[tensor] {
					kept[0].Tensors[tensor][j] = stored(state, tensor, precision)
				}
				kept = kept[1:]
			}
		}
	})
	for i := 0; err == nil && i < len(faults); i++ {
		err = faults[i]
	}
	return output, err
}

// stored returns the number that fills a tensor in a state. The tensor's precision holds it exactly.
func stored(state float32, tensor int, precision messages.Precision) float32 {
	x := float32(1+tensor) * state
	if precision == messages.Float32 {
		return x
	}
	return float32(int(x) % 251) // A prime below 2⁸, as bfloat16 has 8 significant bits.
}

// advance hashes a token into a whole number that float32 holds exactly.
func advance(state float32, t token, layer int) float32 {
	return float32(mix(uint64(state)+t.seed+uint64(layer))%(1<<20) + 1)
}
