package model

import (
	"fmt"
	"math"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/settings"
)

// gemma3 has Llama's layers with norms on their outputs too. Most see only a
// window, and those have a RoPE of their own.
type gemma3 struct {
	heads                heads
	fullRoPE, windowRoPE *rope
	embedding            embedding
	layers               []gemma3Layer
	finalNorm            norm
	head                 projection
}

type gemma3Layer struct {
	llamaLayer
	rope                 *rope
	outputNorm, downNorm norm
}

func (m *gemma3) forward(p *pass) {
	p.embed(&m.embedding)
	p.computeAngles(m.fullRoPE)
	p.computeAngles(m.windowRoPE)
	for i := range m.layers {
		l := &m.layers[i]
		p.project(&p.qkv, &l.qkv, p.norm(&l.attentionNorm))
		p.rotate(l.rope, m.heads, &l.queryNorm, &l.keyNorm)
		p.addNormedProjection(&l.outputNorm, &l.output, p.attend(i, m.heads))
		p.narrowAfter(i, len(m.layers))
		p.addNormedProjection(&l.downNorm, &l.down, p.project(&p.inner, &l.up, p.norm(&l.mlpNorm)))
	}
	p.unembed(&m.finalNorm, &m.head)
}

// gemma3Defaults are transformers'. Published multimodal configs rely on them.
var gemma3Defaults = map[string]float64{
	"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
	"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
	"max_position_embeddings": 131072, "sliding_window": 4096, "sliding_window_pattern": 6,
	"rope_theta": 1e6, "rope_local_base_freq": 1e4, "rms_norm_eps": 1e-6,
}

// loadMultimodalGemma3 loads the text model alone.
func loadMultimodalGemma3(l *loader) network {
	l.source.Ignore("vision_tower.", "multi_modal_projector.", "model.vision_tower.", "model.multi_modal_projector.")
	tied := l.flag("tie_word_embeddings", true) // The outer model owns the output layer.
	l.Object = l.Inner("text_config")
	l.Only("model_type", "gemma3_text")
	l.Only("is_causal", true)
	return loadGemma3At(l, l.base("embed_tokens.weight", "language_model.model.", "model.language_model."), tied)
}

func loadGemma3(l *loader) network {
	return loadGemma3At(l, l.base("embed_tokens.weight", "model."), l.flag("tie_word_embeddings", true))
}

func loadGemma3At(l *loader, base string, tied bool) network {
	l.SetDefaults(gemma3Defaults)
	l.Only("hidden_activation", "gelu_pytorch_tanh", "gelu_new")
	l.Only("attn_logit_softcapping")
	l.Only("final_logit_softcapping")
	l.Only("use_bidirectional_attention", false)
	l.info.Context = l.Size("max_position_embeddings", 0)
	hidden, inner := l.Size("hidden_size", 0), l.Size("intermediate_size", 0)
	bias := l.flag("attention_bias", false)
	h := heads{l.Size("num_attention_heads", 0), l.Size("num_key_value_heads", 0), l.Size("head_dim", 0)}
	epsilon := l.Positive("rms_norm_eps", 0)
	scale := 1 / math.Sqrt(l.Positive("query_pre_attn_scalar", 0))
	slides := settings.AllButEvery(l.Size("sliding_window_pattern", 0))
	window := l.windows(l.Size("sliding_window", 0), slides)

	rmsNorm := func(name string, size int) norm { return l.zeroCentredNorm(name, size, epsilon) }

	m := &gemma3{heads: h}
	m.fullRoPE, m.windowRoPE = l.ropesByLayerType(h.size)
	m.embedding, m.head = l.embeddings(base+"embed_tokens.weight", hidden, tied)
	m.embedding.scale = float32(math.Sqrt(float64(hidden)))
	for i := range l.layers("num_hidden_layers") {
		at := fmt.Sprintf("%slayers.%d.", base, i)
		layer := gemma3Layer{rope: m.fullRoPE}
		if window(i) > 0 {
			layer.rope = m.windowRoPE
		}
		layer.attentionNorm = rmsNorm(at+"input_layernorm", hidden)
		layer.qkv, layer.output = l.selfAttention(at, hidden, h, bias, bias)
		layer.queryNorm, layer.keyNorm = rmsNorm(at+"self_attn.q_norm", h.size), rmsNorm(at+"self_attn.k_norm", h.size)
		layer.outputNorm = rmsNorm(at+"post_attention_layernorm", hidden)
		layer.mlpNorm = rmsNorm(at+"pre_feedforward_layernorm", hidden)
		layer.up, layer.down = l.gatedMLP(at+"mlp.", hidden, inner, false, asm.Kernels.GELU)
		layer.downNorm = rmsNorm(at+"post_feedforward_layernorm", hidden)

		declared := h.layer()
		declared.Scale, declared.Window, declared.RoPE = float32(scale), window(i), layer.rope.declared()
		m.layers, l.info.Layers = append(m.layers, layer), append(l.info.Layers, declared)
	}
	m.finalNorm = rmsNorm(base+"norm", hidden)
	return m
}
