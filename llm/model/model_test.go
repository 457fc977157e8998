package model_test

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/llm/hub"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

type set = map[string]any

// copied returns a copy of a tiny model's folder.
func copied(t *testing.T, name string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../testdata/"+name)))
	return dir
}

// edited returns a copy with changes to config.json.
func edited(t *testing.T, name string, changes set) string {
	dir := copied(t, name)
	require.NoError(t, fixture.Edit(dir, "config.json", changes))
	return dir
}

// start loads a model, and starts a runtime for it that stores float32.
func start(t *testing.T, dir string, config actors.Config) (*model.Model, *actors.Runtime) {
	config.Type = asm.F32
	return startAsGiven(t, dir, config)
}

func startAsGiven(t *testing.T, dir string, config actors.Config) (*model.Model, *actors.Runtime) {
	return startWith(t, model.Options{Kernels: config.Kernels}, dir, config)
}

func startWith(t *testing.T, options model.Options, dir string, config actors.Config) (*model.Model, *actors.Runtime) {
	m, err := options.Load(t.Context(), dir)
	require.NoError(t, err)
	config.Layers, config.Memory = m.Layers, 256<<20
	rt, err := actors.Start(config)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, rt.Close())
		require.NoError(t, m.Close())
	})
	return m, rt
}

func begin(t *testing.T, dir string, tier asm.Tier, workers int, tokens []int32) (*model.Model, *actors.Step) {
	m, rt := start(t, dir, actors.Config{Kernels: tier, Workers: workers})
	return m, firstStep(t, rt, tokens)
}

func firstStep(t *testing.T, rt *actors.Runtime, tokens []int32) *actors.Step {
	sequence, err := rt.Open(t.Context(), messages.Prompt{})
	require.NoError(t, err)
	step, err := rt.Begin(t.Context(), []actors.Input{{Sequence: sequence, Tokens: tokens}})
	require.NoError(t, err)
	t.Cleanup(func() { // Left to the collector, they would allocate while a later test counts.
		step.Abort()
		sequence.Close()
	})
	return step
}

func logSoftmax(logits []float32) []float64 {
	highest, total := float64(slices.Max(logits)), 0.0
	for _, logit := range logits {
		total += math.Exp(float64(logit) - highest)
	}
	logProbs := make([]float64, len(logits))
	for i, logit := range logits {
		logProbs[i] = float64(logit) - highest - math.Log(total)
	}
	return logProbs
}

func requireTransformersResults(t *testing.T, dir string, tier asm.Tier, want fixture.Expected) {
	m, rt := start(t, dir, actors.Config{Kernels: tier})
	tolerance := 1e-4
	if want.Model != "" { // A published model is deeper.
		tolerance = 2e-3
	}
	require.Less(t, largestDifference(t, m, rt, want), tolerance)
}

func requireCloseWithDefaultCache(t *testing.T, dir string, want fixture.Expected) {
	m, rt := startAsGiven(t, dir, actors.Config{})
	require.Less(t, largestDifference(t, m, rt, want), 3e-2)
}

// largestDifference compares log-probabilities with those of transformers.
func largestDifference(t *testing.T, m *model.Model, rt *actors.Runtime, want fixture.Expected) float64 {
	step := firstStep(t, rt, want.Tokens)
	rows := make([]int, len(want.Tokens))
	for i := range rows {
		rows[i] = i
	}
	logits, err := m.Forward(step, want.Tokens, rows)
	require.NoError(t, err)
	require.NoError(t, step.Commit())

	worst := 0.0
	compare := func(want, got float64) { worst = max(worst, math.Abs(want-got)) }
	for i, logProb := range want.LogProbs {
		compare(logProb, logSoftmax(logits[i*m.Vocabulary:][:m.Vocabulary])[want.Tokens[i+1]])
	}
	last := logSoftmax(logits[len(logits)-m.Vocabulary:])
	for id, logProb := range want.Last {
		compare(logProb, last[id])
	}
	for _, top := range want.Top {
		compare(top[1], last[int(top[0])])
	}
	t.Logf("the largest difference is %.1e", worst)
	require.Greater(t, len(want.LogProbs), asm.Segment)
	return worst
}

func TestTinyModelsMatchTransformers(t *testing.T) {
	files, err := filepath.Glob("../testdata/*/expected.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		want, err := fixture.Read(file)
		require.NoError(t, err)
		for _, tier := range asm.Available() {
			dir := filepath.Dir(file)
			t.Run(filepath.Base(dir)+"/"+tier.String(), func(t *testing.T) {
				requireTransformersResults(t, dir, tier, want)
			})
		}
		gguf := filepath.Join(filepath.Dir(file), "model.gguf")
		if filepath.Base(filepath.Dir(file)) == "mistral" { // The converter drops its window.
			gguf = written(t, converted(t, "mistral", set{"llama.attention.sliding_window": 70}))
		}
		t.Run(filepath.Base(filepath.Dir(file))+"/gguf", func(t *testing.T) {
			requireTransformersResults(t, gguf, asm.Auto, want)
		})
	}
}

func TestTheDefaultCacheMatchesTransformersClosely(t *testing.T) {
	files, err := filepath.Glob("../testdata/*/expected.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		want, err := fixture.Read(file)
		require.NoError(t, err)
		dir := filepath.Dir(file)
		t.Run(filepath.Base(dir), func(t *testing.T) { requireCloseWithDefaultCache(t, dir, want) })
	}
}

func TestRealModelsMatchTransformers(t *testing.T) {
	if os.Getenv("QUIRE_REAL_MODELS") != "1" {
		t.Skip("set QUIRE_REAL_MODELS=1 to download real models")
	}
	for _, name := range []string{"smollm2", "gpt2"} {
		want, err := fixture.Read("../testdata/real/" + name + ".json")
		require.NoError(t, err)
		dir, err := hub.Fetch(t.Context(), want.Model, hub.Options{})
		require.NoError(t, err)
		tiers := asm.Available()
		for _, tier := range tiers[min(1, len(tiers)-1):] { // Plain Go takes minutes.
			t.Run(name+"/"+tier.String(), func(t *testing.T) { requireTransformersResults(t, dir, tier, want) })
		}
		t.Run(name+"/f16", func(t *testing.T) { requireCloseWithDefaultCache(t, dir, want) })
	}
}

func TestWeightsKeepTheirTypeAndAreResidentOnce(t *testing.T) {
	// A tied bf16 model, with each matrix's outputs padded to a multiple of 64.
	const hidden, inner, vocabulary = 60, 53, 320
	m, _ := begin(t, "../testdata/llama-llama3", asm.Auto, 1, []int32{0})
	require.EqualValues(t, 2*(vocabulary*hidden+2*64*(6*hidden+inner)), m.WeightBytes)
}

func TestForwardAllocatesNothingOnceWarm(t *testing.T) {
	if race.Enabled {
		t.Skip("reporting to the race detector allocates")
	}
	paths := []string{written(t, &llamaTwins().quantized), written(t, &hybridTwins().quantized)}
	for _, name := range append([]string{"qwen3", "gpt2", "gemma3", "lfm2", "qwen3-next", "qwen3.5"}, blockKinds...) {
		paths = append(paths, "../testdata/"+name)
	}
	for _, path := range paths {
		tokens, rows := []int32{1, 2, 3}, []int{2}
		m, step := begin(t, path, asm.Auto, 1, tokens)
		require.Zero(t, testing.AllocsPerRun(10, func() {
			if _, err := m.Forward(step, tokens, rows); err != nil {
				t.Fail()
			}
		}))
	}
}

func TestForwardChecksItsArguments(t *testing.T) {
	m, step := begin(t, "../testdata/gpt2", asm.Auto, 1, []int32{1, 2})
	for message, call := range map[string]struct {
		tokens []int32
		want   []int
	}{
		"1 tokens for a step of 2 rows":              {[]int32{1}, nil},
		"token 301 is outside the vocabulary of 301": {[]int32{1, 301}, nil},
		"the wanted rows must rise":                  {[]int32{1, 2}, []int{1, 0}},
	} {
		_, err := m.Forward(step, call.tokens, call.want)
		require.ErrorContains(t, err, message)
	}
}

func TestBadConfigsAreRefusedByName(t *testing.T) {
	for _, c := range []struct {
		model   string
		changes set
		message string
	}{
		{"llama", set{"model_type": "mamba"}, `model_type is "mamba", but the architectures implemented are [`},
		{"llama", set{"model_type": nil}, `model_type is missing`},
		{
			"llama", set{"quantization_config": set{"bits": 4}},
			`quantization_config is {"bits":4}, but that setting is not implemented`,
		},
		{"llama", set{"hidden_act": "relu"}, `hidden_act is "relu", but only [silu swish] is implemented`},
		{"llama", set{"hidden_size": "big"}, `hidden_size is "big", but it must be a number`},
		{"llama", set{"hidden_size": 1e12}, `hidden_size is 1000000000000, but it must be a whole number from 1 to`},
		{"llama", set{"num_attention_heads": 0}, `num_attention_heads is 0`},
		{"llama", set{"hidden_size": 40}, `[301 42]`},
		{"llama", set{"num_hidden_layers": 1e7}, `model.layers.2.`},
		{
			"llama", set{"num_hidden_layers": 1},
			`a tensor "model.layers.1.input_layernorm.weight" that config.json has no place for`,
		},
		{"llama", set{"mlp_bias": false}, `a tensor "model.layers.0.mlp.down_proj.bias"`},
		{"llama", set{"partial_rotary_factor": 0.5}, `partial_rotary_factor is 0.5`},
		{
			"llama", set{"rope_parameters": set{"rope_type": "dynamic", "factor": 2}},
			`rope_parameters.rope_type is "dynamic"`,
		},
		{"llama", set{"rope_parameters": set{"mrope_section": []int{1}}}, `rope_parameters.mrope_section is [1]`},
		{"llama-linear", set{"rope_scaling": set{"type": "linear"}}, `rope_scaling.factor is missing`},
		{"llama-llama3", set{"tie_word_embeddings": false}, `lm_head.weight`},
		{"llama", set{"sliding_window": 511}, `sliding_window is 511, but a window below the context of 512`},
		{"llama", set{"attention_chunk_size": 64}, `attention_chunk_size is 64`},
		{
			"llama", set{"layer_types": []string{"sliding_attention", "full_attention"}},
			`sliding_attention is not implemented for llama`,
		},
		{"qwen2", set{"dual_chunk_attention_config": set{}}, `dual_chunk_attention_config is {}`},
		{"qwen2", set{"layer_types": []string{"full_attention"}}, `it must have num_hidden_layers entries, which is 2`},
		{"qwen2", set{"layer_types": []string{"full_attention", "conv"}}, `conv is not implemented`},
		{"qwen3-window", set{"use_sliding_window": false}, `sliding_attention needs use_sliding_window`},
		{"gemma3", set{"attn_logit_softcapping": 50}, `attn_logit_softcapping is 50`},
		{"gemma3", set{"final_logit_softcapping": -1}, `final_logit_softcapping is -1`},
		{"gemma3", set{"use_bidirectional_attention": true}, `use_bidirectional_attention is true`},
		{"gemma3", set{"hidden_activation": "gelu"}, `hidden_activation is "gelu"`},
		{"gemma3", set{"sliding_window_pattern": 0}, `sliding_window_pattern is 0`},
		{"gemma3", set{"rope_parameters": set{"rope_theta": 10}}, `rope_parameters.rope_theta is 10`},
		{"gemma3", set{"rope_scaling": set{"rope_type": "linear"}}, `it cannot stand beside rope_parameters`},
		{"gemma3", set{"rope_parameters": nil, "rope_scaling": set{"type": "linear"}}, `rope_scaling.type is "linear"`},
		{
			"gemma3-nested", set{"text_config": set{"final_logit_softcapping": 30}},
			`text_config.final_logit_softcapping is 30`,
		},
		{"gemma3-nested", set{"text_config": nil}, `the model needs [262208 2304]`},
		{"gemma3-nested", set{"tie_word_embeddings": false}, `lm_head.weight`},
		{"lfm2", set{"conv_L_cache": 4}, `has shape [42 1 3], but the model needs [42 1 4]`},
		{"lfm2", set{"conv_bias": false}, `a tensor "model.layers.0.conv.conv.bias"`},
		{
			"lfm2", set{"layer_types": []string{"conv", "sliding_attention", "conv", "conv"}},
			`sliding_attention is not implemented`,
		},
		{"lfm2", set{"layer_types": []string{"conv"}}, `it must have num_hidden_layers entries, which is 4`},
		{"qwen3-next", set{"hidden_act": "gelu"}, `hidden_act is "gelu"`},
		{"qwen3-next", set{"linear_num_key_heads": 4}, `6 value heads cannot share 4 key heads evenly`},
		{"qwen3-next", set{"linear_num_key_heads": 7}, `6 value heads cannot share 7 key heads evenly`},
		{
			"qwen3-next", set{"linear_key_head_dim": 8},
			`in_proj_qkvz.weight" has shape [136 35], but the model needs [140 35]`,
		},
		{"qwen3-next", set{"num_experts_per_tok": 6}, `num_experts_per_tok is 6, but there are only 5 experts`},
		{"qwen3-next", set{"num_experts": 1e7}, `mlp.gate.weight" has shape [5 35]`},
		{"qwen3.5", set{"attn_output_gate": false}, `attn_output_gate is false`},
		{
			"qwen3.5", set{"rope_parameters": set{"partial_rotary_factor": 0.5}},
			`rope_parameters.partial_rotary_factor is 0.5`,
		},
		{
			"qwen3.5", set{"rope_parameters": set{"partial_rotary_factor": 2}},
			`rope_parameters.partial_rotary_factor is 2`,
		},
		{
			"qwen3.5-moe", set{"moe_intermediate_size": 12},
			`gate_up_proj" has shape [5 26 27], but the model needs [5 24 27]`,
		},
		{"qwen3.5-nested", set{"text_config": set{"model_type": "qwen3"}}, `text_config.model_type is "qwen3"`},
		{"gpt2", set{"activation_function": "gelu"}, `activation_function is "gelu"`},
		{"gpt2", set{"n_head": 11}, `n_head is 11, but it must divide n_embd`},
	} {
		_, err := model.Load(t.Context(), edited(t, c.model, c.changes), asm.Auto, nil)
		require.ErrorContains(t, err, c.message, c.changes)
	}
}

func TestAnOutputLayerThatDiffersIsNotTied(t *testing.T) {
	dir := edited(t, "llama", set{"tie_word_embeddings": true})
	want, err := fixture.Read(filepath.Join(dir, "expected.json"))
	require.NoError(t, err)
	requireTransformersResults(t, dir, asm.Auto, want)
}

func TestLoadingCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := model.Load(ctx, "../testdata/llama", asm.Auto, nil)
	require.ErrorIs(t, err, context.Canceled)
}
