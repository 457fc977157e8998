package model_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/messages"
)

var hybrids = slices.Concat([]string{"lfm2", "qwen3-next", "qwen3.5", "qwen3.5-nested", "qwen3.5-moe"}, blockKinds)

func TestHybridsDoNotDependOnChunking(t *testing.T) {
	tokens := randomTokens(300)
	for _, name := range hybrids {
		want := coldLogits(t, name, tokens)
		for _, stepSize := range []int{1, 7, 65} {
			got := startRun(t, name, actors.Config{Workers: 3}).feed(tokens, stepSize)
			require.Equal(t, want, got, "%s by %d", name, stepSize)
		}
	}
}

func TestHybridsDoNotDependOnBatchMates(t *testing.T) {
	prompts := [][]int32{randomTokens(130), randomTokens(1), randomTokens(9)}
	for _, name := range hybrids {
		m, rt := start(t, "../testdata/"+name, actors.Config{})
		var inputs []actors.Input
		var alone []float32
		for _, prompt := range prompts {
			sequence, err := rt.Open(t.Context(), messages.Prompt{})
			require.NoError(t, err)
			inputs = append(inputs, actors.Input{Sequence: sequence, Tokens: prompt})
			alone = append(alone, coldLogits(t, name, prompt)...)
		}
		step, err := rt.Begin(t.Context(), inputs)
		require.NoError(t, err)
		together, err := m.Forward(step, slices.Concat(prompts...), []int{129, 130, 139})
		require.NoError(t, err)
		require.NoError(t, step.Commit())
		require.Equal(t, alone, together, name)
	}
}

func TestHybridsDeclareTheirStateAndRoPE(t *testing.T) {
	m, _ := start(t, "../testdata/qwen3-next", actors.Config{})
	require.Equal(t, messages.Layer{State: []messages.Tensor{
		{Name: "convolution", Shape: []int{3, 2*2*7 + 6*9}},
		{Name: "delta", Shape: []int{6, 7, 9}},
	}}, m.Layers[0])
	require.Len(t, m.Layers[2].RoPE.Frequencies, 3, "a quarter of 26 dimensions")
}

func TestHybridsReadConfigsAsPublished(t *testing.T) {
	for name, changes := range map[string]set{
		"lfm2": {
			"layer_types": nil, "rope_parameters": nil, "rope_theta": 1000, "block_ff_dim": 70, "intermediate_size": 1,
		},
		"qwen3-next": {
			"layer_types": nil, "full_attention_interval": 3,
			"rope_parameters": nil, "rope_theta": 1000, "partial_rotary_factor": 0.25,
		},
	} {
		want, err := fixture.Read("../testdata/" + name + "/expected.json")
		require.NoError(t, err)
		requireTransformersResults(t, edited(t, name, changes), asm.Auto, want)
	}
}

func TestNestedQwenIgnoresItsDraftingLayers(t *testing.T) {
	dir := copied(t, "qwen3.5-nested")
	renameTensors(t, dir, strings.NewReplacer(`"model.visual.blocks.`, `"mtp.layers.`))
	want, err := fixture.Read("../testdata/qwen3.5-nested/expected.json")
	require.NoError(t, err)
	requireTransformersResults(t, dir, asm.Auto, want)
}
