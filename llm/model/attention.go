package model

import (
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// heads is the shape of a fused row of queries, keys and values.
type heads struct{ query, kv, size int }

func (h heads) layer() messages.Layer {
	return messages.Layer{Heads: h.query, KVHeads: h.kv, KeyDim: h.size}
}

// attend runs a layer's attention on p.qkv.
func (p *pass) attend(layer int, h heads) *buffer {
	from := func(head int) messages.Rows { return p.qkv.from(head * h.size) }
	return p.attendTo(layer, from(0), from(h.query), from(h.query+h.kv), h.query*h.size)
}

// attendTo runs a layer's attention, whose outputs have that width.
func (p *pass) attendTo(layer int, queries, keys, values messages.Rows, width int) *buffer {
	p.attended.resize(p.rows, width)
	if p.err == nil {
		p.err = p.step.Attend(p.offset+layer, queries, keys, values, messages.Rows{Data: p.attended.data})
	}
	return &p.attended
}

// attendWanted runs the attention of a layer that shares its keys and values, for the narrowed rows.
func (p *pass) attendWanted(layer int, queries *buffer) *buffer {
	p.attended.resize(p.rows, queries.width)
	only := p.want
	if only == nil {
		only = []int{} // Nil would mean all.
	}
	if p.err == nil {
		p.err = p.step.AttendWith(messages.Attend{
			Layer: p.offset + layer, Query: queries.from(0), Output: p.attended.from(0), Only: only,
		})
	}
	return &p.attended
}

// attention is a mixer with optional norms on queries and keys.
type attention struct {
	heads              heads
	rope               *rope   // optional
	scale              float32 // of the scores, or 0 for the usual
	queryNorm, keyNorm norm
	qkv, output        projection
	gated              bool // qkv has a fourth part, whose sigmoid scales what was attended
}

func (a *attention) keeps() messages.Layer {
	declared := a.heads.layer()
	declared.Scale, declared.RoPE = a.scale, &messages.RoPE{}
	if a.rope != nil {
		declared.RoPE = a.rope.declared()
	}
	return declared
}

func (a *attention) mix(p *pass, layer int, x *buffer) {
	p.project(&p.qkv, &a.qkv, x)
	if a.rope != nil {
		p.rotate(a.rope, a.heads, &a.queryNorm, &a.keyNorm)
	}
	attended := p.attend(layer, a.heads)
	if a.gated {
		p.combine(asm.Kernels.Gate, attended.from(0), p.qkv.from(p.qkv.width-attended.width), attended.width)
	}
	p.addProjection(&a.output, attended)
}

// selfAttention loads the projections around a layer's attention, by Llama's names.
func (l *loader) selfAttention(at string, hidden int, h heads, qkvBias, outputBias bool) (qkv, output projection) {
	qkv = l.queriesKeysValues(at, hidden, h, qkvBias)
	return qkv, project(l.linear(at+"self_attn.o_proj", hidden, h.query*h.size, outputBias))
}

func (l *loader) queriesKeysValues(at string, hidden int, h heads, biased bool) projection {
	return project(
		l.linear(at+"self_attn.q_proj", h.query*h.size, hidden, biased),
		l.linear(at+"self_attn.k_proj", h.kv*h.size, hidden, biased),
		l.linear(at+"self_attn.v_proj", h.kv*h.size, hidden, biased),
	)
}
