package op

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/allocs"
	"github.com/quire/quire/internal/safetensors"
)

// counting returns a tensor whose numbers count up from first.
func counting(dtype string, first int, shape ...int) safetensors.Tensor {
	size := 1
	for _, n := range shape {
		size *= n
	}
	var typ asm.Type
	t := safetensors.Tensor{Dtype: dtype, Shape: shape}
	for x := first; x < first+size; x++ {
		switch {
		case typ.UnmarshalText([]byte(dtype)) == nil:
			t.Data = append(t.Data, attention.NewTensor(typ, []float32{float32(x)}).Data...)
		case dtype == "I32":
			t.Data = binary.LittleEndian.AppendUint32(t.Data, uint32(x))
		case dtype == "U8":
			t.Data = append(t.Data, byte(x))
		default:
			t.Data = binary.LittleEndian.AppendUint64(t.Data, uint64(x))
		}
	}
	return t
}

// readWith reads a changed call: two sequences of 1 and 2 tokens, in blocks of 2,
// with 2 query heads, 1 KV head, keys of 4 and values of 3. No dtype means absent.
func readWith(t *testing.T, changes file) (*attention.Op, error) {
	f := file{
		"query": counting("BF16", 0, 2, 8), "key": counting("BF16", 0, 2, 4), "value": counting("BF16", 0, 2, 3),
		"key_cache": counting("F16", 0, 2, 1, 2, 4), "value_cache": counting("F16", 0, 2, 1, 2, 3),
		"past_lens": counting("I32", 0, 2), "subsequence_begins": counting("I32", 0, 3),
		"block_indices": counting("I32", 0, 2), "block_indices_begins": counting("I32", 0, 3),
	}
	maps.Copy(f, changes)
	maps.DeleteFunc(f, func(_ string, t safetensors.Tensor) bool { return t.Dtype == "" })
	path := filepath.Join(t.TempDir(), "in")
	require.NoError(t, safetensors.WriteFile(path, f))
	return Read(path)
}

func rotating(deltas, table safetensors.Tensor) file {
	return file{"rotated_block_indices": counting("I32", 0, 2), "rotation_deltas": deltas, "rotation_trig_lut": table}
}

func TestEveryFormOfAnInput(t *testing.T) {
	table := []float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	rotation := func(deltas ...int32) func(*attention.Op) {
		return func(op *attention.Op) {
			op.Rotation = attention.Rotation{Blocks: []int32{0, 1}, Deltas: deltas, Table: table}
		}
	}
	for _, example := range []struct {
		changes file
		expect  func(*attention.Op)
	}{
		{file{"scale": counting("BF16", 3)}, func(op *attention.Op) { op.Scale = 3 }},
		{file{"scale": counting("F32", 3, 1)}, func(op *attention.Op) { op.Scale = 3 }},
		{file{"sliding_window": counting("I32", 7, 1)}, func(op *attention.Op) { op.SlidingWindow = 7 }},
		{file{"max_context_len": counting("I32", 2)}, func(op *attention.Op) { op.MaxContextLen = new(2) }},
		{file{"alibi_slopes": counting("F16", 1, 2)}, func(op *attention.Op) { op.Slopes = []float32{1, 2} }},
		{file{"sinks": counting("BF16", 1, 1, 2, 1, 1)}, func(op *attention.Op) { op.Sinks = []float32{1, 2} }},
		{
			file{"score_aggregation_window": counting("I32", -1)},
			func(op *attention.Op) { op.ScoreWindows = []int32{-1} },
		},
		{
			file{"score_aggregation_window": counting("I32", 0, 2)},
			func(op *attention.Op) { op.ScoreWindows = []int32{0, 1} },
		},
		{rotating(counting("I32", 1, 2), counting("F32", 0, 4, 4)), rotation(1, 2)},
		{rotating(counting("I32", 1, 2, 1), counting("F16", 0, 16)), rotation(1, 2)},
		{rotating(counting("I32", 0, 2, 2), counting("F32", 0, 16)), rotation(0, 1, 2, 3)},
		{
			file{
				"xattention_threshold":  counting("F16", 0, 2),
				"xattention_block_size": counting("I32", 6), "xattention_stride": counting("I32", 3),
			},
			func(op *attention.Op) {
				op.XAttention = attention.XAttention{Thresholds: []float32{0, 1}, BlockSize: 6, Stride: 3}
			},
		},
	} {
		want, err := readWith(t, nil)
		require.NoError(t, err)
		example.expect(want)
		got, err := readWith(t, example.changes)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestEmptyInputsAreOff(t *testing.T) {
	want, err := readWith(t, nil)
	require.NoError(t, err)
	require.True(t, want.Scores)

	empty := file{}
	for _, in := range inputs[9:] {
		empty[in.name] = counting("F64", 0, 0) // NumPy's dtype for []
	}
	got, err := readWith(t, empty)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestBadInputsAreRefusedByName(t *testing.T) {
	for message, changes := range map[string]file{
		`"sink" is not the name of an input`:    {"sink": counting("F32", 0, 0)},
		"value_cache is missing":                {"value_cache": {}},
		"token_type_ids has shape [2 1]":        {"token_type_ids": counting("I32", 0, 2, 1)},
		"qq_bias has dtype I32, but must be U8": {"qq_bias": counting("I32", 0, 2)},
		"qq_bias_begins runs from 0 to 2":       {"qq_bias_begins": counting("I32", 0, 3)},

		"key_cache has dtype U8, but must be F32 or F16 or BF16": {"key_cache": counting("U8", 0, 2, 1, 2, 4)},
		"past_lens has dtype I64, but must be I32":               {"past_lens": counting("I64", 0, 2)},
		"scale has dtype F64":                                    {"scale": counting("F64", 0)},
		"xattention_threshold has dtype BF16":                    {"xattention_threshold": counting("BF16", 0, 2)},

		"rotation_trig_lut has dtype BF16": rotating(counting("I32", 0, 2), counting("BF16", 0, 8)),

		"query has shape [2 2 4], but must be [T,H·Dk]":       {"query": counting("BF16", 0, 2, 2, 4)},
		"past_lens has shape [], but must be [S]":             {"past_lens": counting("I32", 0)},
		"sliding_window has shape [2], but must be [] or [1]": {"sliding_window": counting("I32", 0, 2)},
		"sinks has shape [2], but must be [1,H,1,1]":          {"sinks": counting("F32", 0, 2)},
		"sinks has shape [2 1 1 1]":                           {"sinks": counting("F32", 0, 2, 1, 1, 1)},
		"sinks has 1 entries, but there are 2 query heads":    {"sinks": counting("F32", 0, 1, 1, 1, 1)},
		"score_aggregation_window has shape [2 1]":            {"score_aggregation_window": counting("I32", 0, 2, 1)},
		"max_context_len is 0, but sequence 0 has 1 tokens":   {"max_context_len": counting("I32", 0)},
		"rotation_deltas has shape [4], but rotated_block":    rotating(counting("I32", 0, 4), counting("F32", 0, 16)),
		"rotation_deltas has shape [1 2], but rotated_block": rotating(counting("I32", 0, 1, 2),
			counting("F32", 0, 16)),
		"rotation_deltas has 6 entries": rotating(counting("I32", 0, 2, 3),
			counting("F32", 0, 24)),
		"rotation_trig_lut has shape [4 2], but key_cache's": rotating(counting("I32", 0, 2),
			counting("F32", 0, 4, 2)),
		"adaptive_rkv_diversity_block_set_indices_begins runs": {
			"adaptive_rkv_diversity_block_set_indices_begins": counting("I32", 0, 3),
		},
	} {
		_, err := readWith(t, changes)
		require.ErrorContains(t, err, "in: "+message)
	}
}

func TestALargeWrongFileIsRefusedUnread(t *testing.T) {
	for message, size := range map[string]int64{
		`"weights" is not the name of an input`: 64 << 20,
		"past the limit of 8589934592":          maxFileBytes,
	} {
		if size == maxFileBytes && runtime.GOOS == "windows" {
			continue // Its files are not sparse.
		}
		header := fmt.Sprintf(`{"weights":{"dtype":"U8","shape":[%d],"data_offsets":[0,%[1]d]}}`, size)
		path := filepath.Join(t.TempDir(), "in")
		require.NoError(t,
			os.WriteFile(path, append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), 0o600))
		require.NoError(t, os.Truncate(path, int64(8+len(header))+size))

		var err error
		allocated := allocs.Bytes(func() { _, err = Read(path) })
		require.ErrorContains(t, err, message)
		require.Less(t, allocated, uint64(1<<20))
	}
}
