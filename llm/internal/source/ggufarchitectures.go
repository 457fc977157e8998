package source

import "github.com/quire/quire/llm/internal/weights"

// ggufArchitecture declares what llama.cpp's converter does to the models of one architecture.
// Tensors go by their stems in the file, such as "attn_q".
type ggufArchitecture struct {
	modelType string
	// translate sets config.json's keys from the header. It also declares the tensors that a file may
	// have fused, since their sizes come from there.
	translate func(*translation)

	stems       map[string]string       // entries that replace those of ggufStems
	forms       map[string]weights.Form // of tensors whose values were changed
	transposed  []string                // matrices
	interleaved []string                // in each head, the rows that RoPE pairs became neighbours
	split       map[string][]string     // fused tensors that may be stored as their parts, with those
	grouped     map[string]int          // vectors that were cut into a number of rows

	tiledValueHeads bool // see Extras
}

// ggufArchitectures is keyed by general.architecture.
var ggufArchitectures = map[string]ggufArchitecture{
	"bert":      ggufBERT,
	"deepseek2": {modelType: "deepseek_v3", translate: (*translation).deepSeek},
	"gemma2": {
		modelType: "gemma2", translate: (*translation).gemma2,
		stems: postAttentionNorm, forms: gemmaForms,
	},
	"gemma3": {
		modelType: "gemma3_text", translate: (*translation).gemma3,
		stems: postAttentionNorm, forms: gemmaForms,
	},
	"gemma4":  {modelType: "gemma4_text", translate: (*translation).gemma4, stems: postAttentionNorm},
	"gpt-oss": {modelType: "gpt_oss", translate: (*translation).gptOSS, stems: postAttentionNorm},
	"gpt2": {
		modelType: "gpt2", translate: (*translation).gpt2,
		transposed: []string{"attn_qkv", "attn_output", "ffn_up", "ffn_down"},
	},
	"granite":       granite,
	"granitehybrid": granite,
	"lfm2":          {modelType: "lfm2", translate: (*translation).lfm2},
	"lfm2moe":       {modelType: "lfm2_moe", translate: (*translation).lfm2MoE},
	"llama": {
		modelType: "llama", translate: (*translation).llama,
		interleaved: []string{"attn_q", "attn_k"},
	},
	"qwen2": {modelType: "qwen2", translate: (*translation).qwen},
	"qwen3": {modelType: "qwen3", translate: (*translation).qwen},
	"qwen35": {
		modelType: "qwen3_5_text", translate: (*translation).qwen35,
		stems: postAttentionNorm, forms: qwenHybridForms, tiledValueHeads: true,
	},
	"qwen35moe": {
		modelType: "qwen3_5_moe_text", translate: (*translation).qwen35MoE,
		stems: postAttentionNorm, forms: qwenHybridForms, tiledValueHeads: true,
	},
	"qwen3moe": {modelType: "qwen3_moe", translate: (*translation).qwen3MoE},
	"qwen3next": {
		modelType: "qwen3_next", translate: (*translation).qwen3Next,
		stems: postAttentionNorm, forms: qwenHybridForms,
		split: map[string][]string{"ssm_in": {"attn_qkv", "attn_gate"}},
	},
}

// granite is also for a model without Mamba-2 layers, which the converter gives another name.
var granite = ggufArchitecture{
	modelType: "granitemoehybrid", translate: (*translation).granite,
	interleaved: []string{"attn_q", "attn_k"}, forms: map[string]weights.Form{"ssm_a": weights.NegatedExp},
	split: map[string][]string{
		"ffn_gate_up": {"ffn_gate", "ffn_up"}, "ffn_gate_up_shexp": {"ffn_gate_shexp", "ffn_up_shexp"},
	},
}

var postAttentionNorm = map[string]string{"post_attention_layernorm": "post_attention_norm"}

var gemmaForms = map[string]weights.Form{
	"attn_norm": weights.PlusOne, "attn_q_norm": weights.PlusOne, "attn_k_norm": weights.PlusOne,
	"post_attention_norm": weights.PlusOne, "ffn_norm": weights.PlusOne, "post_ffw_norm": weights.PlusOne,
	"output_norm": weights.PlusOne,
}

var qwenHybridForms = map[string]weights.Form{
	"attn_norm": weights.PlusOne, "attn_q_norm": weights.PlusOne, "attn_k_norm": weights.PlusOne,
	"post_attention_norm": weights.PlusOne, "output_norm": weights.PlusOne,
	"ssm_a": weights.NegatedExp,
}
