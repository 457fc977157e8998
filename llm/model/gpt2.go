package model

import (
	"fmt"
	"math"

	"github.com/quire/quire/asm"
)

type gpt2 struct {
	heads     heads
	embedding embedding
	layers    []gpt2Layer
	finalNorm norm
	head      projection
}

type gpt2Layer struct {
	attentionNorm, mlpNorm norm
	qkv, output, up, down  projection
}

func (m *gpt2) forward(p *pass) {
	p.embed(&m.embedding)
	for i := range m.layers {
		l := &m.layers[i]
		p.project(&p.qkv, &l.qkv, p.norm(&l.attentionNorm))
		p.addProjection(&l.output, p.attend(i, m.heads))
		p.narrowAfter(i, len(m.layers))
		p.addProjection(&l.down, p.projectInner(&l.up, &l.down, p.norm(&l.mlpNorm)))
	}
	p.unembed(&m.finalNorm, &m.head)
}

func loadGPT2(l *loader) network {
	hidden := l.Size("n_embd", 0)
	count := l.Size("n_head", 0)
	if hidden%count != 0 {
		l.Refuse("n_head", "it must divide %s, which is %d", l.Name("n_embd"), hidden)
	}
	inner := l.Size("n_inner", 4*hidden)
	epsilon := l.Positive("layer_norm_epsilon", 1e-5)
	l.Only("activation_function", "gelu_new", "gelu_pytorch_tanh")
	l.Only("add_cross_attention", false)
	l.info.Context = l.Size("n_positions", 1024)

	layerNorm := func(name string) norm {
		gain, bias := l.vector(name+".weight", hidden), l.vector(name+".bias", hidden)
		return norm{gain: gain, bias: bias, epsilon: float32(epsilon)}
	}
	conv := func(name string, in, out int) projection { // GPT-2 stores its matrices by input.
		matrix := l.packNamed(l.matrices.ByInput, l.roundings.layers, name+".weight", in, out)
		return project(linear{weights: matrix, bias: l.vector(name+".bias", out)})
	}

	m := &gpt2{heads: heads{count, count, hidden / count}}
	base := l.base("wte.weight", "transformer.")
	m.embedding, m.head = l.embeddings(base+"wte.weight", hidden, l.flag("tie_word_embeddings", true))
	m.embedding.positions = l.exactMatrix(base+"wpe.weight", l.info.Context, hidden)
	for i := range l.layers("n_layer") {
		at := fmt.Sprintf("%sh.%d.", base, i)
		layer := gpt2Layer{
			attentionNorm: layerNorm(at + "ln_1"),
			qkv:           conv(at+"attn.c_attn", hidden, 3*hidden),
			output:        conv(at+"attn.c_proj", hidden, hidden),
			mlpNorm:       layerNorm(at + "ln_2"),
			up:            conv(at+"mlp.c_fc", hidden, inner),
			down:          conv(at+"mlp.c_proj", inner, hidden),
		}
		layer.up.activation = asm.Kernels.GELU

		declared := m.heads.layer() // without RoPE: learned positions cannot be shifted
		declared.Scale = 1
		if l.flag("scale_attn_weights", true) {
			declared.Scale /= float32(math.Sqrt(float64(m.heads.size)))
		}
		if l.flag("scale_attn_by_inverse_layer_idx", false) {
			declared.Scale /= float32(i + 1)
		}
		m.layers, l.info.Layers = append(m.layers, layer), append(l.info.Layers, declared)
	}
	m.finalNorm = layerNorm(base + "ln_f")
	return m
}
