package model

import "github.com/quire/quire/messages"

// hybrid is Llama with a choice of blocks in each layer.
type hybrid struct {
	rope      *rope // nil if attention takes no account of positions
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

func (m *hybrid) forward(p *pass) {
	p.embed(&m.embedding)
	if m.rope != nil {
		p.computeAngles(m.rope)
	}
	for i := range m.layers {
		l := &m.layers[i]
		l.mixer.mix(p, i, p.norm(&l.mixerNorm))
		p.narrowAfter(i, len(m.layers))
		l.feedForward.feed(p, p.norm(&l.feedForwardNorm))
	}
	p.unembed(&m.finalNorm, &m.head)
}
