package gguf

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/fixture"
)

// patched returns the sample with a number written skip bytes after the end of some text.
func patched(after string, skip int, number any) []byte {
	content := sample().Bytes()
	offset := bytes.Index(content, []byte(after)) + len(after) + skip
	if _, err := binary.Encode(content[offset:], binary.LittleEndian, number); err != nil {
		panic(err)
	}
	return content
}

func withKey(key string, value any) []byte {
	model := sample()
	model.Metadata[key] = value
	return model.Bytes()
}

// Where the fields of the sample's "query" lie after its name.
const rankAt, rowAt, rowsAt, typeAt, offsetAt = 0, 4, 12, 20, 24

func damagedFiles() map[string][]byte {
	twins := sample()
	twins.Tensors[1].Name = "norm"
	return map[string][]byte{
		"the file is empty":             {},
		"Git LFS pointer":               []byte("version https://git-lfs.github.com/spec/v1\n"),
		"web page":                      []byte("<!DOCTYPE html>"),
		"old GGML/GGJT format":          []byte("tjgg\x03\x00\x00\x00"),
		`not a GGUF file: it starts wi`: []byte("PK\x03\x04"),
		"GGUF version 1 is not":         patched(magic, 0, uint32(1)),
		"GGUF version 4 is not":         patched(magic, 0, uint32(4)),
		"big-endian":                    patched(magic, 0, uint32(3<<24)),

		"18446744073709551615 tensors do not fit":       patched(magic, 4, uint64(math.MaxUint64)),
		"1000 metadata keys do not fit":                 patched(magic, 12, uint64(1000)),
		"metadata key 1 of 2: the file is cut short or": patched(magic, 20, uint64(1<<40)),
		`key "name": unknown value type 13`:             patched("name", 0, uint32(13)),
		"2305843009213693952 array elements do not fit": patched("tokens", 8, uint64(1<<61)),
		`key "name" appears twice`: bytes.Replace(withKey("nama", 1),
			[]byte("nama"), []byte("name"), 1),
		"nested more than 4 deep":                  withKey("deep", [][][][][]bool{{{{{true}}}}}),
		"65537 bytes of text are past the limit":   withKey(strings.Repeat("k", maxNameSize+1), 1),
		"general.alignment is 0":                   withKey("general.alignment", 0),
		"general.alignment is 24":                  withKey("general.alignment", 24),
		"general.alignment is 4611686018427387904": withKey("general.alignment", uint64(1<<62)),
		"general.alignment is a string":            withKey("general.alignment", "32"),

		`tensor "norm" appears twice`:        twins.Bytes(),
		`"query": 5 dimensions`:              patched("query", rankAt, uint32(5)),
		"makes it too large":                 patched("query", rowsAt, uint64(1<<58)),
		"rows of 48 values are not whole Q8": patched("query", rowAt, uint64(48)),
		"unknown tensor type 139: the file":  patched("query", typeAt, uint32(139)),
		"Q4_0_4_4, has been withdrawn":       patched("query", typeAt, uint32(31)),
		"lies outside the file":              patched("query", offsetAt, uint64(math.MaxUint64-31)),
		"not a multiple of the alignment":    patched("query", offsetAt, uint64(48)),
		`"norm" and "query" overlap`:         patched("query", offsetAt, uint64(32)),
		"and its tensors need":               patched("query", offsetAt, uint64(96)),
	}
}

func TestDamagedFilesAreExplained(t *testing.T) {
	for want, content := range damagedFiles() {
		_, err := openBytes(t, content)
		assert.ErrorContains(t, err, "model.gguf: ", want)
		assert.ErrorContains(t, err, want)
	}
}

func TestEveryCutIsCalledOne(t *testing.T) {
	content := sample().Bytes()
	for size := 1; size < len(content); size++ {
		_, _, err := ReadHeader(bytes.NewReader(content), int64(size))
		require.ErrorContains(t, err, "cut short", "after %d bytes", size)
	}
}

// endless is a file of any size: its start, then zeros.
type endless []byte

func (e endless) ReadAt(p []byte, offset int64) (int, error) {
	clear(p)
	copy(p, e[min(offset, int64(len(e))):])
	return len(p), nil
}

func TestALargeFileDoesNotJustifyLargeCounts(t *testing.T) {
	array := fixture.GGUF{Metadata: map[string]any{"k": [][]uint8{{}}}}.Bytes()
	binary.LittleEndian.PutUint64(array[bytes.IndexByte(array, 'k')+1+4+12+4:], maxElements)
	for want, start := range map[string][]byte{
		"tensors are past the limit":        patched(magic, 4, uint64(maxEntries+1)),
		"array elements are past the limit": patched("tokens", 8, uint64(maxElements+1)),
		"together are past the limit":       array,
		"the header is past the limit":      patched("name", 4, uint64(maxHeaderSize)),
	} {
		_, _, err := ReadHeader(endless(start), 1<<40)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzHeader(f *testing.F) {
	f.Add(sample().Bytes())
	for _, content := range damagedFiles() {
		if len(content) < 1000 {
			f.Add(content)
		}
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		_, tensors, err := ReadHeader(bytes.NewReader(content), int64(len(content)))
		if err != nil {
			require.NotErrorIs(t, err, io.EOF)
			return
		}
		owned := make([]bool, len(content))
		for _, tensor := range tensors {
			own := owned[tensor.Offset : tensor.Offset+tensor.Size]
			require.False(t, slices.Contains(own, true), "%q overlaps another", tensor.Name)
			for i := range own {
				own[i] = true
			}
		}
	})
}
