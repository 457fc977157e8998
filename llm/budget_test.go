package llm_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/vmem"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/model"
)

// sparseLlama returns a folder whose embedding takes more than the given bytes, in a file that takes no space.
func sparseLlama(t *testing.T, bytes int64) string {
	if runtime.GOOS == "windows" {
		t.Skip("files are not sparse by default")
	}
	const vocabulary, inner, headSize = 1 << 24, 64, 16
	hidden := bytes/(4*vocabulary) + 1
	header, end := map[string]any{}, int64(0)
	for name, shape := range map[string][]int64{
		"embed_tokens": {vocabulary, hidden}, "norm": {hidden},
		"layers.0.input_layernorm": {hidden}, "layers.0.post_attention_layernorm": {hidden},
		"layers.0.self_attn.q_proj": {headSize, hidden}, "layers.0.self_attn.k_proj": {headSize, hidden},
		"layers.0.self_attn.v_proj": {headSize, hidden}, "layers.0.self_attn.o_proj": {hidden, headSize},
		"layers.0.mlp.gate_proj": {inner, hidden}, "layers.0.mlp.up_proj": {inner, hidden},
		"layers.0.mlp.down_proj": {hidden, inner},
	} {
		size := int64(4)
		for _, n := range shape {
			size *= n
		}
		offsets := []int64{end, end + size}
		header[name+".weight"] = map[string]any{"dtype": "F32", "shape": shape, "data_offsets": offsets}
		end += size
	}
	text, err := json.Marshal(header)
	require.NoError(t, err)
	start, dir := append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), t.TempDir()
	path := filepath.Join(dir, "model.safetensors")
	require.NoError(t, os.WriteFile(path, start, 0o600))
	require.NoError(t, os.Truncate(path, int64(len(start))+end))
	require.NoError(t, fixture.Edit(dir, "config.json", map[string]any{
		"model_type": "llama", "vocab_size": vocabulary, "hidden_size": hidden, "intermediate_size": inner,
		"num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": headSize, "tie_word_embeddings": true,
	}))
	return dir
}

func TestWeightsBeyondTheMemoryAreRefusedUnread(t *testing.T) {
	const message = "of memory: choose a smaller model"
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stop := func(int64, int64) { cancel() } // A failing test must not fill the machine.
	dir := sparseLlama(t, vmem.Limit())

	_, err := llm.Open(ctx, llm.Config{Model: dir, LoadProgress: stop})
	require.ErrorContains(t, err, message)
	_, err = model.Load(ctx, dir, asm.Auto, stop)
	require.ErrorContains(t, err, message)

	in := inspect(t, llm.Config{Model: dir})
	require.Contains(t, in.Refusal, message)
	require.Greater(t, in.WeightBytes, vmem.Limit())
}

func TestWeightsAndBudgetMustFitTogether(t *testing.T) {
	config := llm.Config{Model: sparseLlama(t, vmem.Limit()/2)}
	require.Empty(t, inspect(t, config).Refusal)
	config.CacheMemory = vmem.Limit() / 2
	require.Contains(t, inspect(t, config).Refusal, "and the cache's budget is")
}
