package asm

import (
	"unsafe"

	"github.com/quire/quire/internal/race"
)

// Matrix holds weights from In inputs to Out outputs, packed for the tile
// kernel as [Panels()][In][TileLanes]: output channels run along the lanes. In a
// quantized matrix they do too.
type Matrix struct {
	Type    Type // of floats
	Coding  Coding
	In, Out int
	Data    []byte // Bytes() long, zero before it is packed
}

// Panels returns the number of panels. The last may be partly padding.
func (m *Matrix) Panels() int { return (m.Out + TileLanes - 1) / TileLanes }

// Bytes returns the length that Data must have.
func (m *Matrix) Bytes() int { return m.Panels() * m.panelBytes() }

// Width returns the number of outputs in a panel.
func (m *Matrix) Width(panel int) int { return min(TileLanes, m.Out-panel*TileLanes) }

func (m *Matrix) stride() int { return TileLanes * m.Type.Size() }

func (m *Matrix) panelBytes() int {
	if m.Coding != Floats {
		return formats[m.Coding].bytes(m.In / GroupSize)
	}
	return m.In * m.stride()
}

func (m *Matrix) panel(p int) []byte { return m.Data[p*m.panelBytes():][:m.panelBytes()] }

func (m *Matrix) column(out int) []byte {
	return m.panel(out / TileLanes)[out%TileLanes*m.Type.Size():]
}

// PackPanel fills one panel from its outputs' weights, stored as [Width(panel)][In].
func (m *Matrix) PackPanel(panel int, stored []byte) {
	transpose(m.Type, m.panel(panel), TileLanes, stored, m.In, m.Width(panel), m.In)
}

// PackInput fills in one input's weights, stored as [Out].
func (m *Matrix) PackInput(in int, stored []byte) {
	for p := range m.Panels() {
		copy(m.panel(p)[in*m.stride():], stored[p*m.stride():][:m.Width(p)*m.Type.Size()])
	}
}

// PackGroups fills in one output's weights of a quantized matrix. In the nested
// and halved codings, each 8 groups must have the same Scale and Base.
func (m *Matrix) PackGroups(out int, groups []Group) {
	panel := m.panel(out / TileLanes)
	for i := range m.In / GroupSize {
		formats[m.Coding].write(panel, out%TileLanes, i, &groups[i])
	}
}

// Pack rounds one output's In weights to the matrix's type, and fills them in.
func (k Kernels) Pack(m *Matrix, out int, weights []float32) {
	var stored [256]uint32
	for at := 0; at < m.In; at += len(stored) {
		n := min(len(stored), m.In-at)
		k.Narrow(as[byte](stored[:]), weights[at:at+n], m.Type)
		transpose(m.Type, m.column(out)[at*m.stride():], TileLanes, as[byte](stored[:]), 0, 1, n)
	}
}

// Unpack sets dst to the In weights of one output, so that tied embeddings
// need no second copy.
func (k Kernels) Unpack(dst []float32, m *Matrix, out int) {
	if m.Coding != Floats {
		for i := range m.In / GroupSize {
			g := formats[m.Coding].read(m.panel(out/TileLanes), out%TileLanes, i)
			m.Coding.Weights(dst[i*GroupSize:], &g)
		}
		return
	}
	var stored [256]uint32
	for at := 0; at < m.In; at += len(stored) {
		n := min(len(stored), m.In-at)
		transpose(m.Type, as[byte](stored[:]), 0, m.column(out)[at*m.stride():], TileLanes, n, 1)
		k.Widen(dst[at:at+n], as[byte](stored[:]), m.Type)
	}
}

// Multiply computes one panel's outputs for rows of inputs, m.In apart in x.
// Row r goes to dst[r·stride:][:m.Width(panel)].
func (k Kernels) Multiply(dst []float32, stride int, x []float32, rows int, m *Matrix, panel int) {
	if m.Coding != Floats {
		panic("asm: a quantized matrix needs quantized inputs")
	}
	weights, width := m.panel(panel), m.Width(panel)
	race.Read(x[:rows*m.In])
	if width == TileLanes {
		k.multiply(dst, stride, x, rows, m, weights)
		return
	}
	var padded [TileRows * TileLanes]float32
	for first := 0; first < rows; first += TileRows {
		n := min(TileRows, rows-first)
		k.multiply(padded[:], TileLanes, x[first*m.In:], n, m, weights)
		copyRows(dst[first*stride:], stride, padded[:], n, width)
	}
}

// copyRows copies the first columns of a panel's outputs.
func copyRows(dst []float32, stride int, padded []float32, rows, width int) {
	for r := range rows {
		copy(dst[r*stride:][:width], padded[r*TileLanes:])
	}
}

// chunkDepth is how many inputs of a panel are taken at a time.
const chunkDepth = 128

// multiply takes the panel in chunks that stay in the first-level cache while
// every row meets them. The first rows prefetch the chunk to come.
func (k Kernels) multiply(dst []float32, stride int, x []float32, rows int, m *Matrix, panel []byte) {
	t := tile{aStride: 4 * m.In, bStride: m.stride(), cStride: 4 * stride, cStrip: 4 * stripLanes}
	for at := 0; at < m.In; at += chunkDepth {
		runs := [1]run{{first: at, depth: min(chunkDepth, m.In-at)}}
		r, chunkBytes := &runs[0], runs[0].depth*t.bStride
		chunk := span(panel, at*t.bStride, chunkBytes)
		for s := range r.strips {
			r.strips[s] = unsafe.Add(chunk, s*t.bStride/tileStrips)
		}
		r.ahead = uintptr(chunk) + uintptr(chunkDepth*t.bStride)
		r.far = r.ahead
		for first := 0; first < rows; first += TileRows {
			t.rows, t.resume = min(TileRows, rows-first), at > 0
			t.a = grid(x[first*m.In:], t.rows, m.In, m.In)
			t.c = grid(dst[first*stride:], t.rows, TileLanes, stride)
			k.tile(m.Type, &t, runs[:])
		}
	}
	for r := 0; race.Enabled && r < rows; r++ {
		race.Write(dst[r*stride:][:TileLanes])
	}
}
