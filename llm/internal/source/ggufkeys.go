package source

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quire/quire/llm/internal/settings"
)

const maxDraftingLayers = 64 // Each costs a pass over all tensors' names.

// translation sets config.json's keys from a GGUF header. Where a key is
// absent it means what llama.cpp takes it to, never transformers' default.
type translation struct {
	*settings.Object                  // the result
	header           *settings.Object // the architecture's keys
	file             *ggufFile

	layerCount, context, hidden int
	heads                       heads
	ropeScaling                 map[string]any // as it was last set, or nil
}

// heads is the shape of attention: the numbers of query and KV heads, and their size.
type heads struct{ query, kv, size int }

// size copies a size from ggufKey to key, and returns it. With otherwise 0 it is required.
func (t *translation) size(key, ggufKey string, otherwise int) int {
	size := t.header.Size(ggufKey, otherwise)
	t.Set(key, size, ggufKey)
	return size
}

// count is size for a number that may be 0, as it is if the key is absent.
func (t *translation) count(key, ggufKey string) int {
	count := t.header.Count(ggufKey, 0)
	t.Set(key, count, ggufKey)
	return count
}

// factor copies a factor, which is otherwise if the key is absent or 0.
func (t *translation) factor(key, ggufKey string, otherwise float64) {
	t.Set(key, cmp.Or(settings.Get(t.header, ggufKey, 0.0), otherwise), ggufKey)
}

func (t *translation) positive(key, ggufKey string, otherwise float64) {
	t.Set(key, t.header.Positive(ggufKey, otherwise), ggufKey)
}

// skip accepts keys that do not bear on the answer.
func (t *translation) skip(ggufKeys ...string) {
	for _, key := range ggufKeys {
		settings.Get[any](t.header, key, nil)
	}
}

// common reads what all architectures have in common.
func (t *translation) common() {
	t.pipeline()
	t.skip("vocab_size", "tensor_data_layout")

	vocabulary, err := t.file.checkpoint.Tensor("token_embd.weight") // Its rows count, padding and all.
	t.Fail(err)
	if len(vocabulary.Shape) > 0 {
		t.Set("vocab_size", vocabulary.Shape[0], "vocab_size")
	}
	t.Set("tie_word_embeddings", !t.file.checkpoint.Has("output.weight"), "")

	blocks, drafting := t.header.Size("block_count", 0), settings.Get(t.header, "nextn_predict_layers", 0)
	switch tensors := len(t.file.checkpoint.Names()); {
	case blocks > tensors:
		t.header.Refuse("block_count", "the file has only %d tensors", tensors)
	case drafting < 0 || drafting >= blocks:
		t.header.Refuse("nextn_predict_layers", "it must leave some of the %d blocks", blocks)
	case drafting > maxDraftingLayers:
		t.header.Refuse("nextn_predict_layers", "the limit is %d", maxDraftingLayers)
	default:
		t.layerCount = blocks - drafting
		for block := t.layerCount; block < blocks; block++ {
			t.file.Ignore(fmt.Sprintf("blk.%d.", block))
		}
	}
}

func (t *translation) gpt2() {
	t.Set("n_layer", t.layerCount, "block_count")
	t.size("n_positions", "context_length", 0)
	t.size("n_embd", "embedding_length", 0)
	t.size("n_inner", "feed_forward_length", 0)
	t.header.Only("attention.head_count_kv", float64(t.size("n_head", "attention.head_count", 0)))
	t.positive("layer_norm_epsilon", "attention.layer_norm_epsilon", 0)
}

// stack reads what is common to Llama's descendants, apart from their attention.
func (t *translation) stack() {
	t.Set("num_hidden_layers", t.layerCount, "block_count")
	t.context = t.size("max_position_embeddings", "context_length", 0)
	t.hidden = t.size("hidden_size", "embedding_length", 0)
	t.positive("rms_norm_eps", "attention.layer_norm_rms_epsilon", 0)
	t.skip("attention.layer_norm_epsilon")
}

// decoder reads their attention too. With kvHeads 0 the number of those is read as well.
func (t *translation) decoder(kvHeads int) {
	t.stack()
	h := heads{query: t.size("num_attention_heads", "attention.head_count", 0), kv: kvHeads}
	if h.kv == 0 {
		h.kv = t.header.Size("attention.head_count_kv", h.query)
	}
	t.Set("num_key_value_heads", h.kv, "attention.head_count_kv")
	h.size = t.size("head_dim", "attention.key_length", t.hidden/h.query)
	t.header.Only("attention.value_length", float64(h.size))
	t.heads = h
	t.file.headSize = h.size
	t.file.mayFuse("attn_qkv", []string{"attn_q", "attn_k", "attn_v"}, h.query*h.size, h.kv*h.size, h.kv*h.size)
	t.rope()
}

// dense reads the width of an MLP, and refuses experts.
func (t *translation) dense() {
	t.header.Only("expert_count", 0.0)
	t.header.Only("expert_used_count", 0.0)
	t.size("intermediate_size", "feed_forward_length", 0)
}

func (t *translation) rope() {
	t.positive("rope_theta", "rope.freq_base", 10000)
	t.header.Only("rope.scaling.type", "none", "linear", "yarn")
	t.file.config.RoPEGain = t.header.Positive("rope.scaling.attn_factor", 1)
	if name := "rope_freqs.weight"; t.file.Has(name) { // Llama 3's scaling is converted to this.
		t.file.config.RoPEDivisors = name
	}
	t.skip("rope.scaling.finetuned")

	kind := settings.Get(t.header, "rope.scaling.type", "linear")
	factor := 1.0
	for _, key := range []string{"rope.scale_linear", "rope.scaling.factor"} { // The first is the older.
		if settings.Get(t.header, key, 0.0) != 0 {
			factor = t.header.Positive(key, 0)
		}
	}
	original := t.header.Size("rope.scaling.original_context_length", t.context)
	switch scaling := map[string]any{"rope_type": kind, "factor": factor}; kind {
	case "yarn":
		t.header.Only("rope.scaling.yarn_ext_factor", 1.0)
		scaling["original_max_position_embeddings"] = original
		scaling["truncate"] = settings.Get(t.header, "rope.scaling.yarn_truncate", true)
		for _, key := range []string{"beta_fast", "beta_slow"} {
			if ggufKey := "rope.scaling.yarn_" + key; t.header.Has(ggufKey) {
				scaling[key] = t.header.Positive(ggufKey, 0)
			}
		}
		t.context = max(t.context, settings.ScaledContext(original, factor))
		t.Set("max_position_embeddings", t.context, "context_length")
		fallthrough
	case "linear":
		t.ropeScaling = scaling
		t.Set("rope_scaling", scaling, "rope.scaling.type")
	}
}

func (t *translation) ropeOverWholeHeads() {
	t.header.Only("rope.dimension_count", float64(t.heads.size))
}

// oneRoPE refuses another base for the layers with a window.
func (t *translation) oneRoPE() {
	t.header.Only("rope.freq_base_swa", t.header.Positive("rope.freq_base", 10000))
}

// layerTypes gives one type to the layers that a rule picks, and full attention to the rest.
func (t *translation) layerTypes(other, ggufKey string, picks func(layer int) bool) {
	types := slices.Repeat([]string{settings.FullAttention}, t.layerCount)
	for layer := range types {
		if picks(layer) {
			types[layer] = other
		}
	}
	t.Set("layer_types", types, ggufKey)
}

// byLayer reads a list with an item for each layer, drafting (MTP) layers included.
func byLayer[T any](t *translation, ggufKey string) []T {
	items := settings.Get[[]T](t.header, ggufKey, nil)
	if blocks := t.header.Size("block_count", 0); len(items) != blocks {
		t.header.Refuse(ggufKey, "it must have an item for each of the %d blocks", blocks)
		return make([]T, t.layerCount)
	}
	return items
}

func (t *translation) isList(ggufKey string) bool {
	_, listed := settings.Get[any](t.header, ggufKey, nil).([]any)
	return listed
}

// sizesByLayer reads a size that may be one for all layers, or a list.
func (t *translation) sizesByLayer(ggufKey string) []int {
	if t.isList(ggufKey) {
		return byLayer[int](t, ggufKey)
	}
	return slices.Repeat([]int{t.header.Size(ggufKey, 0)}, t.layerCount)
}

const windowKey, windowPatternKey = "attention.sliding_window", "attention.sliding_window_pattern"

// windows reads a window, and a list of the layers that have it or the period of those that do not.
func (t *translation) windows(period int) {
	slides := func(int) bool { return false }
	if settings.Get(t.header, windowKey, 0) != 0 {
		t.size("sliding_window", windowKey, 0)
		t.Set("use_sliding_window", true, windowKey)
		if t.isList(windowPatternKey) {
			list := byLayer[bool](t, windowPatternKey)
			slides = func(layer int) bool { return list[layer] }
		} else {
			slides = settings.AllButEvery(t.header.Size(windowPatternKey, period))
		}
	}
	t.skip(windowPatternKey)
	t.layerTypes(settings.SlidingAttention, windowPatternKey, slides)
}

func (t *translation) noWindows() {
	if size := settings.Get(t.header, windowKey, 0); size != 0 && size < t.context {
		t.header.Refuse(windowKey, "a window below the context of %d is not implemented for %s",
			t.context, t.file.config.Architecture)
	}
}

func (t *translation) llama() {
	t.decoder(0)
	t.dense()
	t.ropeOverWholeHeads()
	t.mistralWindow()
}

func (t *translation) qwen() {
	t.qwenAttention()
	t.dense()
}

func (t *translation) qwenAttention() {
	t.decoder(0)
	t.ropeOverWholeHeads()
	if t.header.Has(windowPatternKey) {
		t.windows(0)
	} else {
		t.noWindows()
	}
}

// kvHeadsByLayer reads the number of KV heads, in a list that has 0 for the layers of another type.
func (t *translation) kvHeadsByLayer(other string) int {
	const key = "attention.head_count_kv"
	kvHeads := byLayer[int](t, key)
	most := 1
	for _, count := range kvHeads {
		most = max(most, count)
	}
	if slices.ContainsFunc(kvHeads, func(count int) bool { return count != 0 && count != most }) {
		t.header.Refuse(key, "the layers with attention must all have the same number")
	}
	t.layerTypes(other, key, func(layer int) bool { return kvHeads[layer] == 0 })
	return most
}

func (t *translation) lfm2() {
	t.lfm2Mixers()
	t.dense()
	t.Set("block_auto_adjust_ff_dim", false, "feed_forward_length") // The converter has done so.
}

func (t *translation) lfm2Mixers() {
	t.decoder(t.kvHeadsByLayer(settings.Convolution))
	t.ropeOverWholeHeads()
	t.noWindows()
	t.positive("norm_eps", "attention.layer_norm_rms_epsilon", 0)
	t.size("conv_L_cache", "shortconv.l_cache", 0)
}

func (t *translation) qwen3Next() {
	t.qwenHybrid()
	t.qwenExpertsWithShared()
	t.renormalizes(true)
}

func (t *translation) qwen35() {
	t.qwenHybrid()
	t.dense()
}

func (t *translation) qwen35MoE() {
	t.qwenHybrid()
	t.qwenExpertsWithShared()
	t.header.Only("expert_weights_norm", true)
}

func (t *translation) qwenHybrid() {
	t.decoder(0)
	t.noWindows()
	h := t.heads
	rotated := t.header.Size("rope.dimension_count", h.size)
	if rotated > h.size || rotated%2 != 0 {
		t.header.Refuse("rope.dimension_count", "RoPE needs an even number of a head's %d dimensions", h.size)
	}
	// Adding 0.5 keeps the width from being rounded down when the model multiplies the factor back.
	t.Set("partial_rotary_factor", min((float64(rotated)+0.5)/float64(h.size), 1), "rope.dimension_count")
	t.skip("rope.dimension_sections", "rope.section_order") // They only matter for images.

	const listKey = "attention.recurrent_layers"
	recurs := settings.AllButEvery(t.header.Size("full_attention_interval", 4))
	if t.header.Has(listKey) {
		list := byLayer[bool](t, listKey)
		recurs = func(layer int) bool { return list[layer] }
	}
	t.layerTypes(settings.LinearAttention, listKey, recurs)

	t.size("linear_conv_kernel_dim", "ssm.conv_kernel", 0)
	keys := t.size("linear_num_key_heads", "ssm.group_count", 0) * t.size("linear_key_head_dim", "ssm.state_size", 0)
	valueHeads := t.size("linear_num_value_heads", "ssm.time_step_rank", 0)
	values := t.header.Size("ssm.inner_size", 0)
	if values%valueHeads != 0 {
		t.header.Refuse("ssm.inner_size", "it must be a multiple of the %d value heads", valueHeads)
	}
	t.Set("linear_value_head_dim", values/valueHeads, "ssm.inner_size")

	queries := 2 * h.query * h.size // with their gates
	t.file.mayFuse("attn_qkv", []string{"attn_q", "attn_k", "attn_v"}, queries, h.kv*h.size, h.kv*h.size)
	t.file.mayFuse("attn_qkv_gate", []string{"attn_qkv", "attn_gate"}, 2*keys+values, values)
	t.file.mayFuse("ssm_beta_alpha", []string{"ssm_beta", "ssm_alpha"}, valueHeads, valueHeads)
}
