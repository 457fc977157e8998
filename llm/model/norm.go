package model

import (
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/weights"
	"github.com/quire/quire/messages"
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

// times returns the norm with its outputs multiplied by a factor. It must have no bias.
func (n norm) times(factor float64) norm {
	scaled := norm{gain: make([]float32, len(n.gain)), epsilon: n.epsilon}
	for i, gain := range n.gain {
		scaled.gain[i] = float32(float64(gain) * factor)
	}
	return scaled
}

// norm returns the normalized residual stream, which it also rounds if the model's products may want that.
func (p *pass) norm(n *norm) *buffer {
	p.normalize = normalize{norm: n, dst: p.normed.from(0), x: p.x.from(0), pieces: 1}
	if !p.rounded.wanted || p.x.width%asm.GroupSize != 0 {
		p.eachRow(&p.normalize)
		return &p.normed
	}
	p.rounded.codes.Resize(p.rows, p.x.width)
	p.normalize.codes = &p.rounded.codes
	p.eachRow(&p.normalize)
	p.rounded.offer(&p.normed, &p.rounded.codes)
	return &p.normed
}

func (p *pass) normInPlace(n *norm, x *buffer) *buffer {
	p.normEach(n, x.from(0), x.from(0), 1)
	return x
}

// normEach normalizes a number of pieces, such as heads, at the front of each row.
func (p *pass) normEach(n *norm, dst, x messages.Rows, pieces int) {
	p.normalize = normalize{norm: n, dst: dst, x: x, pieces: pieces}
	p.eachRow(&p.normalize)
}

type normalize struct {
	*norm
	dst, x messages.Rows
	pieces int
	codes  *asm.Quantized // optional; gets the rows of dst too
}

func (n *normalize) apply(p *pass, row int) {
	dst, x, size := n.dst.Data[row*n.dst.Stride:], n.x.Data[row*n.x.Stride:], len(n.gain)
	for piece := range n.pieces {
		n.normalize(p.kernels, dst[piece*size:][:size], x[piece*size:][:size])
	}
	if n.codes != nil {
		p.kernels.Quantize(n.codes, row, dst)
	}
}

// addNormedProjection is addProjection with a norm before the sum. It overwrites p.normed.
func (p *pass) addNormedProjection(n *norm, j *projection, x *buffer) {
	p.addNormed(n, p.project(&p.normed, j, x))
}

// addNormed normalizes x in place, and adds it to the residual stream.
func (p *pass) addNormed(n *norm, x *buffer) {
	p.normedSum = normedSum{n, x}
	p.eachRow(&p.normedSum)
}

type normedSum struct {
	*norm
	x *buffer
}

func (s *normedSum) apply(p *pass, row int) {
	s.normalize(p.kernels, s.x.row(row), s.x.row(row))
	p.kernels.Add(p.x.row(row), s.x.row(row))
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
