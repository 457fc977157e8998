package model

import "github.com/quire/quire/asm"

// linear is a matrix and an optional bias.
type linear struct {
	weights *asm.Matrix
	bias    []float32
}

// apply computes one panel of the outputs.
func (l *linear) apply(k asm.Kernels, dst []float32, stride int, x []float32, rows, panel int) {
	k.Multiply(dst, stride, x, rows, l.weights, panel)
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

func (j *projection) size() (panels, width int) {
	for _, part := range j.parts {
		panels, width = panels+part.weights.Panels(), width+part.weights.Out
	}
	return panels, width
}

// project sets dst to the projection of x.
func (p *pass) project(dst *buffer, j *projection, x *buffer) *buffer {
	_, width := j.size()
	dst.resize(p.rows, width)
	p.product.start(dst, j, x, false)
	return dst
}

// addProjection adds the projection of x to the residual stream.
func (p *pass) addProjection(j *projection, x *buffer) { p.product.start(&p.x, j, x, true) }

const (
	// maxBandRows keeps a band of inputs in the second-level cache while the weights stream by.
	maxBandRows = 16 * asm.TileRows
	// spansPerWorker trades balance against long runs of consecutive weights.
	spansPerWorker = 4
)

// product is a projection being computed. A task is a band of rows by a span of panels.
type product struct {
	pass *pass
	task func(worker, task int)
	// scratch has two panels' outputs for each worker.
	scratch [][2][maxBandRows * asm.TileLanes]float32

	*projection
	dst, x                  *buffer
	add                     bool
	bandRows, panels, spans int
}

func (m *product) start(dst *buffer, j *projection, x *buffer, add bool) {
	rows, workers := m.pass.rows, m.pass.step.Workers()
	if rows == 0 {
		return
	}
	if len(m.scratch) < workers {
		m.scratch = make([][2][maxBandRows * asm.TileLanes]float32, workers)
	}
	m.projection, m.dst, m.x, m.add = j, dst, x, add
	m.bandRows = ceilDiv(rows, ceilDiv(rows, maxBandRows)*asm.TileRows) * asm.TileRows
	m.panels, _ = j.size()
	if m.spans = m.panels; rows <= asm.TileRows && m.panels >= 2*spansPerWorker*workers {
		m.spans = spansPerWorker * workers
	}
	m.pass.parallel(ceilDiv(rows, m.bandRows)*m.spans, m.task)
}

func (m *product) run(worker, task int) {
	first, span := task/m.spans*m.bandRows, task%m.spans
	for panel := span * m.panels / m.spans; panel < (span+1)*m.panels/m.spans; panel++ {
		m.compute(worker, first, min(m.bandRows, m.pass.rows-first), panel)
	}
}

func (m *product) compute(worker, first, rows, panel int) {
	parts, column := m.parts, 0
	for ; panel >= parts[0].weights.Panels(); parts = parts[1:] {
		panel, column = panel-parts[0].weights.Panels(), column+parts[0].weights.Out
	}
	k, x, width := m.pass.kernels, m.x.data[first*m.x.width:], parts[0].weights.Width(panel)
	outputs, gates := m.scratch[worker][0][:], m.scratch[worker][1][:]

	parts[0].apply(k, outputs, asm.TileLanes, x, rows, panel)
	if m.activation != nil {
		m.activation(k, outputs[:rows*asm.TileLanes])
	}
	if m.gated != nil {
		m.gated.apply(k, gates, asm.TileLanes, x, rows, panel)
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
