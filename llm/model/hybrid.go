package model

import (
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// hybrid is Llama with a choice of blocks in each layer.
type hybrid struct {
	rope      *rope
	embedding embedding
	layers    []hybridLayer
	finalNorm norm
	head      projection
}

type hybridLayer struct {
	mixerNorm, feedForwardNorm norm
	mixer                      mixer
	feedForward                feedForward
}

// mixer is the block that looks back at earlier tokens.
type mixer interface {
	// keeps declares the layer's cache: keys and values, or state.
	keeps() messages.Layer
	// mix adds its output to the residual stream.
	mix(p *pass, layer int, x *buffer)
}

// feedForward is the block that takes each token alone.
type feedForward interface {
	// feed adds its output to the residual stream. It may overwrite x.
	feed(p *pass, x *buffer)
}

func (m *hybrid) forward(p *pass) {
	p.embed(&m.embedding)
	p.computeAngles(m.rope)
	for i := range m.layers {
		l := &m.layers[i]
		l.mixer.mix(p, i, p.norm(&l.mixerNorm))
		p.narrowAfter(i, len(m.layers))
		l.feedForward.feed(p, p.norm(&l.feedForwardNorm))
	}
	p.unembed(&m.finalNorm, &m.head)
}

type mlp struct{ up, down projection }

func (m *mlp) feed(p *pass, x *buffer) { p.addProjection(&m.down, p.project(&p.inner, &m.up, x)) }

// swiGLU loads an MLP gated by SiLU, by Llama's names.
func (l *loader) swiGLU(at string, hidden, inner int) *mlp {
	up, down := l.gatedMLP(at, hidden, inner, false, asm.Kernels.SiLU)
	return &mlp{up, down}
}
