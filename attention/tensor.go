package attention

import (
	"fmt"
	"slices"

	"github.com/quire/quire/asm"
)

// Tensor is a row-major array of little-endian floating-point numbers.
type Tensor struct {
	Type  asm.Type
	Shape []int
	Data  []byte
}

// NewTensor rounds numbers to a type. Whether they fill the shape is checked
// when the tensor is used.
func NewTensor(typ asm.Type, numbers []float32, shape ...int) Tensor {
	t := Tensor{Type: typ, Shape: slices.Clone(shape), Data: make([]byte, len(numbers)*typ.Size())}
	if len(t.Data) > 0 && typ.IsFloat() {
		asm.Kernels{}.Narrow(t.Data, numbers, typ)
	}
	return t
}

// Floats returns a copy of the numbers, or nil if the type is not one of floats.
func (t Tensor) Floats() []float32 { return t.widen(asm.Kernels{}) }

func (t Tensor) widen(k asm.Kernels) []float32 {
	if !t.Type.IsFloat() {
		return nil
	}
	numbers := make([]float32, len(t.Data)/t.Type.Size())
	k.Widen(numbers, t.Data, t.Type)
	return numbers
}

// checkForm checks the type, and that the shape has a size for each named axis.
func (t Tensor) checkForm(name string, axes ...string) error {
	switch {
	case !t.Type.IsFloat():
		return fmt.Errorf("%s has type %s, not f16, bf16 or f32", name, t.Type)
	case len(t.Shape) != len(axes) || slices.Min(t.Shape) < 0:
		return fmt.Errorf("%s has shape %v, but must be %v", name, t.Shape, axes)
	}
	return nil
}

func (t Tensor) checkData(name string) error {
	if need := product(t.Shape...) * float64(t.Type.Size()); need != float64(len(t.Data)) {
		return fmt.Errorf("%s has %d bytes, but shape %v of %s takes %.0f", name, len(t.Data), t.Shape, t.Type, need)
	}
	return nil
}

// product multiplies sizes in float64, which cannot overflow and is exact for any size that fits in memory.
func product(sizes ...int) float64 {
	p := 1.0
	for _, size := range sizes {
		p *= float64(size)
	}
	return p
}
