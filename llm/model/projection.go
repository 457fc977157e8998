package model

import (
	"slices"

	"github.com/quire/quire/asm"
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
// activation(parts, side by side) × gated.
type projection struct {
	parts      []linear
	activation func(asm.Kernels, []float32) // optional
	gated      *linear                      // optional, with a single part
}

func project(parts ...linear) projection { return projection{parts: parts} }

func projectGated(activation func(asm.Kernels, []float32), gate, gated linear) projection {
	return projection{parts: []linear{gate}, activation: activation, gated: &gated}
}

func (j *projection) size() (panels, width int) {
	for _, part := range j.parts {
		panels, width = panels+part.weights.Panels(), width+part.weights.Out
	}
	return panels, width
}

func (j *projection) quantized() bool {
	return j.gated != nil && j.gated.quantized() || slices.ContainsFunc(j.parts, func(l linear) bool { return l.quantized() })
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

const (
	// maxBandRows keeps a band of inputs in the second-level cache while the weights stream by.
	maxBandRows = 16 * asm.TileRows
	// spansPerWorker trades balance against long runs of consecutive weights.
	spansPerWorker = 1
)

// product is a projection being computed. A task is a band of rows by a span of panels.
type product struct {
	pass *pass
	task func(worker, task int)
	// scratch has two panels' outputs for each worker.
	scratch [][2][maxBandRows * asm.TileLanes]float32

	bands         []band
	dst           *buffer
	x             inputs
	add           bool
	panels, spans int
}

// inputs is the rows of a product, also as integers if any of its weights are.
type inputs struct {
	*buffer
	quantized asm.Quantized
}

func (x *inputs) apply(p *pass, row int) { p.kernels.Quantize(&x.quantized, row, x.row(row)) }

// band is rows that meet the same weights.
type band struct {
	*projection
	first, rows int
}

// include adds rows to the next product, cut into even bands of whole tiles.
func (m *product) include(j *projection, first, rows int) {
	if rows == 0 {
		return
	}
	for _, part := range j.parts {
		m.pass.work.add(part.weights, rows)
	}
	if j.gated != nil {
		m.pass.work.add(j.gated.weights, rows)
	}
	bandRows := ceilDiv(rows, ceilDiv(rows, maxBandRows)*asm.TileRows) * asm.TileRows
	for done := 0; done < rows; done += bandRows {
		m.bands = append(m.bands, band{j, first + done, min(bandRows, rows-done)})
	}
}

func (w *Work) add(m *asm.Matrix, rows int) {
	w.Bytes, w.Flops = w.Bytes+int64(len(m.Data)), w.Flops+2*int64(rows)*int64(m.In)*int64(m.Out)
}

// start computes the rows that were included.
func (m *product) start(dst, x *buffer, add bool) {
	if len(m.bands) == 0 {
		return
	}
	workers := m.pass.step.Workers()
	if len(m.scratch) < workers {
		m.scratch = make([][2][maxBandRows * asm.TileLanes]float32, workers)
	}
	m.dst, m.x.buffer, m.add = dst, x, add
	if slices.ContainsFunc(m.bands, band.quantized) {
		last := m.bands[len(m.bands)-1]
		m.x.quantized.Resize(last.first+last.rows, x.width)
		m.pass.eachOf(last.first+last.rows, &m.x)
	}
	m.panels, _ = m.bands[0].size()
	if m.spans = m.panels; m.pass.rows <= asm.TileRows && m.panels >= spansPerWorker*workers {
		m.spans = spansPerWorker * workers
	}
	m.pass.parallel(len(m.bands)*m.spans, m.task)
	m.bands = m.bands[:0]
}

func (m *product) run(worker, task int) {
	span := task % m.spans
	for panel := span * m.panels / m.spans; panel < (span+1)*m.panels/m.spans; panel++ {
		m.compute(worker, m.bands[task/m.spans], panel)
	}
}

func (m *product) compute(worker int, b band, panel int) {
	first, rows := b.first, b.rows
	parts, column := b.parts, 0
	for ; panel >= parts[0].weights.Panels(); parts = parts[1:] {
		panel, column = panel-parts[0].weights.Panels(), column+parts[0].weights.Out
	}
	k, width := m.pass.kernels, parts[0].weights.Width(panel)
	outputs, gates := m.scratch[worker][0][:], m.scratch[worker][1][:]

	parts[0].apply(k, outputs, &m.x, first, rows, panel)
	if b.activation != nil {
		b.activation(k, outputs[:rows*asm.TileLanes])
	}
	if b.gated != nil {
		b.gated.apply(k, gates, &m.x, first, rows, panel)
		k.Mul(outputs[:rows*asm.TileLanes], gates)
	}
	for r := range rows {
		dst := m.dst.row(first + r)[column+panel*asm.TileLanes:][:width]
		if m.add {
			k.Add(dst, outputs[r*asm.TileLanes:])
		} else {
			copy(dst, outputs[r*asm.TileLanes:])
		}
	}
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
