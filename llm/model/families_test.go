package model_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/model"
)

// blockKinds has a tiny model for each further kind of attention, recurrence and router.
var blockKinds = []string{"gemma2", "gemma4", "gemma4-moe", "gpt-oss", "granite-moe", "deepseek-v3", "lfm2-moe"}

// textConfig returns changes to the text model's part of a multimodal config.json.
func textConfig(t *testing.T, name string, changes set) set {
	var config struct {
		Text set `json:"text_config"`
	}
	require.NoError(t, json.Unmarshal(testFile(t, name, "config.json"), &config))
	maps.Copy(config.Text, changes)
	return set{"text_config": config.Text}
}

func TestFamiliesReadConfigsAsPublished(t *testing.T) {
	yarn := set{"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 512, "truncate": false}
	for name, changes := range map[string]set{
		"qwen3-moe": {"num_local_experts": nil, "num_experts": 5, "rope_parameters": nil, "rope_theta": 1000},
		"gpt-oss":   {"rope_parameters": nil, "rope_theta": 1000, "rope_scaling": yarn, "experts_per_token": 2},
		"gemma2":    {"layer_types": nil, "rope_parameters": nil, "rope_theta": 1000},
		"gemma4-moe": {
			"per_layer_config": nil, "global_head_dim": 18, "num_global_key_value_heads": 1, "layer_types": nil,
		},
		"granite-moe": {"time_step_limit": nil, "mamba_d_head": "auto"},
		"deepseek-v3": {"rope_interleave": nil, "topk_method": "noaux_tc", "moe_layer_freq": 1},
	} {
		t.Run(name, func(t *testing.T) { requireSameAs(t, name, edited(t, name, changes)) })
	}
}

func TestANullSwitchesOffWhatIsOnByDefault(t *testing.T) {
	for name, key := range map[string]string{"mistral": "sliding_window", "gemma2": "attn_logit_softcapping"} {
		info, err := model.Describe(edited(t, name, set{key: nil}))
		require.NoError(t, err)
		require.Zero(t, info.Layers[1].Window)
		require.Zero(t, info.Layers[1].SoftCap)
	}
}

func TestGraniteLoadsUnderTheTensorNamesOfTransformers5(t *testing.T) {
	dir := copied(t, "granite-moe")
	renameTensors(t, dir, strings.NewReplacer(
		"moe.input_linear.weight", "moe.experts.gate_up_proj", "moe.output_linear.weight", "moe.experts.down_proj",
		"router.layer.", "router.",
	))
	requireSameAs(t, "granite-moe", dir)
}

func TestGemma3CapsItsLogits(t *testing.T) {
	tokens := randomTokens(9)
	want := coldLogits(t, "gemma3", tokens)
	for i, logit := range want {
		want[i] = float32(2 * math.Tanh(float64(logit)/2))
	}
	folder := edited(t, "gemma3", set{"final_logit_softcapping": 2})
	file := written(t, converted(t, "gemma3", set{"gemma3.final_logit_softcapping": 2.0}))
	for _, path := range []string{folder, file} {
		require.InDeltaSlice(t, want, logitsByRow(t, path, 1, len(tokens), tokens)[len(tokens)-1], 1e-4)
	}
}

// The experts have the same weights in MXFP4, so only the rounding of their inputs sets them apart.
func TestGPTOSSInMXFP4(t *testing.T) {
	tokens := randomTokens(100)
	logits := func(path string) [][]float32 { return logitsByRow(t, "../testdata/"+path, 1, len(tokens), tokens) }
	got := logits("gpt-oss/mxfp4")
	require.Equal(t, got, logits("gpt-oss/mxfp4/model.gguf"))

	var errors []float64
	for i, want := range logits("gpt-oss") {
		errors = append(errors, relativeError(want, got[i]))
	}
	slices.Sort(errors)
	require.Less(t, errors[len(errors)*9/10], 0.05) // A near tie can give a token other experts.
}

func TestGGUFOfFamiliesAsOlderConvertersWroteThem(t *testing.T) {
	for name, changes := range map[string]set{
		"gpt-oss":     {"gpt-oss.rope.scaling.yarn_truncate": nil},
		"qwen3-moe":   {"qwen3moe.expert_shared_feed_forward_length": 0, "qwen3moe.expert_group_count": 0},
		"deepseek-v3": {"deepseek2.expert_gating_func": nil},
	} {
		t.Run(name, func(t *testing.T) { requireSameAs(t, name, written(t, converted(t, name, changes))) })
	}

	first := describe(t, converted(t, "gemma2", set{
		"gemma2.attention.sliding_window": nil, "gemma2.attn_logit_softcapping": nil,
	})).Layers[0]
	require.Equal(t, 4096, first.Window)
	require.EqualValues(t, 50, first.SoftCap)

	large := converted(t, "gemma2", set{"gemma2.block_count": 46})
	repeatBlock(large, 0, 3, 46)
	require.InEpsilon(t, 1/math.Sqrt(36/4), describe(t, large).Layers[0].Scale, 1e-6, "that of 27B")
}

func TestGGUFWithDeepSeeksUpProjectionWhole(t *testing.T) {
	const heads, latent, plain, value = 3, 19, 7, 9
	g := converted(t, "deepseek-v3", nil)
	var apart []fixture.GGUFTensor
	for block := range 2 {
		at := fmt.Sprintf("blk.%d.", block)
		keys, values := g.Take(at+"attn_k_b.weight"), g.Take(at+"attn_v_b.weight")
		var whole []byte
		for head := range heads {
			for i := range plain * latent {
				whole = append(whole, keys.Data[4*(head*latent*plain+i%latent*plain+i/latent):][:4]...)
			}
			whole = append(whole, values.Data[4*head*value*latent:][:4*value*latent]...)
		}
		apart = append(apart, keys, values)
		g.Tensors = append(g.Tensors, fixture.GGUFTensor{
			Name: at + "attn_kv_b.weight", Shape: []int{heads * (plain + value), latent}, Data: whole,
		})
	}
	g.Set(set{
		"deepseek2.attention.key_length_mla": nil, "deepseek2.attention.value_length_mla": nil,
		"deepseek2.attention.key_length": plain + 10, "deepseek2.attention.value_length": value,
		"deepseek2.attention.head_count_kv": heads,
	})
	requireSameAs(t, "deepseek-v3", written(t, g))
	g.Tensors = append(g.Tensors, apart...)
	requireSameAs(t, "deepseek-v3", written(t, g))
}

func TestGGUFOfDeepSeekV3GetsTheGroupsThatItLacks(t *testing.T) {
	logits := func(groups, perToken any) [][]float32 {
		g := converted(t, "deepseek-v3", set{
			"deepseek2.expert_count": 256, "deepseek2.expert_used_count": 8,
			"deepseek2.expert_group_count": groups, "deepseek2.expert_group_used_count": perToken,
		})
		random := rand.New(rand.NewPCG(1, 2))
		for i, tensor := range g.Tensors {
			if tensor.Shape[0] == 12 { // the number of experts
				values := make([]float32, len(tensor.Data)/4/12*256)
				for j := range values {
					values[j] = random.Float32() - 0.5
				}
				g.Tensors[i] = floatTensor(tensor.Name, append([]int{256}, tensor.Shape[1:]...), values)
			}
		}
		return logitsByRow(t, written(t, g), 1, 9, randomTokens(9))
	}
	require.Equal(t, logits(8, 4), logits(nil, nil))
	require.NotEqual(t, logits(1, 1), logits(nil, nil))
}

func TestLatentAttentionStoresOnlyTheLatent(t *testing.T) {
	info, err := model.Describe("../testdata/deepseek-v3")
	require.NoError(t, err)
	layer := info.Layers[0]
	require.True(t, layer.Latent)
	require.Equal(t, []int{1, 19 + 10, 19}, []int{layer.KVHeads, layer.KeyDim, layer.ValueDim})
}

func TestDeepSeekIgnoresItsDraftingLayer(t *testing.T) {
	dir := edited(t, "deepseek-v3", set{"num_hidden_layers": 1})
	_, err := model.Describe(dir)
	require.ErrorContains(t, err, `a tensor "model.layers.1.`, "an ordinary layer is not ignored")
	renameTensors(t, dir, strings.NewReplacer("layers.1.mlp.gate.weight", "layers.1.eh_proj.weight"))
	_, err = model.Describe(dir)
	require.NoError(t, err)
}

func TestGemma4IgnoresTheKeysAndValuesOfLayersThatShare(t *testing.T) {
	g := converted(t, "gemma4", nil)
	for _, tensor := range slices.Clone(g.Tensors) {
		if name, ok := strings.CutPrefix(tensor.Name, "blk.0.attn_"); ok && strings.ContainsAny(name[:1], "kv") {
			tensor.Name = "blk.3.attn_" + name
			g.Tensors = append(g.Tensors, tensor)
		}
	}
	requireSameAs(t, "gemma4", written(t, g))

	dir := copied(t, "gemma4")
	renameTensors(t, dir, strings.NewReplacer(
		"embed_vision.embedding_projection.", "language_model.layers.4.self_attn.v_proj."))
	requireSameAs(t, "gemma4", dir)
}

// Gemma 4 computes its last layers only for the wanted rows, of which a chunk of a prompt has none.
func TestAStepMayWantNoRows(t *testing.T) {
	tokens := randomTokens(40)
	for _, name := range blockKinds {
		r := startRun(t, name, actors.Config{})
		step, err := r.runtime.Begin(t.Context(), []actors.Input{{Sequence: r.Sequence, Tokens: tokens[:30]}})
		require.NoError(t, err)
		logits, err := r.model.Forward(step, tokens[:30], nil)
		require.NoError(t, err)
		require.Empty(t, logits)
		require.NoError(t, step.Commit())
		require.Equal(t, coldLogits(t, name, tokens), r.feed(tokens[30:], 10), name)
	}
}

func TestFamiliesRefuseBadConfigsByName(t *testing.T) {
	gemma4 := func(changes set) set { return textConfig(t, "gemma4", changes) }
	for _, c := range []struct {
		model   string
		changes set
		message string
	}{
		{"qwen3-moe", set{"num_experts_per_tok": 6}, `num_experts_per_tok is 6, but there are only 5 experts`},
		{"qwen3-moe", set{"mlp_only_layers": []int{0}}, `"model.layers.0.mlp.up_proj.weight" is missing`},
		{"lfm2-moe", set{"num_dense_layers": -1}, `num_dense_layers is -1`},
		{"lfm2-moe", set{"use_expert_bias": false}, `a tensor "model.layers.1.feed_forward.expert_bias"`},
		{"mistral", set{"sliding_window": 0}, `sliding_window is 0`},
		{"gpt-oss", set{"swiglu_limit": 0}, `swiglu_limit is 0`},
		{"gpt-oss", set{"intermediate_size": 32}, `gate_up_proj" has shape [3 32 128]`},
		{"gemma2", set{"attn_logit_softcapping": 0}, `attn_logit_softcapping is 0`},
		{"gemma4", gemma4(set{"use_bidirectional_attention": "all"}), `use_bidirectional_attention is "all"`},
		{"gemma4", gemma4(set{"num_kv_shared_layers": 3}), `num_kv_shared_layers is 3, but it leaves layer 2 no`},
		{"gemma4", gemma4(set{"num_kv_shared_layers": 9}), `num_kv_shared_layers is 9`},
		{"gemma4", gemma4(set{"vocab_size_per_layer_input": 300}), `it must cover the vocabulary of 301`},
		{"gemma4-moe", set{"per_layer_config": set{"1": set{"sliding_window": 4}}}, `1.sliding_window is 4`},
		{"gemma4-moe", set{"per_layer_config": set{"0": set{"head_dim": 4}}}, `layer 0 must have the heads`},
		{"granite-moe", set{"position_embedding_type": "alibi"}, `position_embedding_type is "alibi"`},
		{"granite-moe", set{"time_step_limit": []float64{0, 1}}, `time_step_limit is [0,1]`},
		{"granite-moe", set{"mamba_n_heads": 7}, `mamba_n_heads is 7`},
		{"granite-moe", set{"mamba_n_groups": 4}, `mamba_n_groups is 4`},
		{"granite-moe", set{"mamba_d_head": 5}, `mamba_d_head is 5`},
		{"deepseek-v3", set{"scoring_func": "softmax"}, `scoring_func is "softmax"`},
		{"deepseek-v3", set{"rope_interleave": false}, `rope_interleave is false`},
		{"deepseek-v3", set{"moe_layer_freq": 2}, `moe_layer_freq is 2`},
		{"deepseek-v3", set{"n_group": 5}, `n_group is 5, but the 12 experts must form equal groups`},
		{"deepseek-v3", set{"n_group": 6, "topk_group": 1}, `a token needs 3 experts from`},
		{"deepseek-v3", set{"qk_rope_head_dim": 9}, `qk_rope_head_dim is 9`},
		{"deepseek-v3", set{"q_lora_rank": nil}, `q_proj.weight" is missing`},
		{"deepseek-v2", set{"topk_method": "group_limited_greedy"}, `topk_method is "group_limited_greedy"`},
	} {
		_, err := model.Load(t.Context(), edited(t, c.model, c.changes), asm.Auto, nil)
		require.ErrorContains(t, err, c.message, c.changes)
	}
}

func TestFamiliesRefuseBadGGUFHeadersByTheirOwnNames(t *testing.T) {
	for _, c := range []struct {
		model, key string
		value      any
	}{
		{"qwen3-moe", "qwen3moe.expert_group_count", 2},
		{"lfm2-moe", "lfm2moe.expert_gating_func", 1},
		{"gpt-oss", "gpt-oss.rope.freq_base_swa", 10},
		{"gpt-oss", "gpt-oss.rope.freq_base", 1},
		{"gemma2", "gemma2.attn_logit_softcapping", -1.0},
		{"gemma4", "gemma4.attention.shared_kv_layers", 3},
		{"gemma4", "gemma4.rope.dimension_count_swa", 4},
		{"gemma4", "gemma4.attention.sliding_window", 0},
		{"granite-moe", "granitehybrid.ssm.inner_size", 61},
		{"granite-moe", "granitehybrid.ssm.group_count", 4},
		{"granite-moe", "granitehybrid.residual_scale", -1.0},
		{"deepseek-v3", "deepseek2.expert_gating_func", 3},
		{"deepseek-v3", "deepseek2.expert_group_count", 5},
		{"deepseek-v3", "deepseek2.attention.key_length_mla", 10},
		{"deepseek-v3", "deepseek2.attention.temperature_scale", 1},
		{"deepseek-v2", "deepseek2.expert_group_count", 5},
	} {
		requireRefused(t, converted(t, c.model, set{c.key: c.value}), c.key+" is ")
	}
}

// Each number in config.json in turn is made too small or too large, which must never cause a panic.
func TestNoOneNumberBreaksTheLoader(t *testing.T) {
	for _, name := range blockKinds {
		var config set
		require.NoError(t, json.Unmarshal(testFile(t, name, "config.json"), &config))
		text, nested := config["text_config"].(set)
		if !nested {
			text = config
		}
		dir := copied(t, name)
		for key, value := range maps.Clone(text) {
			if _, isNumber := value.(float64); !isNumber {
				continue
			}
			for _, wrong := range []any{0, 1 << 24, value} {
				text[key] = wrong
				require.NoError(t, fixture.Edit(dir, "config.json", config))
				_, _ = model.Describe(dir)
			}
		}
		requireSameAs(t, name, dir)
	}
}
