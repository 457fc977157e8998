package weights

import (
	"fmt"
	"sync/atomic"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/quant"
)

var floatTypes = map[string]asm.Type{"F32": asm.F32, "F16": asm.F16, "BF16": asm.BF16}

// A Tensor describes a row-major array in a Checkpoint's files.
type Tensor struct {
	Name  string
	Type  asm.Type // unless it is quantized
	Shape []int
	Form  Form // in which its values are stored

	format   *quant.Format // nil for floats
	rounding *Rounding     // optional, for floats
	stored   storedTensor
	start    int64          // in bytes, within the tensor that it was indexed from
	digest   *atomic.Uint64 // the checkpoint's
	// storedRow says where an element of the first axis lies. With nil they are in order.
	storedRow func(row int) int
	// storedColumn does so for the columns of the stored matrix, which only packing by input can pick.
	storedColumn func(column int) int
	transposed   bool // Shape is the reverse of the stored matrix's
}

// Bytes returns the length of what Read reads.
func (t Tensor) Bytes() int64 { return t.stored.size }

// IsStub reports whether the tensor's file has only its header, so that it cannot be read.
func (t Tensor) IsStub() bool { return t.stored.file.IsStub }

// Len returns the number of values in the tensor.
func (t Tensor) Len() int {
	count := 1
	for _, n := range t.Shape {
		count *= n
	}
	return count
}

// Floats reads the whole tensor as float32, in the plain form.
func (t Tensor) Floats(k asm.Kernels) ([]float32, error) {
	floats, err := t.storedFloats(k)
	if t.Form != Plain {
		for i, value := range floats {
			floats[i] = float32(Plain.from(t.Form, float64(value)))
		}
	}
	return floats, err
}

// FloatsAs reads the whole tensor in a form. If it is stored in that form, no bit of it changes.
func (t Tensor) FloatsAs(k asm.Kernels, form Form) ([]float64, error) {
	stored, err := t.storedFloats(k)
	floats := make([]float64, len(stored))
	for i, value := range stored {
		floats[i] = form.from(t.Form, float64(value))
	}
	return floats, err
}

func (t Tensor) storedFloats(k asm.Kernels) ([]float32, error) {
	floats := make([]float32, t.Len())
	stored := make([]byte, t.stored.size)
	if err := t.Read(stored, 0); err != nil {
		return nil, err
	}
	t.addToDigest(stored, 0)
	if t.format != nil {
		t.format.Dequantize(floats, stored)
	} else {
		k.Widen(floats, stored, t.Type)
	}
	return floats, nil
}

// Read fills dst with the tensor's raw little-endian bytes, beginning offset
// bytes into it. It is safe for concurrent use.
func (t Tensor) Read(dst []byte, offset int64) error {
	if offset < 0 || int64(len(dst)) > t.stored.size-offset {
		return fmt.Errorf("tensor %q: cannot read %d bytes at offset %d of its %d",
			t.Name, len(dst), offset, t.stored.size)
	}
	if t.transposed || t.storedColumn != nil {
		return fmt.Errorf("tensor %q is stored transposed, so it cannot be read by rows", t.Name)
	}
	if t.IsStub() {
		return fmt.Errorf("tensor %q: only the header of %s has been downloaded", t.Name, t.stored.file.Name())
	}
	if t.storedRow == nil {
		return t.stored.readAt(dst, offset)
	}
	rowBytes := t.stored.size / int64(t.Shape[0])
	for len(dst) > 0 {
		row, within := int(offset/rowBytes), offset%rowBytes
		first := t.storedRow(row)
		n := rowBytes - within
		for next := 1; n < int64(len(dst)) && t.storedRow(row+next) == first+next; next++ {
			n += rowBytes // Neighbours in the file take one read.
		}
		n = min(n, int64(len(dst)))
		if err := t.stored.readAt(dst[:n], int64(first)*rowBytes+within); err != nil {
			return err
		}
		dst, offset = dst[n:], offset+n
	}
	return nil
}
