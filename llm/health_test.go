package llm_test

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/messages"
)

// eachTensorSpoiled calls a test for each tensor of a model, with that tensor's first bytes set to NaN.
func eachTensorSpoiled(t *testing.T, name string, test func(dir, tensor string)) {
	dir := copyOf(t, name, "config.json", nil)
	path := filepath.Join(dir, "model.safetensors")
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	data := 8 + int(binary.LittleEndian.Uint64(file))
	var tensors map[string]struct {
		Offsets []int `json:"data_offsets"`
	}
	require.NoError(t, json.Unmarshal(file[8:data], &tensors))
	for tensor, header := range tensors {
		if header.Offsets == nil || strings.Contains(tensor, "experts.") { // Not every expert is used.
			continue
		}
		spoiled := slices.Clone(file)
		copy(spoiled[data+header.Offsets[0]:], "\xff\xff\xff\xff") // NaN in every float type
		require.NoError(t, os.WriteFile(path, spoiled, 0o600))
		test(dir, tensor)
	}
}

func TestANaNInTheWeightsIsAnErrorAndFailsHealth(t *testing.T) {
	for name, cache := range map[string]asm.Type{
		"llama": asm.Q8, "gemma3": asm.F16, "qwen3-next": asm.BF16, "gpt2": asm.F16,
	} {
		if leftToPlainRuns(name) {
			continue
		}
		eachTensorSpoiled(t, name, func(dir, tensor string) {
			m, err := llm.Open(t.Context(), llm.Config{Model: dir, KVType: cache, CacheBlocks: 4})
			require.NoError(t, err)
			defer func() { require.NoError(t, m.Close()) }()
			require.ErrorContains(t, m.Health(t.Context()), "not finite", "%s of %s", tensor, name)
			_, err = m.Generate(t.Context(), llm.Request{Tokens: []int32{0, 5, 6, 7, 8}, MaxTokens: 2})
			require.ErrorContains(t, err, "not finite", "%s of %s", tensor, name)
		})
	}
}

// The spoiled embedding is token 0's, and this model's output matrix is another.
func TestOneRequestsNaNSparesItsBatch(t *testing.T) {
	eachTensorSpoiled(t, "qwen3-next", func(dir, tensor string) {
		if !strings.Contains(tensor, "embed_tokens") {
			return
		}
		m, sound := open(t, llm.Config{Model: dir}), ask([]int32{5, 6, 7}, 1)
		_, waits, err := m.Submit(t.Context(), []llm.Request{sound, ask([]int32{8, 0, 9}, 1), sound})
		require.NoError(t, err)
		for i, wait := range waits {
			if results, err := wait(); i == 1 {
				require.ErrorAs(t, err, new(*messages.NotFiniteError))
			} else {
				require.NoError(t, err)
				requireCold(t, openCold(t, "testdata/qwen3-next"), sound, results...)
			}
		}
	})
}

func TestHealthLeavesNoTraceAndFailsOnceClosed(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/lfm2"})
	require.NoError(t, m.Health(t.Context()))
	stats, err := m.Stats(t.Context())
	require.NoError(t, err)
	require.Equal(t, stats.Budget, stats.Free)
	require.Zero(t, m.Counters())
	require.NoError(t, m.Close())
	require.Error(t, m.Health(t.Context()))
}

func TestAStuckStepFailsHealth(t *testing.T) {
	m := openTiny(t)
	checked := make(chan error, 1)
	m.BeforeStep(func() {
		m.ExpireStep()
		checked <- m.Health(t.Context())
	})
	generate(t, m, ask(text(1, 3), 1))
	require.ErrorContains(t, <-checked, "a step has been running")
	require.NoError(t, m.Health(t.Context()))
}
