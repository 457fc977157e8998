package source

import (
	"fmt"

	"github.com/quire/quire/llm/internal/settings"
)

// The values of expert_gating_func.
const softmaxGating, sigmoidGating = 1.0, 2.0

// experts reads the number of experts, and how many a token has, under the keys that the model calls them by.
func (t *translation) experts(countKey, perTokenKey string) (perToken int) {
	t.file.expertCount = t.size(countKey, "expert_count", 0)
	return t.size(perTokenKey, "expert_used_count", 0)
}

// softmaxRouter refuses all that a router may do besides a softmax.
func (t *translation) softmaxRouter() {
	t.header.Only("expert_gating_func", softmaxGating)
	t.header.Only("expert_weights_scale", 0.0, 1.0)
	t.ungroupedExperts()
}

func (t *translation) ungroupedExperts() {
	t.header.Only("expert_group_count", 0.0, 1.0)
	t.header.Only("expert_group_used_count", 0.0, 1.0)
}

func (t *translation) qwenExperts() {
	perToken := t.experts("num_experts", "num_experts_per_tok")
	t.size("moe_intermediate_size", "expert_feed_forward_length", t.header.Count("feed_forward_length", 0)/perToken)
	t.softmaxRouter()
}

func (t *translation) qwenExpertsWithShared() {
	t.qwenExperts()
	inner := t.header.Count("feed_forward_length", 0)
	t.size("shared_expert_intermediate_size", "expert_shared_feed_forward_length", inner)
	t.header.Only("expert_shared_count", 1.0)
}

// renormalizes reads whether a token's weights sum to 1.
func (t *translation) renormalizes(otherwise bool) {
	t.Set("norm_topk_prob", settings.Get(t.header, "expert_weights_norm", otherwise), "expert_weights_norm")
}

func (t *translation) qwen3MoE() {
	t.qwenAttention()
	t.qwenExperts()
	t.renormalizes(true)
	t.header.Only("expert_shared_feed_forward_length", 0.0)
}

func (t *translation) lfm2MoE() {
	t.lfm2Mixers()
	t.size("intermediate_size", "feed_forward_length", 0)
	denseLayers := t.count("num_dense_layers", "leading_dense_block_count")
	t.experts("num_experts", "num_experts_per_tok")
	t.size("moe_intermediate_size", "expert_feed_forward_length", 0)
	t.header.Only("expert_gating_func", sigmoidGating)
	t.ungroupedExperts()
	t.renormalizes(true)
	t.factor("routed_scaling_factor", "expert_weights_scale", 1)
	t.Set("use_expert_bias", t.file.Has(fmt.Sprintf("layers.%d.feed_forward.expert_bias", denseLayers)), "")
}

func (t *translation) gptOSS() {
	// Files from before this key are of models that do not truncate.
	t.header.SetDefault("rope.scaling.yarn_truncate", false)
	t.skip("rope.scaling.yarn_truncate", "feed_forward_length")
	t.decoder(0)
	t.Set("rope_parameters", map[string]any{}, "rope.scaling.type") // Without scaling there is none by default.
	t.ropeOverWholeHeads()
	t.oneRoPE()
	t.windows(2)
	t.experts("num_local_experts", "num_experts_per_tok")
	t.size("intermediate_size", "expert_feed_forward_length", 0)
	t.softmaxRouter()
}
