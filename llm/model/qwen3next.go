package model

import (
	"fmt"
	"slices"

	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/internal/weights"
	"github.com/quire/quire/recurrent"
)

// qwenHybridDefaults are transformers', for Qwen3-Next and Qwen3.5 alike.
var qwenHybridDefaults = map[string]float64{
	"num_attention_heads": 16, "head_dim": 256, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
	"full_attention_interval": 4, "linear_conv_kernel_dim": 4, "linear_num_key_heads": 16,
	"linear_num_value_heads": 32, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
	"moe_intermediate_size": 512, "shared_expert_intermediate_size": 512,
}

var qwen3NextDefaults = map[string]float64{
	"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 48,
	"num_key_value_heads": 2, "num_experts": 512, "num_experts_per_tok": 10, "decoder_sparse_step": 1,
}

// qwenHybrid is the details of a model that mixes by Gated DeltaNet and gated attention.
type qwenHybrid struct {
	deltaInput        deltaInput
	hasExperts        func(layer int) bool
	renormalize, tied bool
}

func loadQwen3Next(l *loader) network {
	l.SetDefaults(qwen3NextDefaults)
	return qwenHybrid{
		deltaInput:  qwen3NextDeltaInput,
		hasExperts:  qwenSparseLayers(l),
		renormalize: l.flag("norm_topk_prob", true),
		tied:        l.flag("tie_word_embeddings", false),
	}.load(l)
}

// qwen3NextDeltaInput takes apart two matrices that are grouped by key head.
func qwen3NextDeltaInput(l *loader, at string, hidden int, rule recurrent.DeltaRule) projection {
	sharing := rule.ValueHeads / rule.KeyHeads
	key, values := rule.KeyDim, sharing*rule.ValueDim
	qkvAndGates := weights.Fusion{Groups: rule.KeyHeads, Parts: [][]int{{key, key, values}, {values}}}
	return project(slices.Concat(
		l.fusedLinears(at+"in_proj_qkvz", hidden, false, qkvAndGates),
		l.fusedLinears(at+"in_proj_ba", hidden, false, weights.Fused(rule.KeyHeads, sharing, sharing)),
	)...)
}

func (v qwenHybrid) load(l *loader) network {
	l.SetDefaults(qwenHybridDefaults)
	l.source.Ignore("mtp.") // layers that draft further tokens
	l.Only("hidden_act", "silu", "swish")
	l.Only("attn_output_gate", true)
	l.Only("use_sliding_window", false)
	l.info.Context = l.Size("max_position_embeddings", 0)
	hidden := l.Size("hidden_size", 0)
	epsilon := l.Positive("rms_norm_eps", 0)
	h := heads{l.Size("num_attention_heads", 0), l.Size("num_key_value_heads", 0), l.Size("head_dim", 0)}
	recurs := l.layersOfType(settings.LinearAttention, settings.AllButEvery(l.Size("full_attention_interval", 0)))

	m := &hybrid{rope: l.partialRoPE(h.size, 0.25)}
	base := l.base("embed_tokens.weight", "model.", "model.language_model.")
	m.embedding, m.head = l.embeddings(base+"embed_tokens.weight", hidden, v.tied)
	for i := range l.layers("num_hidden_layers") {
		at := fmt.Sprintf("%slayers.%d.", base, i)
		layer := hybridLayer{mixerNorm: l.zeroCentredNorm(at+"input_layernorm", hidden, epsilon)}
		if recurs(i) {
			layer.mixer = l.deltaNet(at+"linear_attn.", hidden, epsilon, v.deltaInput)
		} else {
			layer.mixer = l.gatedAttention(at+"self_attn.", hidden, h, m.rope, epsilon)
		}
		layer.feedForwardNorm = l.zeroCentredNorm(at+"post_attention_layernorm", hidden, epsilon)
		if v.hasExperts(i) {
			layer.feedForward = l.qwenExpertsWithShared(at+"mlp.", hidden, v.renormalize)
		} else {
			layer.feedForward = l.mlp(at+"mlp.", swiGLU, hidden, l.Size("intermediate_size", 0))
		}
		m.layers, l.info.Layers = append(m.layers, layer), append(l.info.Layers, layer.mixer.keeps())
	}
	m.finalNorm = l.zeroCentredNorm(base+"norm", hidden, epsilon)
	return m
}

func (l *loader) qwenExpertsWithShared(at string, hidden int, renormalize bool) *experts {
	e := l.qwenExperts(at, hidden, renormalize)
	e.shared = l.mlp(at+"shared_expert.", swiGLU, hidden, l.Size("shared_expert_intermediate_size", 0))
	e.router.logits.parts = append(e.router.logits.parts, l.exactLinear(at+"shared_expert_gate", 1, hidden, false))
	e.gatesShared = true
	return e
}

func (l *loader) gatedAttention(at string, hidden int, h heads, r *rope, epsilon float64) *attention {
	bias := l.flag("attention_bias", false)
	queriesAndGates := weights.Fused(h.query, h.size, h.size) // each head's query, then its gate
	fused := l.fusedLinears(at+"q_proj", hidden, bias, queriesAndGates)
	keys, values := l.linear(at+"k_proj", h.kv*h.size, hidden, bias), l.linear(at+"v_proj", h.kv*h.size, hidden, bias)
	return &attention{
		heads: h, rope: r, gated: true,
		qkv:       project(fused[0], keys, values, fused[1]),
		queryNorm: l.zeroCentredNorm(at+"q_norm", h.size, epsilon),
		keyNorm:   l.zeroCentredNorm(at+"k_norm", h.size, epsilon),
		output:    project(l.linear(at+"o_proj", hidden, h.query*h.size, bias)),
	}
}
