package attention

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"github.com/quire/quire/asm"
)

// storedVector is how the reference reads and writes tensors, without the kernels.
type storedVector struct {
	typ  asm.Type
	data []byte
}

// vectorOf takes a tensor as a list of vectors, and returns one.
func vectorOf(t Tensor, dim, index int) storedVector {
	size := dim * t.Type.Size()
	return storedVector{t.Type, t.Data[index*size:][:size]}
}

func (v storedVector) get() []float64 {
	numbers := make([]float64, len(v.data)/v.typ.Size())
	for i := range numbers {
		switch at := v.data[i*v.typ.Size():]; v.typ {
		case asm.F16:
			numbers[i] = float64(float16.Frombits(binary.LittleEndian.Uint16(at)).Float32())
		case asm.BF16:
			numbers[i] = float64(math.Float32frombits(uint32(binary.LittleEndian.Uint16(at)) << 16))
		case asm.F32:
			numbers[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(at)))
		}
	}
	return numbers
}

func (v storedVector) set(numbers []float64) {
	for i, x := range numbers {
		switch at := v.data[i*v.typ.Size():]; v.typ {
		case asm.F16:
			binary.LittleEndian.PutUint16(at, float16.Fromfloat32(roundToBits(x, 11, -24)).Bits())
		case asm.BF16:
			binary.LittleEndian.PutUint16(at, uint16(math.Float32bits(roundToBits(x, 8, -133))>>16))
		case asm.F32:
			binary.LittleEndian.PutUint32(at, math.Float32bits(float32(x)))
		}
	}
}

// roundToBits rounds to a number of significant bits, and to a multiple of 2^lowest. A
// conversion by way of float32 would round twice.
func roundToBits(x float64, bits, lowest int) float32 {
	_, exponent := math.Frexp(x)
	unit := max(exponent-bits, lowest)
	return float32(math.Ldexp(math.RoundToEven(math.Ldexp(x, -unit)), unit))
}

func appendRounded(to []float32, numbers []float64) []float32 {
	for _, x := range numbers {
		to = append(to, float32(x))
	}
	return to
}
