package weights

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/quire/quire/asm"
)

var supportedDtypes = map[string]asm.Type{"F32": asm.F32, "F16": asm.F16, "BF16": asm.BF16}

// A Tensor describes a row-major array in a Checkpoint's files.
type Tensor struct {
	Name  string
	Type  asm.Type
	Shape []int

	stored storedTensor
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

// Read fills dst with the tensor's raw little-endian bytes, beginning offset
// bytes into it. It is safe for concurrent use.
func (t Tensor) Read(dst []byte, offset int64) error {
	if offset < 0 || int64(len(dst)) > t.stored.size-offset {
		return fmt.Errorf("tensor %q: cannot read %d bytes at offset %d of its %d", t.Name, len(dst), offset, t.stored.size)
	}
	_, err := t.stored.file.ReadAt(dst, t.stored.offset+offset)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("tensor %q: %s was cut short after it was opened", t.Name, t.stored.file.Name())
	}
	if err != nil {
		return fmt.Errorf("tensor %q: %w", t.Name, err)
	}
	return nil
}
