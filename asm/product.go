package asm

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"github.com/quire/quire/internal/race"
)

// Quantized holds rows of inputs for a quantized Matrix, as 8-bit integers. A
// scale belongs to GroupSize inputs of one row, so no row affects another.
type Quantized struct {
	groups              []inputGroup // [width / GroupSize][stride]
	rows, stride, width int
}

// inputGroup stands for the inputs scale · codes.
type inputGroup struct {
	codes    [GroupSize]int8 // from −127 to 127
	scale    float32
	sum      float32 // of the codes
	halfSums [2]float32
	// NEON does without these.
	total     float32 // scale · sum
	offset    int32   // −128 · sum, which corrects for reading 8-bit weights as unsigned
	negatives int32   // the sum of the negative codes' magnitudes, which corrects for inverting 8-bit weights
	_         int32   // A group fills a cache line.
}

// QuantizedBytes returns the size of a row of Quantized.
func QuantizedBytes(width int) int { return width / GroupSize * int(unsafe.Sizeof(inputGroup{})) }

// Resize makes room for rows of a width that GroupSize divides, reusing memory.
func (q *Quantized) Resize(rows, width int) {
	if width%GroupSize != 0 || width <= 0 {
		panic("asm: quantized inputs come in whole groups")
	}
	q.rows, q.width = rows, width
	q.stride = rows | 1 // An odd stride spreads a row over the cache's sets.
	n := q.stride * width / GroupSize
	q.groups = slices.Grow(q.groups[:0], n)[:n]
}

// Quantize sets a row of q to x. Different rows may be set at the same time.
func (k Kernels) Quantize(q *Quantized, row int, x []float32) {
	_ = q.groups[:q.rows][row]
	k.quantize(q.groups[row:], q.stride, read(x, q.width), GroupSize)
	for at := row; race.Enabled && at < len(q.groups); at += q.stride {
		race.Write(q.groups[at : at+1])
	}
}

// QuantizeGroup sets one group of the rows [first, first+rows) of q. Their numbers are TileLanes apart in x, as a
// product leaves them. Different groups may be set at the same time.
func (k Kernels) QuantizeGroup(q *Quantized, group, first, rows int, x []float32) {
	if group >= q.width/GroupSize || first < 0 || rows < 1 || rows > q.rows-first {
		panic("asm: the quantized inputs have no such group or rows")
	}
	groups := q.groups[group*q.stride+first:][:rows]
	k.quantize(written(groups), 1, read(x, (rows-1)*TileLanes+GroupSize), TileLanes)
}

// BatchRows is a number of rows that fills whole tiles of a quantized product, on every tier.
const BatchRows = 8

// productRows is the most rows whose sums stay in the first-level cache.
const productRows = 48

// MultiplyQuantized is MultiplyPart for a quantized matrix. Its inputs are the rows [first, first+rows) of x.
func (k Kernels) MultiplyQuantized(dst []float32, x *Quantized, first, rows int, m *Matrix, part Part) {
	if m.Coding == Floats || m.In != x.width || first < 0 || rows < 0 || rows > x.rows-first {
		panic("asm: the matrix and the quantized inputs do not fit")
	}
	part.check(m)
	clear(written(read(dst, rows*TileLanes)))
	p := product{format: formats[m.Coding], coding: m.Coding, from: part.From, to: part.To}
	p.xStride, p.lessZero = x.stride*int(unsafe.Sizeof(inputGroup{})), -float32(p.zero)
	groups := m.In / GroupSize
	stripBytes, scaleBytes := groups*p.bits*planeBytes, p.scaleBytes(groups)
	p.stripStride = m.Panels() * stripBytes
	strip, scales := m.Data[part.Panel*stripBytes:], m.Data[tileStrips*p.stripStride+part.Panel*scaleBytes:]
	_ = scales[scaleBytes-1]

	for done := 0; done < rows; done += p.rows {
		p.rows = min(productRows, rows-done)
		batched := k.batched(&p)
		p.rows, p.batched = cmp.Or(batched, p.rows), batched > 0
		p.c = unsafe.Pointer(&dst[done*TileLanes])
		perCall := nestGroups
		if p.headerBytes == 0 { // Without nests, a call takes more groups when it has fewer rows.
			perCall *= productRows / p.rows
		}
		for group := 0; group < groups; group += perCall {
			p.groups, p.x = min(perCall, groups-group), &x.groups[group*x.stride+first+done]
			p.planes = unsafe.Pointer(&strip[group*p.bits*planeBytes])
			p.nest = unsafe.Pointer(&scales[p.scaleBytes(group)])
			k.product(&p)
		}
	}
	for at := first; race.Enabled && at < len(x.groups); at += x.stride {
		race.Read(x.groups[at:][:rows])
	}
}

// product holds the arguments of productGo. Strides are in bytes.
type product struct {
	format
	planes      unsafe.Pointer // of the first group in the first strip; the kernel may move it
	stripStride int
	nest        unsafe.Pointer // the scales from the first group's nest on
	groups      int            // at least 1; all in the nest, if the format has a header
	x           *inputGroup    // of the first group and row; the other rows' follow
	xStride     int            // from group to group
	from, to    int            // lanes
	c           unsafe.Pointer // [rows][TileLanes]float32, which begin with the lane from
	rows        int            // at least 1
	lessZero    float32        // −zero
	coding      Coding         // of the weights
	batched     bool           // the rows go in whole tiles, which changes no bit
}

// productGo adds the products with some groups of a panel to c, group by group.
// Within a group the sums are integers, and so exact in any order.
func productGo(p *product) {
	nest := unsafe.Slice((*byte)(p.nest), p.scaleBytes(p.groups))
	for group := range p.groups {
		inputs := unsafe.Slice((*inputGroup)(unsafe.Add(unsafe.Pointer(p.x), group*p.xStride)), p.rows)
		for lane := p.from; lane < p.to; lane++ {
			planes := unsafe.Add(p.planes, lane/stripLanes*p.stripStride)
			strip := unsafe.Slice((*byte)(planes), p.groups*p.bits*planeBytes)
			g := p.read(strip, nest, lane, group)
			lowScale, base := p.terms(&g, 0)
			highScale, highBase := p.terms(&g, 1)
			var codes [GroupSize]int32
			for i := range codes {
				codes[i] = p.integer(&g, i)
			}
			for r := range inputs {
				x, low, high := &inputs[r], int32(0), int32(0)
				for i := range GroupSize / 2 {
					low += codes[i] * int32(x.codes[i])
					high += codes[GroupSize/2+i] * int32(x.codes[GroupSize/2+i])
				}
				sum := (*float32)(unsafe.Add(p.c, 4*(r*TileLanes+lane-p.from)))
				*sum += x.scale*(lowScale*float32(low)+highScale*float32(high)) + base*x.total
				if p.scaling == halvedNested {
					*sum += x.scale * (highBase - base) * x.halfSums[1]
				}
			}
		}
	}
}

// quantizeGo puts the groups of x, which are xStride apart, in every stride-th element of groups.
func quantizeGo(groups []inputGroup, stride int, x []float32, xStride int) {
	for i := 0; i*xStride < len(x); i++ {
		g := &groups[i*stride]
		g.scale = toCodes(g.codes[:], x[i*xStride:][:GroupSize])
		g.halfSums, g.negatives = [2]float32{}, 0
		for j, code := range g.codes {
			g.halfSums[j/(GroupSize/2)] += float32(code)
			g.negatives -= int32(min(code, 0))
		}
		g.sum = g.halfSums[0] + g.halfSums[1]
		g.total, g.offset = g.scale*g.sum, -128*int32(g.sum)
	}
}

const (
	largestCode = 127
	// leastMagnitude stands in for smaller ones, so that its reciprocal is finite.
	leastMagnitude = 0x1p-100
)

// toCodes rounds x to whole multiples of the scale that it returns. If x is not
// all finite, neither is the scale.
func toCodes(codes []int8, x []float32) (scale float32) {
	largest := math.Float32bits(leastMagnitude)
	for _, v := range x {
		largest = max(largest, math.Float32bits(v)&^(1<<31)) // As bits, NaN is largest of all.
	}
	magnitude := math.Float32frombits(largest)
	inverse := largestCode / magnitude
	for i, v := range x[:len(codes)] {
		const rounder = 1.5 * (1 << 23) // Adding it leaves the nearest integer in the low bits.
		codes[i] = int8(math.Float32bits(float32(v*inverse) + rounder))
	}
	return magnitude / largestCode
}
