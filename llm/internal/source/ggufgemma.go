package source

import (
	"fmt"
	"strconv"

	"github.com/quire/quire/llm/internal/settings"
)

func (t *translation) gemma2() {
	t.header.SetDefault(windowKey, 4096) // The first files lack it, and the soft caps too.
	t.gemma(2, 46)
	t.oneRoPE()
	t.softCap("attn_logit_softcapping", 50)
	t.softCap("final_logit_softcapping", 30)
}

func (t *translation) gemma3() {
	t.gemma(6, 62)
	t.positive("rope_local_base_freq", "rope.freq_base_swa", 10000)
	t.softCap("final_logit_softcapping", 0)
}

// gemma reads what Gemma 2 and 3 have in common.
func (t *translation) gemma(windowPeriod, layersOf27B int) {
	t.decoder(0)
	t.dense()
	t.ropeOverWholeHeads()
	t.windows(windowPeriod)

	// No key holds the scale. Of the published sizes only 27B has an unusual one.
	scalar := t.heads.size
	if t.layerCount == layersOf27B {
		scalar = t.hidden / t.heads.query
	}
	t.Set("query_pre_attn_scalar", scalar, "embedding_length")
}

// softCap copies the limit of a soft cap, whose key is the same in both formats. A limit of 0 is none.
func (t *translation) softCap(key string, otherwise float64) {
	var limit any
	if value := settings.Get(t.header, key, otherwise); value != 0 {
		limit = value
	}
	t.Set(key, limit, key)
}

func (t *translation) gemma4() {
	t.stack()
	t.rope()
	t.header.Only("rope.scaling.type", "none") // A proportional RoPE is converted to divisors.
	t.Set("rope_scaling", nil, "rope.scaling.type")
	t.Set("rope_parameters", map[string]any{}, "rope.freq_base")
	t.positive("rope_local_base_freq", "rope.freq_base_swa", 10000)
	t.header.Size(windowKey, 0)
	t.windows(6)
	t.softCap("final_logit_softcapping", 0)
	t.count("hidden_size_per_layer_input", "embedding_length_per_layer_input")
	t.Set("vocab_size_per_layer_input", settings.Get(t.Object, "vocab_size", 0), "vocab_size")
	firstShared := t.layerCount - t.count("num_kv_shared_layers", "attention.shared_kv_layers")
	if t.Err() != nil {
		return
	}
	t.gemma4Heads(firstShared)

	// The model checks each layer's width against its tensors.
	widths := t.sizesByLayer("feed_forward_length")
	t.Set("intermediate_size", widths[0], "feed_forward_length")
	t.Set("use_double_wide_mlp", widths[t.layerCount-1] != widths[0], "feed_forward_length")
	if t.header.Count("expert_count", 0) > 0 {
		t.Set("enable_moe_block", true, "expert_count")
		t.experts("num_experts", "top_k_experts")
		t.size("moe_intermediate_size", "expert_feed_forward_length", 0)
		t.softmaxRouter()
	}
	t.skip("expert_used_count", "expert_feed_forward_length")
}

// gemma4Heads reads the heads of both types of layer. The keys of those with a window end in "_swa".
func (t *translation) gemma4Heads(firstShared int) {
	const kvKey = "attention.head_count_kv"
	headSize := func(key, suffix string) int {
		size := t.size(key, "attention.key_length"+suffix, 0)
		t.header.Only("attention.value_length"+suffix, float64(size))
		t.header.Only("rope.dimension_count"+suffix, float64(size))
		return size
	}
	sizes := map[string]int{
		settings.FullAttention:    headSize("global_head_dim", ""),
		settings.SlidingAttention: headSize("head_dim", "_swa"),
	}
	queries, kvHeads := t.size("num_attention_heads", "attention.head_count", 0), t.sizesByLayer(kvKey)

	perLayer := map[string]any{}
	for layer, kind := range settings.Get[[]string](t.Object, "layer_types", nil) {
		size, kv := sizes[kind], kvHeads[layer]
		if kv < 1 || kv > queries {
			t.header.Refuse(kvKey, "each layer must have from 1 to %d", queries)
		}
		perLayer[strconv.Itoa(layer)] = map[string]int{"head_dim": size, "num_key_value_heads": kv}
		at := fmt.Sprintf("blk.%d.", layer)
		parts := []string{at + "attn_q", at + "attn_k", at + "attn_v"}
		t.file.mayFuse("attn_qkv", parts, queries*size, kv*size, kv*size)
		if kind == settings.SlidingAttention {
			t.Set("num_key_value_heads", kv, kvKey)
		} else if layer < firstShared {
			t.Set("attention_k_eq_v", !t.file.Has(fmt.Sprintf("layers.%d.self_attn.v_proj.weight", layer)), "")
		}
	}
	t.Set("per_layer_config", perLayer, kvKey)
}
