package model_test

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/model"
)

// Some published configs have an attn_factor of 1/(1 + 0.1 ln 4), which the converter writes as
// yarn_attn_factor. Transformers ignores it in the config, and llama.cpp in the GGUF file.
func TestGGUFYaRNAttnFactorIsNotTheGain(t *testing.T) {
	path := written(t, converted(t, "llama-yarn", set{"llama.rope.scaling.yarn_attn_factor": float32(0.87824886)}))
	requireSameAs(t, "llama-yarn", path)
	// The digest that this file's saved caches had while the key was taken for the gain.
	require.NotEqual(t, "741f6e68b87684c1", digest(t, path))
}

// llama.cpp multiplies queries and keys by attn_factor, in every layer and under any scaling.
// So halving the gains of their norms undoes a factor of 2.
func TestGGUFAttnFactorMultipliesQueriesAndKeys(t *testing.T) {
	for _, name := range []string{"qwen3", "gemma3", "lfm2"} {
		g := converted(t, name, set{name + ".rope.scaling.attn_factor": float32(2)})
		for _, tensor := range g.Tensors {
			if strings.Contains(tensor.Name, "attn_q_norm") || strings.Contains(tensor.Name, "attn_k_norm") {
				for number := range slices.Chunk(tensor.Data, 4) {
					gain := math.Float32frombits(binary.LittleEndian.Uint32(number))
					binary.LittleEndian.PutUint32(number, math.Float32bits(gain/2))
				}
			}
		}
		t.Run(name, func(t *testing.T) { requireSameAs(t, name, written(t, g)) })
	}
}

// The lengths follow vLLM's rules, except that no scaling shortens a context.
func TestRoPEScalingLengthensTheContext(t *testing.T) {
	recipe := func(scaling set) set {
		return set{"max_position_embeddings": 640, "rope_parameters": nil, "rope_theta": 1000, "rope_scaling": scaling}
	}
	yarn := set{"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 512}
	for _, c := range []struct {
		model   string
		changes set
		want    int
	}{
		{"qwen2", recipe(yarn), 2048},
		{"qwen3", recipe(set{"type": "yarn", "factor": 1.5}), 960},
		{"lfm2", recipe(yarn), 2048},
		{"qwen3.5", set{"max_position_embeddings": 640, "rope_parameters": yarn}, 2048},
		{"llama", recipe(set{"type": "linear", "factor": 2}), 1280},
		{"llama", recipe(set{"type": "linear", "factor": 1e30}), 1 << 24},
		{"llama-yarn", set{"max_position_embeddings": 3000}, 3000},
		{"llama-llama3", set{"max_position_embeddings": 640}, 640},
		{"gemma3-nested", nil, 512},
	} {
		info, err := model.Describe(edited(t, c.model, c.changes))
		require.NoError(t, err, c.changes)
		assert.Equal(t, c.want, info.Context, c.changes)
	}
	assert.Equal(t, 2048, describe(t, converted(t, "llama-yarn", set{"llama.context_length": 512})).Context)
	assert.Equal(t, 640, describe(t, converted(t, "llama-linear", set{"llama.context_length": 640})).Context)
}

func TestALengthenedContextMatchesTransformers(t *testing.T) {
	// The 300 tokens of the reference pass both max_position_embeddings, which transformers does not enforce.
	requireSameAs(t, "llama-yarn", edited(t, "llama-yarn", set{"max_position_embeddings": 128}))
	requireSameAs(t, "llama-linear", edited(t, "llama-linear", set{"max_position_embeddings": 128}))
	requireSameAs(t, "llama-yarn", written(t, converted(t, "llama-yarn", set{"llama.context_length": 128})))
}

func TestRoPEScalingThatWouldGoWrongIsRefused(t *testing.T) {
	yarn := set{"rope_type": "yarn", "factor": 4}
	for message, changes := range map[string]set{
		"rope_parameters.rope_theta is 1000, but rope_scaling replaces rope_parameters": {"rope_scaling": yarn},
		"rope_parameters.attn_factor is 0.9, but transformers ignores it": {
			"rope_parameters": set{"rope_type": "yarn", "factor": 4, "attn_factor": 0.9},
		},
		"a window below the context of 2048": {"max_position_embeddings": 512, "sliding_window": 512},
	} {
		_, err := model.Describe(edited(t, "llama-yarn", changes))
		assert.ErrorContains(t, err, message)
	}
	_, err := model.Describe(edited(t, "llama-yarn", set{"rope_scaling": yarn, "rope_theta": 1000}))
	assert.NoError(t, err, "nothing is lost")
	windowed := converted(t, "llama-yarn", set{"llama.context_length": 512, "llama.attention.sliding_window": 512})
	require.Equal(t, 512, describe(t, windowed).Layers[0].Window, "the scaled context is longer than the window")
}
