package messages

import "github.com/quire/quire/asm"

// Precision is the type in which a tensor of state is stored. Recur always hands out float32.
type Precision uint8

// The precisions.
const (
	Float32 Precision = iota
	Float16
	BFloat16
)

// Type returns the kernels' name for the precision. For an unknown one its Size is 0.
func (p Precision) Type() asm.Type {
	switch p {
	case Float32:
		return asm.F32
	case Float16:
		return asm.F16
	case BFloat16:
		return asm.BF16
	}
	return asm.Q8 + 1
}
