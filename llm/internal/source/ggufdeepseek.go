package source

import (
	"fmt"

	"github.com/quire/quire/llm/internal/settings"
)

// deepSeek reads DeepSeek-V3, or V2 if its router is a softmax.
func (t *translation) deepSeek() {
	t.stack()
	t.latentAttention()
	t.size("intermediate_size", "feed_forward_length", 0)
	t.count("first_k_dense_replace", "leading_dense_block_count")
	t.experts("n_routed_experts", "num_experts_per_tok")
	t.size("moe_intermediate_size", "expert_feed_forward_length", 0)
	t.size("n_shared_experts", "expert_shared_count", 0)
	t.factor("routed_scaling_factor", "expert_weights_scale", 1)
	t.renormalizes(false)

	t.header.Only("expert_gating_func", softmaxGating, sigmoidGating)
	// Only a sigmoid has biases. Some files have those and lack the key.
	if settings.Get(t.header, "expert_gating_func", 0.0) == sigmoidGating || t.hasRouterBiases() {
		t.header.Only("expert_gating_func", sigmoidGating)
		t.expertGroups()
	} else {
		t.file.config.ModelType = "deepseek_v2"
		t.ungroupedExperts()
		if t.file.expertCount == 160 && !t.header.Has("expert_group_count") { // as in files from before that key
			t.header.Refuse("expert_count", "the large DeepSeek-V2 chooses its experts by groups, "+
				"which is not implemented for a softmax")
		}
	}
}

func (t *translation) expertGroups() {
	groups, perToken := 1, 1
	if t.file.expertCount == 256 { // Files from before these keys, with this many, are of DeepSeek-V3 and R1.
		groups, perToken = 8, 4
	}
	t.size("n_group", "expert_group_count", groups)
	t.size("topk_group", "expert_group_used_count", perToken)
}

func (t *translation) hasRouterBiases() bool {
	return t.file.Has(fmt.Sprintf("layers.%d.mlp.gate.e_score_correction_bias", t.layerCount-1))
}

func (t *translation) latentAttention() {
	heads := t.size("num_attention_heads", "attention.head_count", 0)
	latent := t.size("kv_lora_rank", "attention.kv_lora_rank", 0)
	rotated := t.size("qk_rope_head_dim", "rope.dimension_count", 0)
	if t.count("q_lora_rank", "attention.q_lora_rank") == 0 {
		t.Set("q_lora_rank", nil, "attention.q_lora_rank")
	}

	// Older files describe the expanded heads. Newer ones describe the cache, and the heads under further keys.
	t.header.Only("attention.head_count_kv", 1.0, float64(heads))
	keyKey, valueKey := "attention.key_length", "attention.value_length"
	if t.header.Has(keyKey + "_mla") {
		t.header.Only(keyKey, float64(latent+rotated))
		t.header.Only(valueKey, float64(latent))
		keyKey, valueKey = keyKey+"_mla", valueKey+"_mla"
	}
	t.Set("qk_nope_head_dim", t.header.Size(keyKey, 0)-rotated, keyKey)
	t.size("v_head_dim", valueKey, 0)

	t.rope()
	// The converter keeps a tenth of mscale_all_dim, and drops mscale, which in published models is the same.
	strength := 10 * settings.Get(t.header, "rope.scaling.yarn_log_multiplier", 0.0)
	if t.ropeScaling["rope_type"] == "yarn" {
		t.ropeScaling["mscale"], t.ropeScaling["mscale_all_dim"] = strength, strength
		t.Set("rope_scaling", t.ropeScaling, "rope.scaling.type")
	}
}
