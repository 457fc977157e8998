package model_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/safetensors"
	"github.com/quire/quire/llm/internal/fixture"
)

// These tests change llama.cpp's files of the tiny models into what Ollama's converter writes.

// respell replaces text in all keys, and in the names of tensors.
func respell(g *fixture.GGUF, oldAndNew ...string) {
	replacer := strings.NewReplacer(oldAndNew...)
	keys := maps.Clone(g.Metadata)
	clear(g.Metadata)
	for key, value := range keys {
		g.Metadata[replacer.Replace(key)] = value
	}
	for i := range g.Tensors {
		g.Tensors[i].Name = replacer.Replace(g.Tensors[i].Name)
	}
}

func TestOllamasFiles(t *testing.T) {
	for name, c := range map[string]struct {
		model   string
		respell []string
		keys    set
	}{
		"Gemma 3 for text": {
			"gemma3",
			[]string{"rope.freq_base_swa", "rope.local.freq_base", "rope.freq_base", "rope.global.freq_base"},
			set{"gemma3.final_logit_softcapping": 30.0},
		},
		"Gemma 3 for images": {
			"gemma3-nested", nil, set{"gemma3.vision.block_count": 1, "gemma3.mm.tokens_per_image": 4},
		},
		"Gemma 4": {
			"gemma4-moe",
			[]string{"ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale"},
			set{"gemma4.audio.block_count": 1},
		},
		"LFM2": {
			"lfm2",
			[]string{"token_embd_norm", "output_norm", "attn_output", "attn_output", "output.", "lm_head."},
			set{"lfm2.feed_forward_length": 70},
		},
		"Llama": {"llama-llama3", nil, set{"llama.attention.head_dim": 20, "llama.rope.dimension_count": 30}},
		"Mistral Small": {
			"llama-llama3",
			[]string{"llama.", "mistral3."},
			set{
				"general.architecture": "mistral3", "mistral3.image_token_index": 10, "mistral3.rope.scaling.type": "",
				"mistral3.rope.scaling.factor": 0.0, "mistral3.rope.scaling.beta_fast": 0.0,
			},
		},
		"Qwen3.5": {
			"qwen3.5",
			[]string{"ssm_dt.bias", "ssm_dt"},
			set{
				"qwen35.attention.recurrent_layers": nil, "qwen35.attention.head_count_kv": []int{0, 1, 0},
				"qwen35.ssm.v_head_reordered": true, "qwen35.rope.mrope_interleaved": true, "qwen35.image_token_id": 7,
			},
		},
		"Qwen3-Next": {
			"qwen3-next",
			[]string{"ssm_dt.bias", "ssm_dt", "qwen3next.", "qwen35moe."},
			set{
				"general.architecture": "qwen35moe", "qwen35moe.attention.recurrent_layers": nil,
				"qwen35moe.attention.head_count_kv": []int{0, 0, 2, 0},
				"qwen35moe.expert_weights_norm":     nil, "qwen35moe.norm_top_k_prob": false,
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := converted(t, c.model, nil)
			want := describe(t, g)
			respell(g, c.respell...)
			g.Set(c.keys)
			for _, name := range []string{"v.blk.0.attn_q.weight", "mm.input_projection.weight", "mtp.fc.weight"} {
				g.Tensors = append(g.Tensors, floatTensor(name, []int{1}, []float32{1}))
			}
			require.Equal(t, want.Layers, describe(t, g).Layers)
			tokens := randomTokens(9)
			require.Equal(t, logitsByRow(t, "../testdata/"+c.model+"/model.gguf", 1, len(tokens), tokens),
				logitsByRow(t, written(t, g), 1, len(tokens), tokens))
		})
	}
}

func TestOllamasGemmaGetsWhatItsEngineAssumed(t *testing.T) {
	for layers, factor := range map[int]float64{26: 1, 34: 8} {
		g := converted(t, "gemma3", set{
			"gemma3.block_count": layers, "gemma3.attention.sliding_window_pattern": nil,
			"gemma3.attention.layer_norm_rms_epsilon": nil, "gemma3.rope.freq_base": nil,
		})
		repeatBlock(g, 0, 4, layers)
		require.InEpsilon(t, math.Pow(1e6, -2.0/18)/factor, describe(t, g).Layers[5].RoPE.Frequencies[1], 1e-6)
	}
}

func TestOllamasBERT(t *testing.T) {
	require.True(t, describe(t, converted(t, "retrieval/bert", set{"bert.normalize_embeddings": true})).Normalized)
}

func TestOllamasKeysThatCannotBeFollowed(t *testing.T) {
	requireRefused(t, converted(t, "qwen3.5", set{"qwen35.ssm.v_head_reordered": false}),
		"qwen35.ssm.v_head_reordered is false")
	requireRefused(t, converted(t, "qwen3.5", set{"qwen35.attention.head_count_kv": []int{1, 2, 0}}),
		"qwen35.attention.head_count_kv is [1,2,0]")
	requireRefused(t, converted(t, "llama", set{"general.architecture": "mistral3", "mistral3.rope.scaling_beta": 0.1}),
		`general.architecture is "mistral3"`)
	requireRefused(t, converted(t, "llama", set{"general.name": nil, "general.type": nil}), "in the wrong order")
}

// Ollama's first files keep OpenAI's order of codes, and of gate's and up's rows.
func TestOllamasFirstFilesOfGPTOSS(t *testing.T) {
	const folder = "../testdata/gpt-oss/mxfp4"
	original, err := safetensors.ReadFile(folder + "/model.safetensors")
	require.NoError(t, err)
	g := converted(t, "gpt-oss/mxfp4", nil)
	g.Tensors = slices.DeleteFunc(g.Tensors, func(t fixture.GGUFTensor) bool {
		return strings.Contains(t.Name, "_exps")
	})
	for _, layer := range []string{"0", "1"} {
		for _, stem := range []string{"gate_up", "down"} {
			from, to := "model.layers."+layer+".mlp.experts."+stem+"_proj_", "blk."+layer+".ffn_"+stem+"_exps."
			scales, bias := original[from+"scales"], original[from+"bias"]
			var blocks []byte
			for i, exponent := range scales.Data {
				blocks = append(append(blocks, exponent), original[from+"blocks"].Data[16*i:][:16]...)
			}
			shape := []int{scales.Shape[0], scales.Shape[1], 32 * scales.Shape[2]}
			g.Tensors = append(g.Tensors, fixture.GGUFTensor{Name: to + "weight", Type: 4, Shape: shape, Data: blocks},
				fixture.GGUFTensor{Name: to + "bias", Type: 30, Shape: bias.Shape, Data: bias.Data})
		}
	}
	respell(g, "gpt-oss.", "gptoss.", "attn_output", "attn_out", "attn_sinks.weight", "attn_sinks",
		"post_attention_norm", "ffn_norm")
	g.Set(set{
		"general.architecture": "gptoss", "gptoss.rope.scaling.type": nil, "gptoss.expert_feed_forward_length": nil,
	})
	tokens := randomTokens(9)
	require.Equal(t, logitsByRow(t, folder, 1, len(tokens), tokens),
		logitsByRow(t, written(t, g), 1, len(tokens), tokens))

	g.Tensors = append(g.Tensors, floatTensor("blk.2.ffn_gate_up_exps.bias", []int{1, 3}, make([]float32, 3)))
	requireRefused(t, g, `tensor "blk.2.ffn_gate_up_exps.bias" of shape [1 3] has no rows in pairs`)
}
