// Package safetensors reads and writes the file format of that name. Files are
// not trusted: every size in a header is checked against the file first.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

// A safetensors file is a little-endian 64-bit length, a JSON header of that
// length, and then the tensors' bytes, back to back.
const (
	lengthFieldSize = 8
	maxHeaderSize   = 100_000_000 // the format's own limit
	maxTensorRank   = 16
	metadataKey     = "__metadata__"
)

// dtypeBytes lacks the dtypes smaller than a byte and those yet to be
// invented. Such tensors are never read, so only their byte range is checked.
var dtypeBytes = map[string]int64{
	"BOOL": 1, "U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E5M2": 1, "F8_E8M0": 1,
	"U16": 2, "I16": 2, "F16": 2, "BF16": 2,
	"U32": 4, "I32": 4, "F32": 4,
	"U64": 8, "I64": 8, "F64": 8, "C64": 8,
}

// A headerEntry is one tensor as the header spells it.
type headerEntry struct {
	Dtype   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"` // begin and end, counted from the end of the header
}

// An Entry says where a tensor lies in a file.
type Entry struct {
	Name   string
	Dtype  string
	Shape  []int
	Offset int64 // from the start of the file
	Size   int64 // in bytes
}

// ErrCutShort is the cause when a file ends before its header says.
var ErrCutShort = errors.New("the file is cut short")

// List returns the entries of a file of the given size. They are sure to fill
// the file after its header exactly, without overlap.
func List(file io.ReaderAt, size int64) ([]Entry, error) {
	header, err := readHeader(file, size)
	if err != nil {
		return nil, err
	}
	dataStart := lengthFieldSize + int64(len(header))
	tensors, err := parseHeader(header, dataStart)
	if err != nil {
		return nil, err
	}
	if err := checkTiling(tensors, dataStart, size); err != nil {
		return nil, err
	}
	return tensors, nil
}

func readHeader(file io.ReaderAt, size int64) ([]byte, error) {
	if size < lengthFieldSize {
		return nil, cutShortError(size, lengthFieldSize)
	}
	reader, field := io.NewSectionReader(file, 0, size), make([]byte, lengthFieldSize)
	if _, err := io.ReadFull(reader, field); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(field)
	if length > maxHeaderSize {
		return nil, fmt.Errorf("not a safetensors file: its header would take %d bytes, past the limit of %d",
			length, maxHeaderSize)
	}
	if end := lengthFieldSize + int64(length); end > size {
		return nil, cutShortError(size, end)
	}
	header := make([]byte, length)
	_, err := io.ReadFull(reader, header)
	return header, err
}

// parseHeader goes key by key, as decoding into a map would hide duplicates.
func parseHeader(header []byte, dataStart int64) ([]Entry, error) {
	if err := json.Unmarshal(header, &struct{}{}); err != nil {
		return nil, fmt.Errorf("the header is not a JSON object: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(header))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil, errors.New("the header is not a JSON object")
	}
	var tensors []Entry
	seen := map[string]bool{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		name, _ := key.(string)
		if seen[name] {
			return nil, fmt.Errorf("the header lists %q twice", name)
		}
		seen[name] = true
		if name == metadataKey {
			if err := decoder.Decode(new(json.RawMessage)); err != nil {
				return nil, err
			}
			continue
		}
		var entry headerEntry
		err = decoder.Decode(&entry)
		if err == nil {
			err = entry.check(dataStart)
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		begin, end := entry.Offsets[0], entry.Offsets[1]
		tensors = append(tensors, Entry{
			Name: name, Dtype: entry.Dtype, Shape: entry.Shape, Offset: dataStart + begin, Size: end - begin,
		})
	}
	return tensors, nil
}

func (e headerEntry) check(dataStart int64) error {
	if e.Dtype == "" || e.Shape == nil || len(e.Offsets) != 2 {
		return errors.New("needs a dtype, a shape and two data_offsets")
	}
	if len(e.Shape) > maxTensorRank {
		return fmt.Errorf("has %d dimensions, past the limit of %d", len(e.Shape), maxTensorRank)
	}
	begin, end := e.Offsets[0], e.Offsets[1]
	if begin < 0 || end < begin || end > math.MaxInt64-dataStart {
		return fmt.Errorf("data_offsets %v are no byte range", e.Offsets)
	}
	width, known := dtypeBytes[e.Dtype]
	size := width
	for _, dim := range e.Shape {
		if dim < 0 {
			return fmt.Errorf("shape %v has a negative dimension", e.Shape)
		}
		if dim > 0 && size > math.MaxInt64/int64(dim) {
			return fmt.Errorf("the size of shape %v overflows", e.Shape)
		}
		size *= int64(dim)
	}
	if known && size != end-begin {
		return fmt.Errorf("shape %v of %s takes %d bytes, but data_offsets %v span %d",
			e.Shape, e.Dtype, size, e.Offsets, end-begin)
	}
	return nil
}

// checkTiling sorts the tensors by position. The format forbids unused bytes,
// which may mean that every tensor lies elsewhere than the header says.
func checkTiling(tensors []Entry, dataStart, fileSize int64) error {
	slices.SortStableFunc(tensors, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Size, b.Size))
	})
	end := dataStart
	for i, tensor := range tensors {
		if tensor.Offset < end {
			return fmt.Errorf("tensors %q and %q overlap: one ends at byte %d, the other begins at %d",
				tensors[i-1].Name, tensor.Name, end, tensor.Offset)
		}
		if tensor.Offset > end {
			return fmt.Errorf("the %d bytes before tensor %q belong to no tensor", tensor.Offset-end, tensor.Name)
		}
		end += tensor.Size
	}
	if end > fileSize {
		return cutShortError(fileSize, end)
	}
	if end < fileSize {
		return fmt.Errorf("the file has %d bytes, but its tensors end at byte %d", fileSize, end)
	}
	return nil
}

func cutShortError(size, needed int64) error {
	return fmt.Errorf("%w: it has %d bytes, but needs at least %d", ErrCutShort, size, needed)
}
