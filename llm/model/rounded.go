package model

import "github.com/quire/quire/asm"

// rounded is the inputs of a quantized product, as 8-bit integers. A phase that makes such inputs may round
// them while they are in its processor's cache, which saves the product a phase.
type rounded struct {
	codes asm.Quantized
	of    *buffer       // whose rows the phase before has left in codes, or nil
	next  asm.Quantized // for a product that rounds its outputs while it reads codes

	pairs buffer // the inputs of a product in bf16 instead

	wanted bool    // the model has quantized weights
	x      *buffer // that a phase is rounding
}

// round has the first rows of x in p.rounded.codes.
func (p *pass) round(x *buffer, rows int) {
	if r := &p.rounded; r.of != x {
		r.x = x
		r.codes.Resize(rows, x.width)
		p.eachOf(rows, r)
	}
}

func (r *rounded) apply(p *pass, row int) { p.kernels.Quantize(&r.codes, row, r.x.row(row)) }

// pair has the first rows of x in p.rounded.pairs.
func (p *pass) pair(x *buffer, rows int) {
	r := &p.rounded
	r.x = x
	r.pairs.resize(rows, x.width/2)
	p.eachOf(rows, (*pairing)(r))
}

type pairing rounded

func (r *pairing) apply(p *pass, row int) { p.kernels.Pair(r.pairs.row(row), r.x.row(row)) }

// advance makes a product's outputs the next one's inputs.
func (r *rounded) advance(outputs *buffer) { r.codes, r.next, r.of = r.next, r.codes, outputs }
