package model

import (
	"slices"

	"github.com/quire/quire/asm"
)

const (
	// maxBandRows keeps a band of inputs in the second-level cache while the weights stream by.
	maxBandRows = 16 * asm.TileRows
	// leastTaskCost is the least work in a task, in bytes of weights: about 10 µs. Starting a task costs
	// about 1 µs, as its streams of memory start cold.
	leastTaskCost       = 256 << 10
	multiplyAddsPerByte = 2 // take as long as reading one byte of weights
)

// product is a projection being computed. Its pieces are a band of rows by a panel,
// and a task is a range of those.
type product struct {
	pass *pass
	task func(worker, task int)
	// scratch has two panels' outputs for each worker.
	scratch [][2][maxBandRows * asm.TileLanes]float32

	bands  []band
	dst    *buffer
	x      inputs
	add    bool
	panels int
	least  int // pieces in a task, unless there are too few
}

// inputs is the rows of a product, also as integers if any of its weights are.
type inputs struct {
	*buffer
	quantized asm.Quantized
}

func (x *inputs) apply(p *pass, row int) { p.kernels.Quantize(&x.quantized, row, x.row(row)) }

// band is a range of rows that are multiplied by the same weights.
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
	if len(m.scratch) != workers {
		m.scratch = make([][2][maxBandRows * asm.TileLanes]float32, workers)
	}
	m.dst, m.x.buffer, m.add = dst, x, add
	if slices.ContainsFunc(m.bands, band.quantized) {
		last := m.bands[len(m.bands)-1]
		m.x.quantized.Resize(last.first+last.rows, x.width)
		m.pass.eachOf(last.first+last.rows, &m.x)
	}
	m.panels, _ = m.bands[0].size()
	weights := m.bands[0].parts[0].weights
	panelBytes := len(weights.Data) / weights.Panels()
	multiplyAdds := m.bands[0].rows * x.width * asm.TileLanes
	m.least = ceilDiv(leastTaskCost, max(panelBytes, multiplyAdds/multiplyAddsPerByte))
	tasks := 0
	for left := len(m.bands) * m.panels; left > 0; left -= m.round(left) {
		tasks += min(len(m.scratch), m.round(left))
	}
	m.pass.parallel(tasks, m.task)
	m.bands = m.bands[:0]
}

// round returns how many of the pieces left go into the next tasks, one for each
// worker. Long ones first stream best, and short ones last end together.
func (m *product) round(left int) int {
	if left < 2*len(m.scratch)*m.least {
		return left
	}
	return left / 2
}

func (m *product) run(worker, task int) {
	all, first := len(m.bands)*m.panels, 0
	for ; task >= len(m.scratch); task -= len(m.scratch) {
		first += m.round(all - first)
	}
	pieces := m.round(all - first)
	tasks := min(len(m.scratch), pieces)
	// The caller has task 0 and starts first, so it takes any extra piece.
	for piece := first + ceilDiv(task*pieces, tasks); piece < first+ceilDiv((task+1)*pieces, tasks); piece++ {
		m.compute(worker, m.bands[piece/m.panels], piece%m.panels)
	}
}

func (m *product) compute(worker int, b band, panel int) {
	first, rows := b.first, b.rows
	parts, column := b.parts, 0
	for ; panel >= parts[0].weights.Panels(); parts = parts[1:] {
		panel, column = panel-parts[0].weights.Panels(), column+parts[0].weights.Out
	}
	k := m.pass.kernels
	width := parts[0].weights.Width(panel)
	outputs, gates := m.scratch[worker][0][:], m.scratch[worker][1][:]

	parts[0].apply(k, outputs, &m.x, first, rows, panel)
	if b.activation != nil {
		b.activation(k, outputs[:rows*asm.TileLanes])
	}
	if b.gated != nil {
		b.gated.apply(k, gates, &m.x, first, rows, panel)
		if b.gatedActivation != nil {
			b.gatedActivation(k, gates[:rows*asm.TileLanes])
		}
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
