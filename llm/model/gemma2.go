package model

import (
	"fmt"
	"math"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/settings"
)

// gemma is Gemma 2 or 3. It has Llama's layers with norms on their outputs too, and most see only a window.
type gemma struct {
	heads     heads
	ropes     []*rope
	embedding embedding
	layers    []gemmaLayer
	finalNorm norm
	head      projection
}

type gemmaLayer struct {
	rope                               *rope
	attentionNorm, queryNorm, keyNorm  norm
	outputNorm, mlpNorm, mlpOutputNorm norm
	qkv, output                        projection
	mlp                                *mlp
}

func (m *gemma) forward(p *pass) {
	p.embed(&m.embedding)
	for _, r := range m.ropes {
		p.computeAngles(r)
	}
	for i := range m.layers {
		l := &m.layers[i]
		p.project(&p.qkv, &l.qkv, p.norm(&l.attentionNorm))
		p.rotate(l.rope, m.heads, &l.queryNorm, &l.keyNorm)
		p.addNormedProjection(&l.outputNorm, &l.output, p.attend(i, m.heads))
		p.narrowAfter(i, len(m.layers))
		p.addNormedProjection(&l.mlpOutputNorm, &l.mlp.down, l.mlp.inner(p, p.norm(&l.mlpNorm)))
	}
	p.unembed(&m.finalNorm, &m.head)
}

// gemmaVariant is how Gemma 2 and Gemma 3 differ.
type gemmaVariant struct {
	base               string // of the tensors' names
	tied, headNorms    bool
	ropePerLayerType   bool
	windowPeriod       int
	scoreCap, logitCap float64 // 0 for none
}

// gemmaDefaults are transformers', for Gemma 2 and 3.
var gemmaDefaults = map[string]float64{
	"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
	"num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
	"rms_norm_eps": 1e-6,
}

// loadGemma2 loads a model whose scores and logits are soft-capped.
func loadGemma2(l *loader) network {
	l.SetDefaults(map[string]float64{"vocab_size": 256000, "max_position_embeddings": 8192})
	return gemmaVariant{
		base: l.base("embed_tokens.weight", "model."), tied: l.flag("tie_word_embeddings", true), windowPeriod: 2,
		scoreCap: l.softCap("attn_logit_softcapping", 50), logitCap: l.softCap("final_logit_softcapping", 30),
	}.load(l)
}

func (v gemmaVariant) load(l *loader) network {
	l.SetDefaults(gemmaDefaults)
	l.Only("hidden_activation", "gelu_pytorch_tanh", "gelu_new")
	l.Only("use_bidirectional_attention", false)
	l.info.Context = l.Size("max_position_embeddings", 0)
	hidden, inner := l.Size("hidden_size", 0), l.Size("intermediate_size", 0)
	bias := l.flag("attention_bias", false)
	h := heads{l.Size("num_attention_heads", 0), l.Size("num_key_value_heads", 0), l.Size("head_dim", 0)}
	epsilon := l.Positive("rms_norm_eps", 0)
	scale := 1 / math.Sqrt(l.Positive("query_pre_attn_scalar", 0))
	window := l.windows(l.Size("sliding_window", 0), settings.AllButEvery(v.windowPeriod))

	rmsNorm := func(name string, size int) norm { return l.zeroCentredNorm(name, size, epsilon) }

	m := &gemma{heads: h}
	var fullRoPE, windowRoPE *rope
	if v.ropePerLayerType {
		fullRoPE, windowRoPE = l.ropesByLayerType(h.size, h.size)
		m.ropes = []*rope{fullRoPE, windowRoPE}
	} else {
		fullRoPE = l.rope(h.size)
		windowRoPE, m.ropes = fullRoPE, []*rope{fullRoPE}
	}
	m.embedding, m.head = l.gemmaEmbeddings(v.base, hidden, v.tied, v.logitCap)
	for i := range l.layers("num_hidden_layers") {
		at := fmt.Sprintf("%slayers.%d.", v.base, i)
		layer := gemmaLayer{rope: fullRoPE}
		if window(i) > 0 {
			layer.rope = windowRoPE
		}
		layer.attentionNorm = rmsNorm(at+"input_layernorm", hidden)
		layer.qkv, layer.output = l.selfAttention(at, hidden, h, bias, bias)
		if v.headNorms {
			layer.queryNorm = rmsNorm(at+"self_attn.q_norm", h.size)
			layer.keyNorm = rmsNorm(at+"self_attn.k_norm", h.size)
		}
		layer.outputNorm = rmsNorm(at+"post_attention_layernorm", hidden)
		layer.mlpNorm = rmsNorm(at+"pre_feedforward_layernorm", hidden)
		layer.mlp = l.mlp(at+"mlp.", geGLU, hidden, inner)
		layer.mlpOutputNorm = rmsNorm(at+"post_feedforward_layernorm", hidden)

		declared := h.layer()
		declared.Scale, declared.SoftCap = float32(scale), float32(v.scoreCap)
		declared.Window, declared.RoPE = window(i), layer.rope.declared()
		m.layers, l.info.Layers = append(m.layers, layer), append(l.info.Layers, declared)
	}
	m.finalNorm = rmsNorm(v.base+"norm", hidden)
	return m
}

// gemmaEmbeddings loads a table that is scaled by √hidden, and an output layer that may be soft-capped.
func (l *loader) gemmaEmbeddings(base string, hidden int, tied bool, logitCap float64) (embedding, projection) {
	table, head := l.embeddings(base+"embed_tokens.weight", hidden, tied)
	table.scale = float32(math.Sqrt(float64(hidden)))
	if logitCap != 0 {
		head.activation = func(k asm.Kernels, logits []float32) { k.SoftCap(logits, float32(logitCap)) }
	}
	return table, head
}

// softCap reads the limit of a soft cap, or 0 if there is none, which a null says too.
func (l *loader) softCap(key string, otherwise float64) float64 {
	if l.IsNull(key) || !l.Has(key) && otherwise == 0 {
		return 0
	}
	return l.Positive(key, otherwise)
}
