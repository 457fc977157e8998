package model

import (
	"slices"

	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/messages"
)

// gemma4Attention has a norm on its values too. They may be its keys before their norm, and both may be
// those of an earlier layer.
type gemma4Attention struct {
	attention
	declared  messages.Layer
	valueNorm norm
}

func (a *gemma4Attention) attend(p *pass, layer int, x *buffer) *buffer {
	h := a.heads
	qkv := p.project(&p.qkv, &a.qkv, x)
	if a.declared.SharesKV != nil {
		p.rotate(a.rope, heads{query: h.query, size: h.size}, &a.queryNorm, nil)
		return p.attendWanted(layer, qkv)
	}
	p.inner.resize(p.rows, h.kv*h.size)
	values := p.inner.from(0)
	p.normEach(&a.valueNorm, values, qkv.from(qkv.width-p.inner.width), h.kv) // the last part: values, or else keys
	p.rotate(a.rope, h, &a.queryNorm, &a.keyNorm)
	return p.attendTo(layer, qkv.from(0), qkv.from(h.query*h.size), values, h.query*h.size)
}

// gemma4Layout is what decides each layer's attention.
type gemma4Layout struct {
	window         windows
	full, windowed gemma4LayerType
	firstShared    int // the first layer without keys and values
}

type gemma4LayerType struct {
	heads         heads
	rope          *rope
	valuesAreKeys bool
	lastStoring   *int // the latest layer of this type to have been loaded with keys and values
}

func (l *loader) gemma4Layout() *gemma4Layout {
	count := l.Size("num_hidden_layers", 0)
	window := l.windows(l.Size("sliding_window", 0), settings.AllButEvery(6))
	g := &gemma4Layout{firstShared: count - l.Count("num_kv_shared_layers", 0)}
	g.window = func(layer int) int {
		if layer == count-1 { // As in transformers, the last layer always sees everything.
			return 0
		}
		return window(layer)
	}
	g.windowed.heads = heads{l.Size("num_attention_heads", 0), l.Size("num_key_value_heads", 0), l.Size("head_dim", 0)}
	g.full.valuesAreKeys = l.flag("attention_k_eq_v", false)
	g.full.heads = g.headsOf(l, count-1)
	g.full.rope, g.windowed.rope = l.ropesByLayerType(g.full.heads.size, g.windowed.heads.size)
	return g
}

// headsOf reads a layer's heads from per_layer_config, or from the keys that it has replaced.
func (g *gemma4Layout) headsOf(l *loader, layer int) heads {
	h := g.windowed.heads
	switch {
	case l.Has("per_layer_config"):
		changes := l.InnerAt("per_layer_config", layer)
		h.kv, h.size = changes.Size("num_key_value_heads", h.kv), changes.Size("head_dim", h.size)
		changes.RefuseUnread()
	case g.window(layer) == 0:
		h.size = l.Size("global_head_dim", 0)
		if g.full.valuesAreKeys {
			h.kv = l.Size("num_global_key_value_heads", h.kv)
		}
	}
	return h
}

// load must be called for the layers in order.
func (g *gemma4Layout) load(l *loader, layer int, at string, hidden int, epsilon float64) *gemma4Attention {
	kind := &g.full
	if g.window(layer) > 0 {
		kind = &g.windowed
	}
	h := kind.heads
	if g.headsOf(l, layer) != h {
		l.Refuse("per_layer_config", "layer %d must have the heads of the other layers of its type", layer)
	}
	bias := l.flag("attention_bias", false)
	a := &gemma4Attention{attention: attention{
		heads: h, rope: kind.rope,
		qkv:       project(l.linear(at+"q_proj", h.query*h.size, hidden, bias)),
		queryNorm: l.rmsNorm(at+"q_norm", h.size, epsilon),
		output:    project(l.linear(at+"o_proj", hidden, h.query*h.size, bias)),
	}}
	a.declared = a.keeps()
	a.declared.Scale, a.declared.Window = 1, g.window(layer)

	if layer >= g.firstShared {
		if kind.lastStoring == nil {
			l.Refuse("num_kv_shared_layers", "it leaves layer %d no earlier layer of its type to share with", layer)
		}
		a.declared.SharesKV = kind.lastStoring
		l.source.Skip(at+"k_proj.weight", at+"v_proj.weight", at+"k_norm.weight") // Published files have them.
		return a
	}
	kind.lastStoring = &layer
	a.qkv.parts = append(a.qkv.parts, l.linear(at+"k_proj", h.kv*h.size, hidden, bias))
	if !kind.valuesAreKeys {
		a.qkv.parts = append(a.qkv.parts, l.linear(at+"v_proj", h.kv*h.size, hidden, bias))
	}
	a.keyNorm = l.rmsNorm(at+"k_norm", h.size, epsilon)
	a.valueNorm = norm{gain: slices.Repeat([]float32{1}, len(a.keyNorm.gain)), epsilon: float32(epsilon)}
	return a
}
