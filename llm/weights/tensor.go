package weights

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/quire/quire/asm"
)

var supportedDtypes = map[string]asm.Type{"F32": asm.F32, "F16": asm.F16, "BF16": asm.BF16}

// A Tensor describes a row-major array in a Checkpoint's files.
type Tensor struct {
	Name  string
	Type  asm.Type
	Shape []int

	stored storedTensor
	// A tensor from Split lies in runs of so many bytes, with gaps between them.
	run, gap int64
}

// A storedTensor says where a tensor of any dtype lies, whatever the file's format.
type storedTensor struct {
	file   *os.File
	name   string
	dtype  string
	shape  []int
	offset int64 // from the start of the file
	size   int64 // in bytes
}

// Split takes apart tensors that were fused along the first axis. That axis has
// a number of groups, each with sizes[0] rows of the first tensor, then sizes[1]
// of the second, and so on. The pieces cannot be split again.
func (t Tensor) Split(groups int, sizes ...int) ([]Tensor, error) {
	period := 0
	for _, size := range sizes {
		period += size
	}
	if t.gap != 0 || len(t.Shape) == 0 || groups < 1 || period < 1 || slices.Min(sizes) < 1 || t.Shape[0] != groups*period {
		return nil, fmt.Errorf("tensor %q of shape %v is not %d groups of %v rows", t.Name, t.Shape, groups, sizes)
	}
	rowBytes, offset := t.stored.size/int64(t.Shape[0]), t.stored.offset
	pieces := make([]Tensor, len(sizes))
	for i, size := range sizes {
		piece := t
		piece.Shape = append([]int{groups * size}, t.Shape[1:]...)
		piece.run, piece.gap = int64(size)*rowBytes, int64(period-size)*rowBytes
		piece.stored.offset, piece.stored.size = offset, int64(groups)*piece.run
		pieces[i], offset = piece, offset+piece.run
	}
	return pieces, nil
}

// Index returns one element of the first axis, such as one matrix of a stack.
func (t Tensor) Index(i int) (Tensor, error) {
	if t.gap != 0 || len(t.Shape) == 0 || i < 0 || i >= t.Shape[0] {
		return Tensor{}, fmt.Errorf("tensor %q of shape %v has no element %d", t.Name, t.Shape, i)
	}
	t.stored.size /= int64(t.Shape[0])
	t.stored.offset += int64(i) * t.stored.size
	t.Shape = t.Shape[1:]
	return t, nil
}

// Read fills dst with the tensor's raw little-endian bytes, beginning offset
// bytes into it. It is safe for concurrent use.
func (t Tensor) Read(dst []byte, offset int64) error {
	if offset < 0 || int64(len(dst)) > t.stored.size-offset {
		return fmt.Errorf("tensor %q: cannot read %d bytes at offset %d of its %d", t.Name, len(dst), offset, t.stored.size)
	}
	if t.gap == 0 {
		return t.readAt(dst, offset)
	}
	for len(dst) > 0 {
		n := min(int64(len(dst)), t.run-offset%t.run)
		if err := t.readAt(dst[:n], offset+offset/t.run*t.gap); err != nil {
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
