package source

import (
	"math"

	"github.com/quire/quire/llm/internal/settings"
)

func (t *translation) granite() {
	if t.isList("attention.head_count_kv") {
		t.decoder(t.kvHeadsByLayer(settings.LinearAttention))
	} else {
		t.decoder(0)
		t.layerTypes(settings.LinearAttention, "attention.head_count_kv", func(int) bool { return false })
	}
	t.ropeOverWholeHeads()
	t.noWindows()
	if settings.Get(t.header, "rope.scaling.finetuned", true) { // The converter uses this key as RoPE's switch.
		t.Set("position_embedding_type", "rope", "rope.scaling.finetuned")
	}
	t.factor("attention_multiplier", "attention.scale", 1/math.Sqrt(float64(t.heads.size)))
	t.factor("embedding_multiplier", "embedding_scale", 1)
	t.factor("residual_multiplier", "residual_scale", 1)
	t.factor("logits_scaling", "logit_scale", 1)

	if t.header.Has("ssm.inner_size") {
		t.mamba2()
	}
	inner := t.size("intermediate_size", "feed_forward_length", 0)
	t.size("shared_intermediate_size", "expert_shared_feed_forward_length", inner)
	if t.count("num_local_experts", "expert_count") > 0 {
		t.experts("num_local_experts", "num_experts_per_tok")
		t.softmaxRouter()
		return
	}
	t.skip("expert_used_count")
	t.file.architecture.stems = map[string]string{
		"shared_mlp.input_linear": "ffn_gate_up", "shared_mlp.output_linear": "ffn_down",
	}
}

func (t *translation) mamba2() {
	inner := t.header.Size("ssm.inner_size", 0)
	if inner%t.hidden != 0 {
		t.header.Refuse("ssm.inner_size", "it must be a multiple of the width of %d", t.hidden)
	}
	t.Set("mamba_expand", inner/t.hidden, "ssm.inner_size")
	t.size("mamba_n_heads", "ssm.time_step_rank", 0)
	t.size("mamba_d_state", "ssm.state_size", 0)
	t.size("mamba_d_conv", "ssm.conv_kernel", 0)
	t.file.architecture.grouped = map[string]int{"ssm_norm": t.size("mamba_n_groups", "ssm.group_count", 0)}
}
