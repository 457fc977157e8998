package gguf

import (
	"bytes"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/fixture"
)

// sample has a tensor of floats and a quantized one, each filled with its initial.
func sample() fixture.GGUF {
	return fixture.GGUF{
		Metadata: map[string]any{"name": "tiny", "tokens": []string{"a", "\n", ""}},
		Tensors: []fixture.GGUFTensor{
			{Name: "norm", Type: 0, Shape: []int{10}, Data: bytes.Repeat([]byte("n"), 40)},
			{Name: "query", Type: 8, Shape: []int{3, 64}, Data: bytes.Repeat([]byte("q"), 3*2*34)},
		},
	}
}

func openBytes(t *testing.T, content []byte) (*File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	file, err := Open(path)
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, file.Close()) })
	}
	return file, err
}

func assertTensors(t *testing.T, want []fixture.GGUFTensor, file *File) {
	t.Helper()
	var got []fixture.GGUFTensor
	for _, tensor := range file.Tensors {
		data := make([]byte, tensor.Size)
		_, err := tensor.File.ReadAt(data, tensor.Offset)
		require.NoError(t, err)
		got = append(got, fixture.GGUFTensor{
			Name: tensor.Name, Type: uint32(tensor.Type), Shape: tensor.Shape, Data: data,
		})
	}
	assert.Equal(t, want, got)
}

func TestOpenFindsTensorsAtAnyAlignment(t *testing.T) {
	for _, alignment := range []int{0, 1, 8, 4096} {
		model := sample()
		if alignment > 0 {
			model.Metadata["general.alignment"] = alignment
		}
		file, err := openBytes(t, model.Bytes())
		require.NoError(t, err)
		assertTensors(t, model.Tensors, file)
		assert.Equal(t, int64(len(model.Bytes())), file.Bytes)
		assert.Equal(t, "Q8_0", file.Tensors[1].Type.String())
	}
}

func TestValuesAreWidened(t *testing.T) {
	long := string(bytes.Repeat([]byte("long "), bufferSize))
	file, err := openBytes(t, fixture.GGUF{Metadata: map[string]any{
		"u8": uint8(200), "i8": int8(-2), "u16": uint16(60000), "i16": int16(-3),
		"u32": uint32(1 << 31), "i32": int32(-4),
		"u64": uint64(1 << 40), "i64": int64(math.MinInt64), "hash": uint64(1 << 63), "f32": float32(0.5), "f64": 0.1,
		"bool": true, "long": long, "bools": []bool{true, false}, "ints": []int16{-1, 2}, "floats": []float32{1.5},
		"strings": []string{" a ", "\n"}, "none": []string{}, "nested": [][]uint8{{1}, {2, 3}},
	}}.Bytes())
	require.NoError(t, err)
	assert.Equal(t, Metadata{
		"u8": int64(200), "i8": int64(-2), "u16": int64(60000), "i16": int64(-3),
		"u32": int64(1 << 31), "i32": int64(-4),
		"u64": int64(1 << 40), "i64": int64(math.MinInt64), "hash": float64(1 << 63), "f32": 0.5, "f64": 0.1,
		"bool": true, "long": long, "bools": []bool{true, false}, "ints": []int64{-1, 2}, "floats": []float64{1.5},
		"strings": []string{" a ", "\n"}, "none": []string{}, "nested": []any{[]int64{1}, []int64{2, 3}},
	}, file.Metadata)
}

func TestGet(t *testing.T) {
	m := Metadata{"count": int64(3), "name": "tiny"}
	count, err := GetOr(m, "count", 7)
	require.NoError(t, err)
	assert.Equal(t, 3, count)
	count, err = GetOr(m, "absent", 7)
	require.NoError(t, err)
	assert.Equal(t, 7, count)
	float, err := Get[float64](m, "count")
	require.NoError(t, err)
	assert.Equal(t, 3.0, float)

	_, err = Get[int](m, "absent")
	assert.EqualError(t, err, "metadata key absent is missing")
	_, err = GetOr(m, "name", []int64{})
	assert.EqualError(t, err, "metadata key name is a string, not an array of integers")
}

func TestOpenNeedsARegularFile(t *testing.T) {
	_, err := Open(filepath.Join(t.TempDir(), "absent.gguf"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = Open(t.TempDir())
	assert.ErrorContains(t, err, "not a regular file")
}
