package naive

import (
	"fmt"

	"github.com/quire/quire/messages"
)

// recur takes a step through a recurrent layer, a tensor to a part. The state
// after each token is checked against all the sequence's tokens so far, so it
// shows if any was taken in twice, or not at all. The output is a number for each row.
func recur(step Attender, tensors []messages.Tensor, layer int, batch []Growth) ([]float32, error) {
	var rows []token
	var before []float32 // by row, what the state should be
	for _, g := range batch {
		var state float32
		for i, t := range g.tokens {
			if i >= g.Len()-g.New {
				rows, before = append(rows, t), append(before, state)
			}
			state = advance(state, t, layer)
		}
	}

	output, faults := make([]float32, len(rows)), make([]error, len(rows)*len(tensors))
	err := step.Recur(layer, len(tensors), func(_, tensor int, s *messages.State) {
		scale := float32(1 + tensor)
		for _, got := range s.Old[tensor] {
			if want := scale * before[s.Row]; got != want {
				faults[s.Row*len(tensors)+tensor] = fmt.Errorf("layer %d, row %d: the old state is %v and should be %v", layer, s.Row, got, want)
			}
		}
		state, kept := s.Old[tensor][0]/scale, s.Kept
		for i, t := range rows[s.Row:][:s.Tokens] {
			if state = advance(state, t, layer); tensor == 0 {
				output[s.Row+i] = state
			}
			if kept[0].After == i+1 {
				for j := range kept[0].Tensors[tensor] {
					kept[0].Tensors[tensor][j] = scale * state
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

// advance hashes a token into a whole number that float32 holds exactly.
func advance(state float32, t token, layer int) float32 {
	return float32(mix(uint64(state)+t.seed+uint64(layer))%(1<<20) + 1)
}
