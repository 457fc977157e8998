package source_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/source"
)

type set = map[string]any

// mistralConfig translates the header of Mistral 7B v0.1, with changes. Its tensors are stand-ins of one column.
func mistralConfig(t *testing.T, vocabulary int, changes set) source.Config {
	g := fixture.GGUF{Metadata: set{
		"general.architecture": "llama", "llama.context_length": 32768, "llama.embedding_length": 4096,
		"llama.block_count": 32, "llama.feed_forward_length": 14336, "llama.rope.dimension_count": 128,
		"llama.attention.head_count": 32, "llama.attention.head_count_kv": 8,
		"llama.attention.layer_norm_rms_epsilon": 1e-5, "llama.rope.freq_base": 10000.0,
	}}
	g.Set(changes)
	add := func(name string, rows int) {
		g.Tensors = append(g.Tensors, fixture.GGUFTensor{Name: name, Shape: []int{rows, 1}, Data: make([]byte, 4*rows)})
	}
	add("token_embd.weight", vocabulary)
	for block := range 48 {
		add(fmt.Sprintf("blk.%d.attn_norm.weight", block), 1)
	}
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, g.Write(path))
	s, err := source.Open(path, nil)
	require.NoError(t, err)
	require.NoError(t, s.Close())
	return s.Config()
}

func TestOnlyTheFirstMistralIsKeptWithinItsLostWindow(t *testing.T) {
	yarn := set{"llama.rope.scaling.type": "yarn", "llama.rope.scaling.factor": 8.0}
	for name, c := range map[string]struct {
		vocabulary int
		changes    set
		window     int
	}{
		"v0.1":                  {32000, nil, 4096},
		"a fine-tune":           {32002, set{"llama.context_length": 8192}, 4096},
		"without a base":        {32000, set{"llama.rope.freq_base": nil}, 4096},
		"v0.2":                  {32000, set{"llama.rope.freq_base": 1e6}, 0},
		"another vocabulary":    {128256, nil, 0},
		"with YaRN":             {32000, yarn, 0},
		"Llama 2":               {32000, set{"llama.attention.head_count_kv": 32}, 0},
		"SOLAR":                 {32000, set{"llama.block_count": 48}, 0},
		"declared to have none": {32000, set{"llama.attention.sliding_window": 0}, 0},
	} {
		config := mistralConfig(t, c.vocabulary, c.changes)
		require.Equal(t, c.window, config.MaxContext, name)
		require.Equal(t, "llama", config.ModelType, name)
	}

	declared := mistralConfig(t, 32000, set{"llama.attention.sliding_window": 4096})
	require.Equal(t, "mistral", declared.ModelType)
	require.Equal(t, 4096, settings.Get(declared.Settings, "sliding_window", 0))
	require.Zero(t, declared.MaxContext)
}
