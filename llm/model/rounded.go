package model

import "github.com/quire/quire/asm"

// rounded is the inputs of a quantized product, as 8-bit integers. A phase that makes such inputs may round
// them while they are in its processor's cache, which saves the product a phase.
type rounded struct {
	codes asm.Quantized
	inner asm.Quantized // the outputs of a product that rounds them while it reads codes
	pairs buffer        // the inputs of a product in bf16 instead

	// The last phase has left the rows of source in ready. The next phase forgets that, as it may change them.
	source *buffer
	ready  *asm.Quantized

	wanted bool    // the model has quantized weights
	x      *buffer // that a phase is rounding
}

// offer tells the next product that a buffer's rows are rounded already.
func (r *rounded) offer(source *buffer, ready *asm.Quantized) { r.source, r.ready = source, ready }

// round returns the first rows of x as 8-bit integers.
func (p *pass) round(x *buffer, rows int) *asm.Quantized {
	r := &p.rounded
	if r.source == x {
		return r.ready
	}
	r.x = x
	r.codes.Resize(rows, x.width)
	p.eachOf(rows, r)
	return &r.codes
}

func (r *rounded) apply(p *pass, row int) { p.kernels.Quantize(&r.codes, row, r.x.row(row)) }

// pair rounds the first rows of x to bf16, into p.rounded.pairs.
func (p *pass) pair(x *buffer, rows int) {
	r := &p.rounded
	r.x = x
	r.pairs.resize(rows, x.width/2)
	p.eachOf(rows, (*pairing)(r))
}

type pairing rounded

func (r *pairing) apply(p *pass, row int) { p.kernels.Pair(r.pairs.row(row), r.x.row(row)) }
