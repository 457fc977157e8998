package weights

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/modelfile"
	"github.com/quire/quire/llm/internal/quant"
)

var floatTypes = map[string]asm.Type{"F32": asm.F32, "F16": asm.F16, "BF16": asm.BF16}

// A Tensor describes a row-major array in a Checkpoint's files.
type Tensor struct {
	Name  string
	Type  asm.Type // unless it is quantized
	Shape []int

	format *quant.Format // nil for floats
	stored storedTensor
	start  int64          // in bytes, within the tensor that it was indexed from
	digest *atomic.Uint64 // the checkpoint's
	// storedRow says where an element of the first axis lies. With nil they are in order.
	storedRow func(row int) int
}

// A storedTensor says where a tensor of any dtype lies, whatever the file's format.
type storedTensor struct {
	file   *modelfile.File
	name   string
	dtype  string
	shape  []int
	offset int64 // from the start of the file
	size   int64 // in bytes
}

// hasRows reports whether the first axis can be taken apart, which a block's values cannot.
func (t Tensor) hasRows() bool {
	return t.stored.size > 0 && (len(t.Shape) > 1 || len(t.Shape) == 1 && t.format == nil)
}

// pick returns a tensor of so many of t's rows, where from gives each one's number in t.
func (t Tensor) pick(rows int, from func(row int) int) Tensor {
	picked := t
	picked.Shape = append([]int{rows}, t.Shape[1:]...)
	picked.stored.size = t.stored.size / int64(t.Shape[0]) * int64(rows)
	picked.storedRow = func(row int) int { return t.place(from(row)) }
	return picked
}

func (t Tensor) place(row int) int {
	if t.storedRow == nil {
		return row
	}
	return t.storedRow(row)
}

// Split takes apart tensors that were fused along the first axis. That axis has
// a number of groups, each with sizes[0] rows of the first tensor, then sizes[1]
// of the second, and so on.
func (t Tensor) Split(groups int, sizes ...int) ([]Tensor, error) {
	period := 0
	for _, size := range sizes {
		period += size
	}
	if !t.hasRows() || groups < 1 || period < 1 || slices.Min(sizes) < 1 || t.Shape[0] != groups*period {
		return nil, fmt.Errorf("tensor %q of shape %v is not %d groups of %v rows", t.Name, t.Shape, groups, sizes)
	}
	pieces, next := make([]Tensor, len(sizes)), 0
	for i, size := range sizes {
		first := next
		pieces[i] = t.pick(groups*size, func(row int) int { return row/size*period + first + row%size })
		next += size
	}
	return pieces, nil
}

// Deinterleave puts the even rows of each group of so many before the odd ones.
func (t Tensor) Deinterleave(size int) (Tensor, error) {
	if !t.hasRows() || size < 2 || size%2 != 0 || t.Shape[0]%size != 0 {
		return Tensor{}, fmt.Errorf("tensor %q of shape %v is not groups of %d rows in pairs", t.Name, t.Shape, size)
	}
	return t.pick(t.Shape[0], func(row int) int {
		within := row % size
		return row - within + 2*(within%(size/2)) + within/(size/2)
	}), nil
}

// Index returns one element of the first axis, such as one matrix of a stack.
func (t Tensor) Index(i int) (Tensor, error) {
	if !t.hasRows() || i < 0 || i >= t.Shape[0] {
		return Tensor{}, fmt.Errorf("tensor %q of shape %v has no element %d", t.Name, t.Shape, i)
	}
	t.stored.size /= int64(t.Shape[0])
	skipped := int64(t.place(i)) * t.stored.size
	t.stored.offset, t.start = t.stored.offset+skipped, t.start+skipped
	t.Shape, t.storedRow = t.Shape[1:], nil
	return t, nil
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

// Floats reads the whole tensor as float32.
func (t Tensor) Floats(k asm.Kernels) ([]float32, error) {
	floats, stored := make([]float32, t.Len()), make([]byte, t.stored.size)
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
		return fmt.Errorf("tensor %q: cannot read %d bytes at offset %d of its %d", t.Name, len(dst), offset, t.stored.size)
	}
	if t.IsStub() {
		return fmt.Errorf("tensor %q: only the header of %s has been downloaded", t.Name, t.stored.file.Name())
	}
	if t.storedRow == nil {
		return t.readAt(dst, offset)
	}
	rowBytes := t.stored.size / int64(t.Shape[0])
	for len(dst) > 0 {
		row, within := int(offset/rowBytes), offset%rowBytes
		first, n := t.storedRow(row), rowBytes-within
		for next := 1; n < int64(len(dst)) && t.storedRow(row+next) == first+next; next++ {
			n += rowBytes // Neighbours in the file take one read.
		}
		n = min(n, int64(len(dst)))
		if err := t.readAt(dst[:n], int64(first)*rowBytes+within); err != nil {
			return err
		}
		dst, offset = dst[n:], offset+n
	}
	return nil
}

func (t Tensor) readAt(dst []byte, offset int64) error {
	_, err := t.stored.file.ReadAt(dst, t.stored.offset+offset)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("tensor %q: %s was cut short after it was opened", t.Name, t.stored.file.Name())
	}
	if err != nil {
		return fmt.Errorf("tensor %q: %w", t.Name, err)
	}
	return nil
}
