package model

import (
	"fmt"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/weights"
)

// graniteDefaults are transformers'.
var graniteDefaults = map[string]float64{
	"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "shared_intermediate_size": 1024,
	"num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6,
	"num_local_experts": 8, "num_experts_per_tok": 2,
	"mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_expand": 2,
}

// loadGranite loads Granite 4: Mamba-2 or attention in each layer, and an MLP with or without experts.
//
// Granite multiplies each block's output by residual_multiplier before adding it to the stream. We keep the
// stream divided by that instead. Only norms read it, which then need their epsilon divided by the square.
func loadGranite(l *loader) network {
	l.SetDefaults(graniteDefaults)
	l.Only("hidden_act", "silu", "swish")
	l.Only("position_embedding_type", "rope", "nope")
	l.info.Context = l.Size("max_position_embeddings", 0)
	hidden := l.Size("hidden_size", 0)
	epsilon, residual := l.Positive("rms_norm_eps", 0), l.Positive("residual_multiplier", 1)
	streamNorm := func(name string) norm { return l.rmsNorm(name, hidden, epsilon/(residual*residual)) }
	bias := l.flag("attention_bias", false)
	h := heads{query: l.Size("num_attention_heads", 0)}
	h.kv, h.size = l.Size("num_key_value_heads", h.query), l.Size("head_dim", hidden/h.query)
	recurs := l.layersOfType(settings.LinearAttention, everyLayer)

	m := &hybrid{}
	if settings.Get(l.Object, "position_embedding_type", "") == "rope" {
		m.rope = l.rope(h.size)
	}
	base := l.base("embed_tokens.weight", "model.")
	m.embedding, m.head = l.embeddings(base+"embed_tokens.weight", hidden, l.flag("tie_word_embeddings", false))
	m.embedding.scale = float32(l.Positive("embedding_multiplier", 1) / residual)
	for i := range l.layers("num_hidden_layers") {
		at := fmt.Sprintf("%slayers.%d.", base, i)
		layer := hybridLayer{mixerNorm: streamNorm(at + "input_layernorm")}
		if recurs(i) {
			layer.mixer = l.mamba2(at+"mamba.", hidden, epsilon)
		} else {
			a := &attention{heads: h, rope: m.rope, scale: float32(l.Positive("attention_multiplier", 1))}
			a.qkv, a.output = l.selfAttention(at, hidden, h, bias, bias)
			layer.mixer = a
		}
		layer.feedForwardNorm = streamNorm(at + "post_attention_layernorm")
		layer.feedForward = l.graniteFeedForward(at, hidden)
		m.layers, l.info.Layers = append(m.layers, layer), append(l.info.Layers, layer.mixer.keeps())
	}
	m.finalNorm = streamNorm(base + "norm").times(1 / l.Positive("logits_scaling", 1))
	return m
}

func (l *loader) graniteFeedForward(at string, hidden int) feedForward {
	inner := l.Size("shared_intermediate_size", 0)
	gateAndUp := l.fusedLinears(at+"shared_mlp.input_linear", hidden, false, weights.Fused(1, inner, inner))
	shared := &mlp{
		up:   projectGated(asm.Kernels.SiLU, gateAndUp[0], gateAndUp[1]),
		down: project(l.linear(at+"shared_mlp.output_linear", hidden, inner, false)),
	}
	if l.Count("num_local_experts", 0) == 0 {
		return shared
	}
	e := l.graniteExperts(at+"block_sparse_moe.", hidden, l.Size("intermediate_size", 0))
	e.shared = shared
	return e
}

// graniteExperts loads experts by the names that they were published with, or by those of transformers 5.
func (l *loader) graniteExperts(at string, hidden, inner int) *experts {
	published := l.source.Has(at + "router.layer.weight")
	name := at + "router"
	if published {
		name += ".layer"
	}
	r := l.router(name, hidden, false, "num_local_experts", "num_experts_per_tok")
	r.renormalize = true
	if published {
		return l.stackedExperts(at+"input_linear.weight", at+"output_linear.weight", r, asm.Kernels.SiLU, hidden, inner)
	}
	return l.expertsAt(at+"experts.", r, swiGLU, hidden, inner)
}
