package model

import "fmt"

// These defaults are transformers'.
var (
	deepSeekDefaults = map[string]float64{
		"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "rms_norm_eps": 1e-6,
	}
	deepSeekV2Defaults = map[string]float64{
		"vocab_size": 102400, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
		"num_attention_heads": 32, "max_position_embeddings": 2048, "moe_intermediate_size": 1407,
		"n_routed_experts": 64, "n_shared_experts": 2, "routed_scaling_factor": 1, "first_k_dense_replace": 0,
	}
	deepSeekV3Defaults = map[string]float64{
		"vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432, "num_hidden_layers": 61,
		"num_attention_heads": 128, "max_position_embeddings": 4096, "moe_intermediate_size": 2048,
		"n_routed_experts": 256, "n_shared_experts": 1, "routed_scaling_factor": 2.5, "first_k_dense_replace": 3,
		"num_experts_per_tok": 8, "n_group": 8, "topk_group": 4,
	}
)

// loadDeepSeekV3 loads a model whose experts are scored by sigmoids, and chosen with biases from a few groups.
func loadDeepSeekV3(l *loader) network {
	l.SetDefaults(deepSeekV3Defaults)
	l.Only("scoring_func", "sigmoid")
	l.Only("topk_method", "noaux_tc")
	return loadDeepSeek(l, func(r *router, at string) {
		r.sigmoid, r.renormalize, r.epsilon = true, l.flag("norm_topk_prob", true), 1e-20
		r.biases = l.vector(at+"e_score_correction_bias", r.count)
		groups, perToken := l.Size("n_group", 0), l.Size("topk_group", 0)
		switch size := r.count / groups; {
		case perToken > groups || perToken*size < r.perToken:
			l.Refuse("topk_group", "a token needs %d experts from %d groups of %d", r.perToken, groups, size)
		case perToken == groups: // All are open to every token.
		case r.count%groups != 0 || size < 2:
			l.Refuse("n_group", "the %d experts must form equal groups of at least 2", r.count)
		default:
			r.groups, r.groupsPerToken = groups, perToken
		}
	})
}

// loadDeepSeekV2 loads its predecessor as DeepSeek-V2-Lite has it, with a plain softmax over the experts.
func loadDeepSeekV2(l *loader) network {
	l.SetDefaults(deepSeekV2Defaults)
	l.Only("scoring_func", "softmax")
	l.Only("topk_method", "greedy")
	l.Only("norm_topk_prob", false)
	l.Only("mlp_bias", false)
	return loadDeepSeek(l, func(*router, string) {})
}

// loadDeepSeek loads latent attention, and experts after the first layers. It hands each router to adapt.
func loadDeepSeek(l *loader, adapt func(r *router, at string)) network {
	l.SetDefaults(deepSeekDefaults)
	l.Only("hidden_act", "silu", "swish")
	l.Only("moe_layer_freq", 1.0)
	l.Only("rope_interleave", true)
	l.info.Context = l.Size("max_position_embeddings", 0)
	hidden, inner := l.Size("hidden_size", 0), l.Size("moe_intermediate_size", 0)
	epsilon := l.Positive("rms_norm_eps", 0)
	shape := latentShape{
		heads: l.Size("num_attention_heads", 0), latent: l.Size("kv_lora_rank", 0), value: l.Size("v_head_dim", 0),
		plain: l.Size("qk_nope_head_dim", 0), rotated: l.Size("qk_rope_head_dim", 0),
	}
	if shape.rotated%2 != 0 {
		l.Refuse("qk_rope_head_dim", "RoPE needs an even number of dimensions")
	}

	m := &hybrid{rope: l.rope(shape.rotated)}
	base := l.base("embed_tokens.weight", "model.")
	m.embedding, m.head = l.embeddings(base+"embed_tokens.weight", hidden, l.flag("tie_word_embeddings", false))
	for i := range l.layers("num_hidden_layers") {
		at := fmt.Sprintf("%slayers.%d.", base, i)
		layer := hybridLayer{
			mixerNorm:       l.rmsNorm(at+"input_layernorm", hidden, epsilon),
			mixer:           l.latentAttention(at+"self_attn.", hidden, shape, m.rope),
			feedForwardNorm: l.rmsNorm(at+"post_attention_layernorm", hidden, epsilon),
		}
		if i < l.Count("first_k_dense_replace", 0) {
			layer.feedForward = l.mlp(at+"mlp.", swiGLU, hidden, l.Size("intermediate_size", 0))
		} else {
			r := l.router(at+"mlp.gate", hidden, false, "n_routed_experts", "num_experts_per_tok")
			r.scale = l.Positive("routed_scaling_factor", 0)
			adapt(&r, at+"mlp.gate.")
			e := l.expertsAt(at+"mlp.experts.", r, swiGLU, hidden, inner)
			e.shared = l.mlp(at+"mlp.shared_experts.", swiGLU, hidden, inner*l.Size("n_shared_experts", 0))
			layer.feedForward = e
		}
		m.layers, l.info.Layers = append(m.layers, layer), append(l.info.Layers, layer.mixer.keeps())
	}
	m.finalNorm = l.rmsNorm(base+"norm", hidden, epsilon)

	// The published checkpoints have one more layer, which drafts a further token.
	if at := fmt.Sprintf("%slayers.%d.", base, len(m.layers)); l.source.Has(at + "eh_proj.weight") {
		l.source.Ignore(at)
	}
	return m
}
