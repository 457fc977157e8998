package weights

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	lengthFieldSize = 8
	metadataKey     = "__metadata__"
)

// safetensorsFile joins header entries, and appends data whose bytes count up from 0.
func safetensorsFile(dataSize int, entries ...string) []byte {
	file := withLengthField("{" + strings.Join(entries, ",") + "}  ")
	for i := range dataSize {
		file = append(file, byte(i))
	}
	return file
}

func withLengthField(header string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
}

func entryJSON(name, dtype, shape string, begin, end int64) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`, name, dtype, shape, begin, end)
}

// mixedFile lists its tensors in another order than it stores them.
func mixedFile() []byte {
	return safetensorsFile(49,
		`"__metadata__":{"format":"pt"}`,
		entryJSON("f16", "F16", "[3]", 24, 30),
		entryJSON("f32", "F32", "[2,3]", 0, 24),
		entryJSON("empty", "F32", "[0,5]", 24, 24),
		entryJSON("bf16", "BF16", "[]", 30, 32),
		entryJSON("ids", "I64", "[2]", 32, 48),
		entryJSON("nibbles", "F4", "[2]", 48, 49),
	)
}

// badFiles maps a part of the expected error to a file.
func badFiles() map[string][]byte {
	a := entryJSON("a", "F32", "[2]", 0, 8)
	return map[string][]byte{
		"the file is empty": {},
		"Git LFS pointer":   []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"),
		"a web page":        []byte("<!DOCTYPE html><html></html>"),

		"has 3 bytes, but needs at least 8":   {1, 2, 3},
		"has 20 bytes, but needs at least 64": safetensorsFile(8, a)[:20],
		"has 71 bytes, but needs at least 72": safetensorsFile(7, a),
		"has 73 bytes, but its tensors end":   safetensorsFile(9, a),
		"would take 18446744073709551615":     bytes.Repeat([]byte{0xff}, 16),

		"not a JSON object: unexpected end":    withLengthField(`{"a":`),
		"not a JSON object: invalid character": withLengthField(`{}{}`),
		"header is not a JSON object":          withLengthField(`null`),
		`lists "a" twice`:                      safetensorsFile(16, a, entryJSON("a", "F32", "[2]", 8, 16)),

		`"a": needs a dtype`:          safetensorsFile(0, `"a":null`),
		`"a": json: cannot unmarshal`: safetensorsFile(8, entryJSON("a", "F32", "[2.5]", 0, 8)),
		"has 17 dimensions": safetensorsFile(4,
			entryJSON("a", "F32", "["+strings.Repeat("1,", 16)+"1]", 0, 4)),
		"[-1 -2] has a negative":        safetensorsFile(8, entryJSON("a", "F32", "[-1,-2]", 0, 8)),
		"1073741824 4] overflows":       safetensorsFile(0, entryJSON("a", "F32", "[1073741824,1073741824,4]", 0, 0)),
		"[3] of F32 takes 12 bytes":     safetensorsFile(8, entryJSON("a", "F32", "[3]", 0, 8)),
		"[8 0] are no byte range":       safetensorsFile(8, entryJSON("a", "F4", "[2]", 8, 0)),
		"[-8 0] are no byte range":      safetensorsFile(8, entryJSON("a", "F32", "[2]", -8, 0)),
		"775807] are no byte range":     safetensorsFile(8, entryJSON("a", "F4", "[2]", 0, math.MaxInt64)),
		`tensors "a" and "b" overlap`:   safetensorsFile(12, a, entryJSON("b", "F32", "[2]", 4, 12)),
		`the 4 bytes before tensor "b"`: safetensorsFile(20, a, entryJSON("b", "F32", "[2]", 12, 20)),
	}
}

func TestEveryCutIsNoticed(t *testing.T) {
	file := mixedFile()
	for size := 1; size < len(file); size++ {
		_, err := readSafetensors(bytes.NewReader(file[:size]), int64(size))
		assert.ErrorContains(t, err, fmt.Sprintf("cut short: it has %d bytes", size))
		assert.ErrorContains(t, err, "; download it again")
	}
}

// FuzzSafetensors checks that the tensors of an accepted file lie apart, inside
// it, and have the size that their shapes imply.
func FuzzSafetensors(f *testing.F) {
	f.Add(mixedFile())
	for _, file := range badFiles() {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		tensors, err := readSafetensors(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			return
		}
		end := int64(lengthFieldSize)
		for _, tensor := range tensors {
			require.GreaterOrEqual(t, tensor.offset, end)
			end = tensor.offset + tensor.size
			require.GreaterOrEqual(t, end, tensor.offset)
			require.LessOrEqual(t, end, int64(len(file)))
			if elem, ok := floatTypes[tensor.dtype]; ok {
				size := big.NewInt(int64(elem.Size()))
				for _, dim := range tensor.shape {
					size.Mul(size, big.NewInt(int64(dim)))
				}
				require.Equal(t, size.String(), fmt.Sprint(tensor.size))
			}
		}
	})
}
