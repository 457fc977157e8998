package asm

import (
	"unsafe"

	"github.com/quire/quire/internal/race"
)

// Matrix holds weights from In inputs to Out outputs, packed for the tile kernel. A panel is
// TileLanes consecutive outputs, in 4 strips of 16. The layout is [4 strips][Panels()][In][16],
// so going through the panels reads four streams, which memory delivers faster than one.
// The codes of a quantized matrix lie in such strips too.
type Matrix struct {
	Type    Type // of floats
	Coding  Coding
	Paired  bool // its Type is BF16, In is even, and its inputs come from Kernels.Pair
	In, Out int
	Data    []byte // Bytes() long, zero before it is packed
}

// Panels returns the number of panels. The last may be partly padding.
func (m *Matrix) Panels() int { return (m.Out + TileLanes - 1) / TileLanes }

// Bytes returns the length that Data must have.
func (m *Matrix) Bytes() int {
	return m.Panels() * (tileStrips*m.stripBytes() + formats[m.Coding].scaleBytes(m.In/GroupSize))
}

// Width returns the number of outputs in a panel.
func (m *Matrix) Width(panel int) int { return min(TileLanes, m.Out-panel*TileLanes) }

// element describes the matrix as the tile kernel sees it, to which a pair of bf16 is one float32.
// Depth is the number of elements that an output has.
func (m *Matrix) element() (typ Type, depth int) {
	if m.Paired {
		return F32, m.In / 2
	}
	return m.Type, m.In
}

func (m *Matrix) stride() int {
	typ, _ := m.element()
	return stripLanes * typ.Size()
}

// stripBytes returns the size of one strip of one panel.
func (m *Matrix) stripBytes() int {
	if m.Coding != Floats {
		return m.In / GroupSize * formats[m.Coding].bits * planeBytes
	}
	return m.In * stripLanes * m.Type.Size()
}

// strip returns the strip that holds an output's weights.
func (m *Matrix) strip(out int) []byte {
	size := m.stripBytes()
	return m.Data[(out/stripLanes%tileStrips*m.Panels()+out/TileLanes)*size:][:size]
}

// scales returns the scales of one panel of a quantized matrix. They follow all the strips.
func (m *Matrix) scales(panel int) []byte {
	size := formats[m.Coding].scaleBytes(m.In / GroupSize)
	return m.Data[tileStrips*m.Panels()*m.stripBytes()+panel*size:][:size]
}

func (m *Matrix) column(out int) []byte { return m.strip(out)[out%stripLanes*m.stride()/stripLanes:] }

// ClearPanel zeroes a panel of floats in reused memory. Garbage in its padding
// could be subnormal, which is slow to multiply.
func (m *Matrix) ClearPanel(panel int) {
	for s := range tileStrips {
		clear(m.strip(panel*TileLanes + s*stripLanes))
	}
}

// PackPanel fills one panel from its outputs' weights, stored as [Width(panel)][In].
func (m *Matrix) PackPanel(panel int, stored []byte) {
	for lane := 0; lane < m.Width(panel); lane += stripLanes {
		rows := min(stripLanes, m.Width(panel)-lane)
		transpose(m.Type, m.strip(panel*TileLanes+lane), stripLanes, stored[lane*m.In*m.Type.Size():], m.In, rows, m.In)
	}
}

// PackInput fills in one input's weights, stored as [Out].
func (m *Matrix) PackInput(in int, stored []byte) {
	for out := 0; out < m.Out; out += stripLanes {
		copy(m.strip(out)[in*m.stride():], stored[out*m.Type.Size():][:min(stripLanes, m.Out-out)*m.Type.Size()])
	}
}

// PackGroups fills in one output's weights of a quantized matrix, from group number first on. In the codings
// with Factors, each 8 groups must have the same Scale and Base.
func (m *Matrix) PackGroups(out, first int, groups []Group) {
	strip, scales := m.strip(out), m.scales(out/TileLanes)
	for i := range groups {
		formats[m.Coding].write(strip, scales, out%TileLanes, first+i, &groups[i])
	}
}

// Pack rounds one output's In weights to the matrix's type, and fills them in.
func (k Kernels) Pack(m *Matrix, out int, weights []float32) {
	var stored [256]uint32
	for at := 0; at < m.In; at += len(stored) {
		n := min(len(stored), m.In-at)
		k.Narrow(as[byte](stored[:]), weights[at:at+n], m.Type)
		transpose(m.Type, m.column(out)[at*m.stride():], stripLanes, as[byte](stored[:]), 0, 1, n)
	}
}

// Unpack sets dst to the In weights of one output, so that tied embeddings
// need no second copy.
func (k Kernels) Unpack(dst []float32, m *Matrix, out int) {
	if m.Coding != Floats {
		strip, scales := m.strip(out), m.scales(out/TileLanes)
		for i := range m.In / GroupSize {
			g := formats[m.Coding].read(strip, scales, out%TileLanes, i)
			m.Coding.Weights(dst[i*GroupSize:], &g)
		}
		return
	}
	var stored [256]uint32
	typ, depth := m.element()
	for at := 0; at < depth; at += len(stored) {
		n := min(len(stored), depth-at)
		transpose(typ, as[byte](stored[:]), 0, m.column(out)[at*m.stride():], stripLanes, n, 1)
		k.Widen(dst[at*m.In/depth:][:n*m.In/depth], as[byte](stored[:]), m.Type)
	}
}

// HalfLanes is the width of half a panel, which is the least that can be computed alone.
const HalfLanes = TileLanes / 2

// Part is the lanes of a panel from From up to To: all of them, or one half. A lane gets the same bits in either.
type Part struct{ Panel, From, To int }

// Whole returns all of a panel.
func Whole(panel int) Part { return Part{panel, 0, TileLanes} }

func (p Part) check(m *Matrix) {
	whole, half := p.From == 0 && p.To == TileLanes, p.To == p.From+HalfLanes && (p.From == 0 || p.To == TileLanes)
	if !whole && !half || p.Panel < 0 || p.Panel >= m.Panels() {
		panic("asm: a part is a panel of the matrix, or half of one")
	}
}

// Multiply computes one panel's outputs for rows of inputs, m.In apart in x, or half that if it is paired.
// Row r goes to dst[r·stride:][:m.Width(panel)].
func (k Kernels) Multiply(dst []float32, stride int, x []float32, rows int, m *Matrix, panel int) {
	width := m.Width(panel)
	if width == TileLanes {
		k.multiply(dst, stride, x, rows, m, Whole(panel))
		return
	}
	var padded [TileRows * TileLanes]float32
	_, depth := m.element()
	for first := 0; first < rows; first += TileRows {
		n := min(TileRows, rows-first)
		k.multiply(padded[:], TileLanes, x[first*depth:], n, m, Whole(panel))
		copyRows(dst[first*stride:], stride, padded[:], n, width)
	}
}

// MultiplyPart is Multiply into a buffer of [rows][TileLanes]. The part's outputs come first in each
// row, and the rest becomes garbage.
func (k Kernels) MultiplyPart(dst, x []float32, rows int, m *Matrix, part Part) {
	k.multiply(dst, TileLanes, x, rows, m, part)
}

// copyRows copies the first columns of a panel's outputs.
func copyRows(dst []float32, stride int, padded []float32, rows, width int) {
	for r := range rows {
		copy(dst[r*stride:][:width], padded[r*TileLanes:])
	}
}

// chunkDepth is how many inputs of a panel are taken at a time.
const chunkDepth = 128

// multiply takes the panel in chunks that stay in the L1 cache while every row
// is multiplied by them. Meanwhile it prefetches the next chunk.
func (k Kernels) multiply(dst []float32, stride int, x []float32, rows int, m *Matrix, part Part) {
	if m.Coding != Floats {
		panic("asm: a quantized matrix needs quantized inputs")
	}
	part.check(m)
	typ, depth := m.element()
	race.Read(x[:rows*depth])
	t := tile{aStride: 4 * depth, bStride: m.stride(), cStride: 4 * stride, cStrip: 4 * stripLanes}
	t.spareStrips = tileStrips - (part.To-part.From)/stripLanes
	var strips [tileStrips]unsafe.Pointer
	for s := range strips {
		lane := part.From + s*stripLanes%(part.To-part.From)
		strips[s] = span(m.strip(part.Panel*TileLanes+lane), 0, depth*t.bStride)
	}
	chunk := chunkDepth * depth / m.In
	var ahead streams
	pace := paceFor(typ, tileStrips-t.spareStrips, (rows+TileRows-1)/TileRows)
	for i := range ahead.starts {
		ahead.starts[i] = uintptr(strips[i*(tileStrips-t.spareStrips)/streamCount])
	}
	for at := 0; at < depth; at += chunk {
		runs := [1]run{{first: at, depth: min(chunk, depth-at)}}
		for s, strip := range strips {
			runs[0].strips[s] = unsafe.Add(strip, at*t.bStride)
		}
		ahead.cursor, ahead.pace = (at+chunk)*t.bStride, pace
		for first := 0; first < rows; first += TileRows {
			if first == prefetchingTiles*TileRows {
				ahead.pace = 0
			}
			t.rows, t.resume = min(TileRows, rows-first), at > 0
			t.a = grid(x[first*depth:], t.rows, depth, depth)
			t.c = grid(dst[first*stride:], t.rows, TileLanes, stride)
			if m.Paired {
				k.tilePairs(&t, runs[:], &ahead)
			} else {
				k.tile(m.Type, &t, runs[:], &ahead)
			}
		}
	}
	for r := 0; race.Enabled && r < rows; r++ {
		race.Write(dst[r*stride:][:TileLanes])
	}
}
