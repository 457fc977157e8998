package modelfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
)

// A stub stands in for a file of weights that is not downloaded yet, so that the model can be checked first.
// It holds stubMagic, the whole file's size in 8 bytes, and as much of the file's start as covers its header.
const (
	stubMagic      = "Quire stub\x00\x00\x00\x00\x00\x00"
	stubPrefixSize = len(stubMagic) + 8
)

// WriteStub writes a stub for a file that has the given size and begins with start.
func WriteStub(path string, start []byte, size int64) error {
	prefix := binary.LittleEndian.AppendUint64([]byte(stubMagic), uint64(size))
	return os.WriteFile(path, slices.Concat(prefix, start), 0o600)
}

// File is an open file of weights, or the stub for one.
type File struct {
	Size   int64 // in bytes; for a stub, of the file that it stands for
	IsStub bool

	file *os.File
}

// Open opens a regular file. Errors name it.
func Open(path string) (*File, error) {
	size, err := RegularSize(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{Size: size, file: file}
	var prefix [stubPrefixSize]byte
	if _, err := file.ReadAt(prefix[:], 0); err == nil && string(prefix[:len(stubMagic)]) == stubMagic {
		f.IsStub = true
		f.Size = int64(binary.LittleEndian.Uint64(prefix[len(stubMagic):]) & math.MaxInt64)
	}
	return f, nil
}

// Name returns the path that the file was opened by.
func (f *File) Name() string { return f.file.Name() }

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// ReadAt implements [io.ReaderAt]. Reading past the bytes that a stub holds is an error.
func (f *File) ReadAt(dst []byte, offset int64) (int, error) {
	if !f.IsStub {
		return f.file.ReadAt(dst, offset)
	}
	n, err := f.file.ReadAt(dst, offset+int64(stubPrefixSize))
	if errors.Is(err, io.EOF) {
		err = errors.New("only the file's header has been downloaded")
	}
	return n, err
}
