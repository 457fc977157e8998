package weights

import (
	"errors"
	"fmt"
	"io"

	"github.com/quire/quire/llm/internal/modelfile"
)

// A storedTensor says where a tensor of any dtype lies, whatever the file's format.
type storedTensor struct {
	file   *modelfile.File
	name   string
	dtype  string
	shape  []int
	offset int64 // from the start of the file, or of what is derived
	size   int64 // in bytes

	derived *derivation // nil if the file has the bytes as they are read
}

// A derivation computes a tensor's bytes from those in the files, in whole pieces.
type derivation struct {
	pieceBytes int64
	fill       func(dst []byte, first, count int64) error
}

// derive returns a tensor in s's place that consists of so many computed pieces.
func (s storedTensor) derive(
	dtype string, shape []int, pieces, pieceBytes int64, fill func(dst []byte, first, count int64) error,
) storedTensor {
	return storedTensor{
		file: s.file, name: s.name, dtype: dtype, shape: shape, size: pieces * pieceBytes,
		derived: &derivation{pieceBytes, fill},
	}
}

func (s storedTensor) readAt(dst []byte, offset int64) error {
	if s.derived != nil {
		return s.derived.readAt(dst, s.offset+offset)
	}
	_, err := s.file.ReadAt(dst, s.offset+offset)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("tensor %q: %s was cut short after it was opened", s.name, s.file.Name())
	}
	if err != nil {
		return fmt.Errorf("tensor %q: %w", s.name, err)
	}
	return nil
}

func (d *derivation) readAt(dst []byte, offset int64) error {
	first, within := offset/d.pieceBytes, offset%d.pieceBytes
	count := (within + int64(len(dst)) + d.pieceBytes - 1) / d.pieceBytes
	if count*d.pieceBytes == int64(len(dst)) {
		return d.fill(dst, first, count)
	}
	whole := make([]byte, count*d.pieceBytes)
	err := d.fill(whole, first, count)
	copy(dst, whole[within:])
	return err
}
