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

// apply computes one panel of the outputs for some rows.
func (l *linear) apply(k asm.Kernels, dst []float32, x *inputs, first, rows, panel int) {
	const stride = asm.TileLanes
	if l.quantized() {
		k.MultiplyQuantized(dst, stride, &x.quantized, first, rows, l.weights, panel)
	} else {
		k.Multiply(dst, stride, x.data[first*x.width:], rows, l.weights, panel)
	}
	for r := 0; l.bias != nil && r < rows; r++ {
		k.Add(dst[r*stride:][:l.weights.Width(panel)], l.bias[panel*asm.TileLanes:])
	}
}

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

func (j *projection) size() (panels, width int) {
	for _, part := range j.parts {
		panels, width = panels+part.weights.Panels(), width+part.weights.Out
	}
	return panels, width
}

func (j *projection) quantized() bool {
	return j.gated != nil && j.gated.quantized() ||
		slices.ContainsFunc(j.parts, func(l linear) bool { return l.quantized() })
}

// project sets dst to the projection of x.
func (p *pass) project(dst *buffer, j *projection, x *buffer) *buffer {
	_, width := j.size()
	dst.resize(p.rows, width)
	p.product.include(j, 0, p.rows)
	p.product.start(dst, x, false)
	return dst
}

// addProjection adds the projection of x to the residual stream.
func (p *pass) addProjection(j *projection, x *buffer) {
	p.product.include(j, 0, p.rows)
	p.product.start(&p.x, x, true)
}

// projectEach is project with a projection for each group of rows, all of one
// shape. Group i is the rows from bounds[i] up to bounds[i+1].
func (p *pass) projectEach(dst *buffer, each []projection, bounds []int, x *buffer) *buffer {
	_, width := each[0].size()
	rows := bounds[len(each)]
	dst.resize(rows, width)
	p.product.bands = slices.Grow(p.product.bands, rows) // enough however they are grouped
	for i := range each {
		p.product.include(&each[i], bounds[i], bounds[i+1]-bounds[i])
	}
	p.product.start(dst, x, false)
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
