package model

import (
	"fmt"
	"math"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/weights"
)

// gptOSSDefaults are transformers'.
var gptOSSDefaults = map[string]float64{
	"vocab_size": 201088, "hidden_size": 2880, "intermediate_size": 2880, "num_hidden_layers": 36,
	"num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "max_position_embeddings": 131072,
	"rms_norm_eps": 1e-5, "rope_theta": 150000, "num_local_experts": 128, "num_experts_per_tok": 4,
	"swiglu_alpha": 1.702, "swiglu_limit": 7,
}

// loadGPTOSS loads a model with sinks, a window in every other layer, and experts in all.
func loadGPTOSS(l *loader) network {
	l.SetDefaults(gptOSSDefaults)
	if !l.Has("rope_scaling") {
		l.SetDefault("rope_parameters", map[string]any{
			"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 4096, "truncate": false,
		})
	}
	l.info.Context = l.Size("max_position_embeddings", 0)
	hidden := l.Size("hidden_size", 0)
	epsilon := l.Positive("rms_norm_eps", 0)
	bias := l.flag("attention_bias", true)
	h := heads{l.Size("num_attention_heads", 0), l.Size("num_key_value_heads", 0), l.Size("head_dim", 0)}
	window := l.windows(l.SizeOrNull("sliding_window", 128), settings.AllButEvery(2))

	m := &hybrid{rope: l.rope(h.size)}
	base := l.base("embed_tokens.weight", "model.")
	m.embedding, m.head = l.embeddings(base+"embed_tokens.weight", hidden, l.flag("tie_word_embeddings", false))
	for i := range l.layers("num_hidden_layers") {
		at := fmt.Sprintf("%slayers.%d.", base, i)
		a := &attention{heads: h, rope: m.rope}
		a.qkv, a.output = l.selfAttention(at, hidden, h, bias, bias)
		declared := a.keeps()
		declared.Window, declared.Sinks = window(i), l.vector(at+"self_attn.sinks", h.query)
		m.layers, l.info.Layers = append(m.layers, hybridLayer{
			mixerNorm:       l.rmsNorm(at+"input_layernorm", hidden, epsilon),
			mixer:           a,
			feedForwardNorm: l.rmsNorm(at+"post_attention_layernorm", hidden, epsilon),
			feedForward:     l.gptOSSExperts(at+"mlp.", hidden),
		}), append(l.info.Layers, declared)
	}
	m.finalNorm = l.rmsNorm(base+"norm", hidden, epsilon)
	return m
}

// gptOSSExperts loads experts whose SwiGLU is clamped, and adds 1 to what is gated.
func (l *loader) gptOSSExperts(at string, hidden int) *experts {
	r := l.router(at+"router", hidden, true, l.Spelling("num_experts", "num_local_experts"), "num_experts_per_tok")
	r.renormalize = true
	inner := l.Size("intermediate_size", 0)
	alpha, limit := float32(l.Positive("swiglu_alpha", 0)), float32(l.Positive("swiglu_limit", 0))

	kind := swiGLU
	kind.biased = true
	expert := func(i int) *mlp { return l.mlp(fmt.Sprintf("%sexperts.%d.", at, i), kind, hidden, inner) }
	if l.source.Has(at + "experts.gate_up_proj_bias") {
		expert = func(i int) *mlp { return l.interleavedExpert(at+"experts.", i, r.count, hidden, inner) }
	}
	e := l.experts(r, expert)
	for i := range e.up {
		e.up[i].activation = func(k asm.Kernels, x []float32) {
			k.Clamp(x, -math.MaxFloat32, limit)
			k.Swish(x, alpha)
		}
		e.up[i].gatedActivation = func(k asm.Kernels, x []float32) {
			k.Clamp(x, -limit, limit)
			k.Affine(x, x, 1, 1)
		}
	}
	return e
}

// interleavedExpert loads expert i from stacks in which the outputs of gate and up alternate.
func (l *loader) interleavedExpert(at string, i, count, hidden, inner int) *mlp {
	matrix := func(name string, out, in int) weights.Tensor {
		if l.source.Has(at + name + "_blocks") { // in MXFP4
			return l.stacked(at+name+"_blocks", i, count, out, in)
		}
		return l.transposed(l.stacked(at+name, i, count, in, out))
	}
	gateAndUp := l.split(matrix("gate_up_proj", 2*inner, hidden), inner, 1, 1)
	gate, up, down := l.unbiased(gateAndUp[0]), l.unbiased(gateAndUp[1]), l.unbiased(matrix("down_proj", hidden, inner))
	biases := l.floats(l.stacked(at+"gate_up_proj_bias", i, count, 2*inner))
	for pair := range len(biases) / 2 {
		gate.bias, up.bias = append(gate.bias, biases[2*pair]), append(up.bias, biases[2*pair+1])
	}
	down.bias = l.floats(l.stacked(at+"down_proj_bias", i, count, hidden))
	return &mlp{up: projectGated(nil, gate, up), down: project(down)}
}
