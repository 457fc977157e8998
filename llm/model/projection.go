package model

import (
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/weights"
)

// linear is a matrix and an optional bias.
type linear struct {
	weights *asm.Matrix
	bias    []float32
}

func (l *linear) quantized() bool { return l.weights.Coding != asm.Floats }

func (l *linear) paired() bool { return l.weights.Paired }

func (l *linear) halves() int { return ceilDiv(l.weights.Out, asm.HalfLanes) }

// projection is what one phase computes from one input:
// activation(parts, side by side) × gatedActivation(gated).
type projection struct {
	parts []linear
	gated *linear // optional, with a single part

	activation, gatedActivation activation // optional
}

// activation is a function of each number, applied in place.
type activation func(asm.Kernels, []float32)

func project(parts ...linear) projection { return projection{parts: parts} }

func projectGated(activate activation, gate, gated linear) projection {
	return projection{parts: []linear{gate}, activation: activate, gated: &gated}
}

func (j *projection) width() (width int) {
	for _, part := range j.parts {
		width += part.weights.Out
	}
	return width
}

// halves returns the number of half panels.
func (j *projection) halves() (halves int) {
	for _, part := range j.parts {
		halves += part.halves()
	}
	return halves
}

// anyLayer reports whether any part, or the gated layer, passes a test.
func (j *projection) anyLayer(is func(*linear) bool) bool {
	for i := range j.parts {
		if is(&j.parts[i]) {
			return true
		}
	}
	return j.gated != nil && is(j.gated)
}

func (j *projection) quantized() bool { return j.anyLayer((*linear).quantized) }

func (j *projection) paired() bool { return j.anyLayer((*linear).paired) }

// needsFloats reports whether 8-bit inputs alone will not do.
func (j *projection) needsFloats() bool {
	return j.anyLayer(func(l *linear) bool { return !l.quantized() })
}

// project sets dst to the projection of x.
func (p *pass) project(dst *buffer, j *projection, x *buffer) *buffer {
	p.product.includeAll(j)
	return p.setOutputs(dst, p.rows, j.width(), x, setting)
}

// projectInner returns up's projection of x, for down alone to take next. Up has a single part.
func (p *pass) projectInner(up, down *projection, x *buffer) *buffer {
	p.product.includeAll(up)
	return p.setOutputs(&p.inner, p.rows, up.width(), x, endingFor(down.needsFloats()))
}

// addProjection adds the projection of x to the residual stream.
func (p *pass) addProjection(j *projection, x *buffer) {
	p.product.includeAll(j)
	p.product.start(&p.x, x, adding)
}

// projectEach is project with a projection for each group of rows, all of one
// shape. Group i is the rows from bounds[i] up to bounds[i+1].
func (p *pass) projectEach(dst *buffer, each []projection, bounds []int, x *buffer, e ending) *buffer {
	p.includeEach(each, bounds)
	return p.setOutputs(dst, bounds[len(each)], each[0].width(), x, e)
}

func (p *pass) includeEach(each []projection, bounds []int) {
	rows := bounds[len(each)]
	p.product.bands = slices.Grow(p.product.bands, rows) // enough however they are grouped
	p.product.before = slices.Grow(p.product.before[:0], rows+1)
	for i := range each {
		p.product.include(&each[i], bounds[i], bounds[i+1]-bounds[i], 0)
	}
}

// sliceFloats is the most outputs that projectEachInSlices holds at once, unless one panel has more.
const sliceFloats = 1 << 20

// projectEachInSlices is projectEach for projections of a single part, a few columns at a time. It calls use
// whenever dst has the next, with the number of the first.
func (p *pass) projectEachInSlices(dst *buffer, each []projection, bounds []int, x *buffer, use func(column int)) {
	rows, width := bounds[len(each)], each[0].width()
	if rows == 0 {
		return
	}
	p.includeEach(each, bounds)
	p.product.prepare(x)
	room := min(rows*width, max(sliceFloats, rows*asm.TileLanes))
	dst.data = resized(dst.data, room) // enough for any fewer rows too
	step := width
	if rows*width > room {
		step = room / rows / asm.TileLanes * asm.TileLanes
	}
	for column := 0; column < width; column += step {
		dst.resize(rows, min(step, width-column))
		p.product.computeColumns(dst, setting, column/asm.HalfLanes, ceilDiv(dst.width, asm.HalfLanes))
		use(column)
	}
	p.product.bands = p.product.bands[:0]
}

// setOutputs sizes dst, and runs the product that has been set up.
func (p *pass) setOutputs(dst *buffer, rows, width int, x *buffer, e ending) *buffer {
	if e == rounding {
		rows = 0
	}
	dst.resize(rows, width)
	p.product.start(dst, x, e)
	return dst
}

func (l *loader) linear(name string, out, in int, biased bool) linear {
	return linear{weights: l.matrix(name+".weight", out, in), bias: l.bias(name, out, biased)}
}

// exactLinear is linear for a small layer that is never quantized as it loads.
func (l *loader) exactLinear(name string, out, in int, biased bool) linear {
	return linear{weights: l.exactMatrix(name+".weight", out, in), bias: l.bias(name, out, biased)}
}

// bias loads a layer's bias, or returns nil if it has none.
func (l *loader) bias(name string, out int, expected bool) []float32 {
	if !l.source.HasBias(name, expected) {
		return nil
	}
	return l.vector(name+".bias", out)
}

// fusedLinears loads layers that transformers stores as one, and returns a layer for each part.
func (l *loader) fusedLinears(name string, in int, biased bool, fusion weights.Fusion) []linear {
	layers := make([]linear, len(fusion.Parts))
	for i, part := range l.parts(name+".weight", fusion, in) {
		layers[i] = l.unbiased(part)
	}
	if l.source.HasBias(name, biased) {
		for i, part := range l.parts(name+".bias", fusion) {
			layers[i].bias = l.floats(part)
		}
	}
	return layers
}

func (l *loader) unbiased(t weights.Tensor) linear {
	return linear{weights: l.packTensor(l.matrices.ByOutput, t.Rounded(l.roundings.layers))}
}
