package model

import (
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/weights"
)

// norm is an RMS norm, or with a bias a layer norm.
type norm struct {
	gain, bias []float32
	epsilon    float32
}

func (n *norm) normalize(k asm.Kernels, dst, x []float32) {
	if n.bias != nil {
		k.LayerNorm(dst, x, n.gain, n.bias, n.epsilon)
	} else {
		k.RMSNorm(dst, x, n.gain, n.epsilon)
	}
}

// norm returns the normalized residual stream.
func (p *pass) norm(n *norm) *buffer {
	p.normalize = normalize{n}
	p.eachRow(&p.normalize)
	return &p.normed
}

type normalize struct{ *norm }

func (n *normalize) apply(p *pass, row int) { n.normalize(p.kernels, p.normed.row(row), p.x.row(row)) }

// addNormedProjection is addProjection with a norm before the sum. It overwrites p.normed.
func (p *pass) addNormedProjection(n *norm, j *projection, x *buffer) {
	p.project(&p.normed, j, x)
	p.addNormed = addNormed{n}
	p.eachRow(&p.addNormed)
}

type addNormed struct{ *norm }

func (a *addNormed) apply(p *pass, row int) {
	a.normalize(p.kernels, p.normed.row(row), p.normed.row(row))
	p.kernels.Add(p.x.row(row), p.normed.row(row))
}

func (l *loader) rmsNorm(name string, size int, epsilon float64) norm {
	return norm{gain: l.vector(name+".weight", size), epsilon: float32(epsilon)}
}

// zeroCentredNorm loads an RMS norm whose gains are its weights plus 1.
func (l *loader) zeroCentredNorm(name string, size int, epsilon float64) norm {
	gains := l.vectorAs(weights.PlusOne, name+".weight", size)
	n := norm{gain: make([]float32, len(gains)), epsilon: float32(epsilon)}
	for i, gain := range gains {
		n.gain[i] = float32(gain)
	}
	return n
}
