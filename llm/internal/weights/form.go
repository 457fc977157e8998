package weights

import "math"

// Form is a function of a tensor's values that a model computes with, and that a converter may have
// applied already. A model asks for the form that it needs, since undoing the function and applying it
// again would round twice.
type Form int

// The forms of a value x.
const (
	Plain      Form = iota // x
	PlusOne                // x + 1, the gain of a zero-centred norm
	NegatedExp             // −exp(x), the A of a state-space layer from its A_log
)

// from returns the form f of a value that is given in the form stored.
func (f Form) from(stored Form, value float64) float64 {
	if f == stored {
		return value
	}
	switch stored {
	case PlusOne:
		value--
	case NegatedExp:
		value = math.Log(-value)
	}
	switch f {
	case PlusOne:
		return value + 1
	case NegatedExp:
		return -math.Exp(value)
	}
	return value
}
