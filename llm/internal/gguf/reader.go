package gguf

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const bufferSize = 64 << 10

var errHeaderCutShort = errors.New("the file is cut short inside its header; download it again")

// reader reads the fields of a header in turn. After its first error it gives zeros.
type reader struct {
	source       *bufio.Reader
	offset, size int64
	elements     int // in the arrays so far
	err          error
}

func newReader(file io.ReaderAt, size int64) *reader {
	return &reader{source: bufio.NewReaderSize(io.NewSectionReader(file, 0, size), bufferSize), size: size}
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// next returns n bytes, which are valid until the next call, or nil after an error.
func (r *reader) next(n int) (data []byte) {
	switch end := r.offset + int64(n); {
	case end > r.size:
		r.fail(errHeaderCutShort)
	case end > maxHeaderSize:
		r.fail(fmt.Errorf("the header is past the limit of %d bytes", maxHeaderSize))
	}
	if r.err != nil {
		return nil
	}
	if n > bufferSize {
		data = make([]byte, n)
		_, r.err = io.ReadFull(r.source, data)
	} else {
		data, r.err = r.source.Peek(n)
		if r.err == nil {
			_, r.err = r.source.Discard(n)
		}
	}
	r.offset += int64(n)
	return data
}

// unsigned reads a number of 1, 2, 4 or 8 bytes.
func (r *reader) unsigned(size int) uint64 {
	var padded [8]byte
	copy(padded[:], r.next(size))
	return binary.LittleEndian.Uint64(padded[:])
}

// count reads how many things follow, and checks that the file has room for them.
func (r *reader) count(things string, minSize, limit int) int {
	n, left := r.unsigned(8), r.size-r.offset
	switch {
	case r.err != nil:
	case n > uint64(left)/uint64(minSize):
		r.fail(fmt.Errorf("the file is cut short or damaged: %d %s do not fit in the %d bytes left; download it again",
			n, things, left))
	case n > uint64(limit):
		r.fail(fmt.Errorf("%d %s are past the limit of %d", n, things, limit))
	default:
		return int(n)
	}
	return 0
}

func (r *reader) text(limit int) string {
	return string(r.next(r.count("bytes of text", 1, limit)))
}
