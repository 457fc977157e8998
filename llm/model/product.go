package model

import (
	"slices"

	"github.com/quire/quire/asm"
)

// maxBandRows keeps a band of inputs in the second-level cache while the weights stream by.
const maxBandRows = 96

// product is a projection being computed. Its pieces are a band of rows by half a panel,
// and a task is a range of those.
type product struct {
	pass *pass
	task func(worker, task int)
	// scratch has two panels' outputs for each worker.
	scratch [][2][maxBandRows * asm.TileLanes]float32

	bands []band
	division
	dst, x *buffer
	codes  *asm.Quantized // the rows of x, if any weights are quantized
	ending ending
	// firstHalf is where the columns of the phase begin. It is even, and 0 if there are several parts.
	firstHalf int
}

// ending is what a product does with its outputs.
type ending int

const (
	setting  ending = iota // writes them to dst
	adding                 // adds them to dst
	rounding               // leaves dst empty, and offers them to the next product as 8-bit integers
)

// endingFor returns the ending of a product whose outputs go to the next product alone.
func endingFor(nextNeedsFloats bool) ending {
	if nextNeedsFloats {
		return setting
	}
	return rounding
}

// band is a range of rows that are multiplied by the same weights.
type band struct {
	*projection
	first, rows int
}

// include adds rows to the next product, cut into even bands of whole tiles. It makes
// more bands than maxBandRows needs if there would be fewer than wantedPieces.
func (m *product) include(j *projection, first, rows, wantedPieces int) {
	if rows == 0 {
		return
	}
	for _, part := range j.parts {
		m.pass.work.add(part.weights, rows)
	}
	if j.gated != nil {
		m.pass.work.add(j.gated.weights, rows)
	}
	tileRows := asm.TileRows
	if j.quantized() {
		tileRows = asm.BatchRows
	}
	tiles := ceilDiv(rows, tileRows)
	bands := min(max(ceilDiv(rows, maxBandRows), ceilDiv(wantedPieces, j.halves())), tiles)
	for i := range bands {
		from, to := i*tiles/bands*tileRows, min((i+1)*tiles/bands*tileRows, rows)
		m.bands = append(m.bands, band{j, first + from, to - from})
	}
}

// includeAll includes all the step's rows.
func (m *product) includeAll(j *projection) {
	m.include(j, 0, m.pass.rows, piecesPerWorker*m.pass.step.Workers())
}

func (w *Work) add(m *asm.Matrix, rows int) {
	operations := 2 * int64(rows) * int64(m.In) * int64(m.Out)
	w.Bytes, w.Flops = w.Bytes+int64(len(m.Data)), w.Flops+operations
	if m.Coding != asm.Floats {
		w.IntegerOps += operations
	}
}

// start computes the rows that were included.
func (m *product) start(dst, x *buffer, e ending) {
	if len(m.bands) == 0 {
		return
	}
	p := m.pass
	m.prepare(x)
	if e == rounding {
		p.rounded.inner.Resize(m.rows(), dst.width)
	}
	m.computeColumns(dst, e, 0, m.bands[0].halves())
	if e == rounding {
		p.rounded.offer(dst, &p.rounded.inner)
	}
	m.bands = m.bands[:0]
}

// rows returns where the included rows end.
func (m *product) rows() int {
	last := m.bands[len(m.bands)-1]
	return last.first + last.rows
}

// prepare rounds the inputs as the included weights need them.
func (m *product) prepare(x *buffer) {
	m.x = x
	if slices.ContainsFunc(m.bands, band.paired) {
		m.pass.pair(x, m.rows())
	}
	if slices.ContainsFunc(m.bands, band.quantized) {
		m.codes = m.pass.round(x, m.rows())
	}
}

// computeColumns runs the phase for a range of half panels. The first of them goes to the start of dst's rows.
func (m *product) computeColumns(dst *buffer, e ending, firstHalf, halves int) {
	m.scratch = resized(m.scratch, m.pass.step.Workers())
	m.dst, m.ending, m.firstHalf = dst, e, firstHalf
	m.pass.parallel(m.divide(m.bands, halves, len(m.scratch)), m.task)
}

func (m *product) run(worker, task int) {
	for piece, end := m.piecesOf(task); piece < end; {
		piece += m.compute(worker, m.bands[piece/m.halves], m.firstHalf+piece%m.halves, end-piece)
	}
}

// compute computes a band's outputs in a half panel, or in the whole panel if the task has both its halves left.
// It returns how many pieces that was.
func (m *product) compute(worker int, b band, half, piecesLeft int) (pieces int) {
	parts, column := b.parts, -m.firstHalf*asm.HalfLanes
	for ; half >= parts[0].halves(); parts = parts[1:] {
		half, column = half-parts[0].halves(), column+parts[0].weights.Out
	}
	pieces = min(piecesLeft, 2-half%2, parts[0].halves()-half)
	part := asm.Part{Panel: half / 2, From: half % 2 * asm.HalfLanes, To: (half%2 + pieces) * asm.HalfLanes}
	column += half * asm.HalfLanes
	width := min(pieces*asm.HalfLanes, parts[0].weights.Out-half*asm.HalfLanes)

	k := m.pass.kernels
	outputs, gates := m.scratch[worker][0][:b.rows*asm.TileLanes], m.scratch[worker][1][:b.rows*asm.TileLanes]
	m.multiply(outputs, &parts[0], b, part)
	if b.activation != nil {
		b.activation(k, outputs)
	}
	if b.gated != nil {
		m.multiply(gates, b.gated, b, part)
		if b.gatedActivation != nil {
			b.gatedActivation(k, gates)
		}
		k.Mul(outputs, gates)
	}
	m.end(b, outputs, column, width)
	return pieces
}

// multiply applies a part of a layer to a band's inputs.
func (m *product) multiply(dst []float32, l *linear, b band, part asm.Part) {
	k := m.pass.kernels
	switch pairs := &m.pass.rounded.pairs; {
	case l.quantized():
		k.MultiplyQuantized(dst, m.codes, b.first, b.rows, l.weights, part)
	case l.paired():
		k.MultiplyPart(dst, pairs.data[b.first*pairs.width:], b.rows, l.weights, part)
	default:
		k.MultiplyPart(dst, m.x.data[b.first*m.x.width:], b.rows, l.weights, part)
	}
	if l.bias != nil {
		bias := l.bias[part.Panel*asm.TileLanes+part.From:]
		bias = bias[:min(len(bias), part.To-part.From)]
		for r := range b.rows {
			k.Add(dst[r*asm.TileLanes:][:len(bias)], bias)
		}
	}
}

// end takes a band's outputs to some columns of the destination.
func (m *product) end(b band, outputs []float32, column, width int) {
	k := m.pass.kernels
	if m.ending == rounding {
		for at := 0; at < width; at += asm.GroupSize {
			k.QuantizeGroup(&m.pass.rounded.inner, (column+at)/asm.GroupSize, b.first, b.rows, outputs[at:])
		}
		return
	}
	for r := range b.rows {
		dst := m.dst.row(b.first + r)[column:][:width]
		if m.ending == adding {
			k.Add(dst, outputs[r*asm.TileLanes:])
		} else {
			copy(dst, outputs[r*asm.TileLanes:])
		}
	}
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
