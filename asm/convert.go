package asm

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/x448/float16"
)

// Widen fills floats from little-endian stored numbers, exactly.
func (k Kernels) Widen(floats []float32, stored []byte, typ Type) {
	stored = read(stored, len(floats)*floatSize(typ))
	if typ == F32 {
		copy(as[byte](floats), stored)
		return
	}
	whole := len(written(floats)) / stripLanes * stripLanes
	if whole > 0 {
		k.widen(typ, floats[:whole], stored)
	}
	if whole < len(floats) {
		var tail paddedTail
		copy(tail.stored[:], stored[2*whole:])
		k.widen(typ, tail.floats[:], tail.stored[:])
		copy(floats[whole:], tail.floats[:])
	}
}

// Narrow stores floats, rounding to nearest with ties to even.
func (k Kernels) Narrow(stored []byte, floats []float32, typ Type) {
	stored = written(read(stored, len(floats)*floatSize(typ)))
	if typ == F32 {
		copy(stored, as[byte](floats))
		return
	}
	whole := len(read(floats, len(floats))) / stripLanes * stripLanes
	if whole > 0 {
		k.narrow(typ, floats[:whole], stored)
	}
	if whole < len(floats) {
		var tail paddedTail
		copy(tail.floats[:], floats[whole:])
		k.narrow(typ, tail.floats[:], tail.stored[:])
		copy(stored[2*whole:], tail.stored[:])
	}
}

func floatSize(typ Type) int {
	if !typ.IsFloat() {
		panic("asm: only floats convert without a scale")
	}
	return typ.Size()
}

// paddedTail pads the last few numbers to a whole strip, because AVX2 cannot mask 16-bit lanes.
type paddedTail struct {
	floats [stripLanes]float32
	stored [2 * stripLanes]byte
}

func widenGo(typ Type, floats []float32, stored []byte) {
	from := fromF16
	if typ == BF16 {
		from = fromBF16
	}
	for i := range floats {
		floats[i] = from(binary.LittleEndian.Uint16(stored[2*i:]))
	}
}

func narrowGo(typ Type, floats []float32, stored []byte) {
	to := toF16
	if typ == BF16 {
		to = toBF16
	}
	for i, x := range floats {
		binary.LittleEndian.PutUint16(stored[2*i:], to(x))
	}
}

func fromF16(bits uint16) float32 { return float16.Frombits(bits).Float32() }

func fromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

func toF16(x float32) uint16 { return float16.Fromfloat32(x).Bits() }

func toBF16(x float32) uint16 {
	if math.IsNaN(float64(x)) {
		return 0xffff
	}
	bits := math.Float32bits(x)
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// as views the memory of x as numbers of another type.
func as[To, From byte | uint16 | uint32 | float32](x []From) []To {
	n := len(x) * int(unsafe.Sizeof(From(0))) / int(unsafe.Sizeof(To(0)))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(x))), n)
}

// transpose sets dst[c·dstStride + r] to src[r·srcStride + c], for stored
// numbers. Strides count numbers.
func transpose(typ Type, dst []byte, dstStride int, src []byte, srcStride, rows, columns int) {
	switch typ.Size() {
	case 4:
		transposeAs(as[uint32](dst), dstStride, as[uint32](src), srcStride, rows, columns)
	case 2:
		transposeAs(as[uint16](dst), dstStride, as[uint16](src), srcStride, rows, columns)
	default:
		transposeAs(dst, dstStride, src, srcStride, rows, columns)
	}
}

func transposeAs[T any](dst []T, dstStride int, src []T, srcStride, rows, columns int) {
	const band = 128 // columns whose lines of dst stay in the first-level cache
	for first := 0; first < columns; first += band {
		for r := range rows {
			at := first*dstStride + r
			for _, x := range src[r*srcStride+first:][:min(band, columns-first)] {
				dst[at] = x
				at += dstStride
			}
		}
	}
}

// Round rounds floats to what a type can store.
func (k Kernels) Round(floats []float32, typ Type) {
	var stored [512]byte
	for typ != F32 && len(floats) > 0 {
		n := min(len(floats), len(stored)/2)
		k.Narrow(stored[:], floats[:n], typ)
		k.Widen(floats[:n], stored[:], typ)
		floats = floats[n:]
	}
}
