package model

import "fmt"

// llama is Llama and the architectures that differ from it in details.
type llama struct {
	heads     heads
	rope      *rope
	embedding embedding
	layers    []llamaLayer
	finalNorm norm
	head      projection
}

type llamaLayer struct {
	attentionNorm, queryNorm, keyNorm, mlpNorm norm
	qkv, output                                projection
	feedForward                                feedForward
}

func (m *llama) forward(p *pass) {
	p.embed(&m.embedding)
	p.computeAngles(m.rope)
	for i := range m.layers {
		l := &m.layers[i]
		p.project(&p.qkv, &l.qkv, p.norm(&l.attentionNorm))
		p.rotate(m.rope, m.heads, &l.queryNorm, &l.keyNorm)
		p.addProjection(&l.output, p.attend(i, m.heads))
		p.narrowAfter(i, len(m.layers))
		l.feedForward.feed(p, p.norm(&l.mlpNorm))
	}
	p.unembed(&m.finalNorm, &m.head)
}

// llamaVariant is how an architecture differs from Llama.
type llamaVariant struct {
	qkvBias, outputBias, mlpBias bool
	headNorms                    bool
	windows                      func(*loader) windows
	// experts is optional, and returns nil for a layer that has an MLP.
	experts func(layer int, at string, hidden int) *experts
	// Defaults for config.json. A head size of 0 means hidden size / heads.
	context, headSize int
}

func loadLlama(l *loader) network {
	bias := l.flag("attention_bias", false)
	return llamaVariant{
		qkvBias: bias, outputBias: bias, mlpBias: l.flag("mlp_bias", false), windows: refuseWindows, context: 2048,
	}.load(l)
}

func (v llamaVariant) load(l *loader) network {
	hidden := l.Size("hidden_size", 0)
	epsilon := l.Positive("rms_norm_eps", 1e-6)
	l.Only("hidden_act", "silu", "swish")
	l.info.Context = l.Size("max_position_embeddings", v.context)

	h := heads{query: l.Size("num_attention_heads", 0)}
	if v.headSize == 0 {
		v.headSize = hidden / h.query
	}
	h.kv, h.size = l.Size("num_key_value_heads", h.query), l.Size("head_dim", v.headSize)

	m := &llama{heads: h, rope: l.rope(h.size)}
	base := l.base("embed_tokens.weight", "model.")
	window := v.windows(l) // after RoPE, which may lengthen the context
	m.embedding, m.head = l.embeddings(base+"embed_tokens.weight", hidden, l.flag("tie_word_embeddings", false))
	for i := range l.layers("num_hidden_layers") {
		at := fmt.Sprintf("%slayers.%d.", base, i)
		layer := llamaLayer{}
		layer.attentionNorm = l.rmsNorm(at+"input_layernorm", hidden, epsilon)
		layer.qkv, layer.output = l.selfAttention(at, hidden, h, v.qkvBias, v.outputBias)
		if v.headNorms {
			layer.queryNorm = l.rmsNorm(at+"self_attn.q_norm", h.size, epsilon)
			layer.keyNorm = l.rmsNorm(at+"self_attn.k_norm", h.size, epsilon)
		}
		layer.mlpNorm = l.rmsNorm(at+"post_attention_layernorm", hidden, epsilon)
		layer.feedForward = v.feedForward(l, i, at+"mlp.", hidden)

		declared := h.layer()
		declared.Window, declared.RoPE = window(i), m.rope.declared()
		m.layers, l.info.Layers = append(m.layers, layer), append(l.info.Layers, declared)
	}
	m.finalNorm = l.rmsNorm(base+"norm", hidden, epsilon)
	return m
}

func (v llamaVariant) feedForward(l *loader, layer int, at string, hidden int) feedForward {
	if v.experts != nil {
		if e := v.experts(layer, at, hidden); e != nil {
			return e
		}
	}
	kind := swiGLU
	kind.biased = v.mlpBias
	return l.mlp(at, kind, hidden, l.Size("intermediate_size", 0))
}
