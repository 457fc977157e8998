package model

import (
	"fmt"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/messages"
)

// shortConvolution is LFM2's mixer: C × convolution(B × x).
type shortConvolution struct {
	input, output projection // The input is B, C and x.
	convolver     convolver
}

func (s *shortConvolution) keeps() messages.Layer {
	return messages.Layer{State: []messages.Tensor{s.convolver.Tensor()}}
}

func (s *shortConvolution) mix(p *pass, layer int, x *buffer) {
	bcx := p.project(&p.qkv, &s.input, x)
	width := x.width
	p.combine(asm.Kernels.Mul, bcx.from(0), bcx.from(2*width), width)
	convolved := p.convolve(layer, &s.convolver)
	p.combine(asm.Kernels.Mul, convolved.from(0), bcx.from(width), width)
	p.addProjection(&s.output, convolved)
}

// lfm2Defaults are transformers'.
var lfm2Defaults = map[string]float64{
	"vocab_size": 65536, "hidden_size": 2560, "intermediate_size": 12288, "num_hidden_layers": 32,
	"num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 128000,
	"norm_eps": 1e-5, "rope_theta": 1e6, "conv_L_cache": 3, "block_multiple_of": 256,
}

var lfm2MLP = mlpKind{gate: "w1", up: "w3", down: "w2", activation: asm.Kernels.SiLU}

func loadLFM2(l *loader) network {
	return loadLFM2With(l, func(_ int, at string, hidden int) feedForward {
		return l.mlp(at, lfm2MLP, hidden, lfm2InnerSize(l))
	})
}

func loadLFM2With(l *loader, loadFeedForward func(layer int, at string, hidden int) feedForward) network {
	l.SetDefaults(lfm2Defaults)
	l.info.Context = l.Size("max_position_embeddings", 0)
	hidden := l.Size("hidden_size", 0)
	epsilon := l.Positive("norm_eps", 0)
	bias := l.flag("conv_bias", false)
	h := heads{query: l.Size("num_attention_heads", 0), kv: l.Size("num_key_value_heads", 0)}
	h.size = l.Size("head_dim", hidden/h.query)
	attending := settings.Get[[]int](l.Object, "full_attn_idxs", nil)
	convolves := l.layersOfType(settings.Convolution, func(layer int) bool {
		return attending != nil && !slices.Contains(attending, layer)
	})
	tied := l.flag("tie_embedding", l.flag("tie_word_embeddings", true))

	m := &hybrid{rope: l.rope(h.size)}
	base := l.base("embed_tokens.weight", "model.")
	m.embedding, m.head = l.embeddings(base+"embed_tokens.weight", hidden, tied)
	for i := range l.layers("num_hidden_layers") {
		at := fmt.Sprintf("%slayers.%d.", base, i)
		layer := hybridLayer{mixerNorm: l.rmsNorm(at+"operator_norm", hidden, epsilon)}
		if convolves(i) {
			layer.mixer = &shortConvolution{
				input:     project(l.linear(at+"conv.in_proj", 3*hidden, hidden, bias)),
				convolver: l.convolver(at+"conv.conv", hidden, "conv_L_cache", bias),
				output:    project(l.linear(at+"conv.out_proj", hidden, hidden, bias)),
			}
		} else {
			layer.mixer = &attention{
				heads: h, rope: m.rope,
				qkv:       l.queriesKeysValues(at, hidden, h, false),
				queryNorm: l.rmsNorm(at+"self_attn.q_layernorm", h.size, epsilon),
				keyNorm:   l.rmsNorm(at+"self_attn.k_layernorm", h.size, epsilon),
				output:    project(l.linear(at+"self_attn.out_proj", hidden, h.query*h.size, false)),
			}
		}
		layer.feedForwardNorm = l.rmsNorm(at+"ffn_norm", hidden, epsilon)
		layer.feedForward = loadFeedForward(i, at+"feed_forward.", hidden)
		m.layers, l.info.Layers = append(m.layers, layer), append(l.info.Layers, layer.mixer.keeps())
	}
	m.finalNorm = l.rmsNorm(base+"embedding_norm", hidden, epsilon)
	return m
}

// lfm2InnerSize returns the MLP's width, which config.json gives for one without a gate.
func lfm2InnerSize(l *loader) int {
	inner := l.Size("block_ff_dim", l.Size("intermediate_size", 0))
	if !l.flag("block_auto_adjust_ff_dim", true) {
		return inner
	}
	inner = 2 * inner / 3
	if l.IsNull("block_ffn_dim_multiplier") {
		return inner
	}
	multiple := l.Size("block_multiple_of", 0)
	return ceilDiv(int(l.Positive("block_ffn_dim_multiplier", 1)*float64(inner)), multiple) * multiple
}
