package attention

import (
	"cmp"
	"fmt"
	"math"

	"github.com/quire/quire/asm"
)

// Zone is a range of stored keys whose diversity is to be measured, as in adaptive R-KV.
type Zone struct {
	Sequence    int // index in Call.Sequences
	Start, Size int // cache indices; a hole counts as a key of zeros
	Block       int // tokens in a row of Out; it divides Size
	// Out receives the first rows, as many as fit, of a [Size/Block][Size] matrix. Entry [b][k] is minus
	// the sum of key k's cosine similarities to the keys of block b, averaged over the KV heads.
	// A similarity counts as 0 if it is below the mean similarity of that key of block b.
	Out []float32
}

// Diversity measures keys that are stored already. Of the call it reads only the
// shape, the offset, the RoPE and the range's sequence.
func (o *Operator) Diversity(c *Call, r Zone, workers Workers) error {
	workers, err := orAlone(workers)
	if err == nil {
		err = c.checkZone(r)
	}
	if err != nil || len(r.Out) == 0 {
		return err
	}
	m := &o.similarity
	m.kernels, m.call, m.Zone = o.kernels, c, r
	m.units, m.rows = grow(m.units, c.KVHeads), grow(m.rows, workers.Workers())
	for i := range m.units {
		shapeMatrix(&m.units[i], asm.F32, c.KeyDim, r.Size)
	}
	if err := workers.Parallel(c.KVHeads*m.units[0].Panels(), m.pack); err != nil {
		return err
	}
	return workers.Parallel(len(r.Out)/r.Size, m.compare)
}

func (c *Call) checkZone(r Zone) error {
	if err := cmp.Or(c.checkStorage(), c.checkRoPE()); err != nil {
		return err
	}
	if r.Sequence < 0 || r.Sequence >= len(c.Sequences) {
		return fmt.Errorf("there is no sequence %d among the call's %d", r.Sequence, len(c.Sequences))
	}
	s := &c.Sequences[r.Sequence]
	if err := c.checkSequence(s); err != nil {
		return err
	}
	switch {
	case r.Start < 0 || r.Size < 0 || r.Size > s.Past+s.stored()-r.Start:
		return fmt.Errorf("a range of %d keys from %d on does not lie among the sequence's %d",
			r.Size, r.Start, s.Past+s.stored())
	case r.Block < 1 || r.Size%r.Block != 0:
		return fmt.Errorf("a range of %d keys is not whole blocks of %d", r.Size, r.Block)
	case len(r.Out) > r.Size/r.Block*r.Size || len(r.Out)%max(r.Size, 1) != 0:
		return fmt.Errorf("%d numbers are not up to %d rows of %d", len(r.Out), r.Size/r.Block, r.Size)
	}
	if err := s.checkRuns(); err != nil {
		return err
	}
	return c.checkBlocks(s, r.Start, r.Start+r.Size)
}

// similarity is the state of one Diversity call.
type similarity struct {
	Zone
	kernels asm.Kernels
	call    *Call
	units   []asm.Matrix // by KV head: the keys at unit length
	rows    [][]float32  // by worker
}

// pack normalizes one panel of one KV head's keys, and packs it for the matrix kernel.
func (m *similarity) pack(_, task int) {
	const epsilon = 0x1p-23
	var stored, value [asm.MaxHeadDim]float32
	kvHead, panel := task/m.units[0].Panels(), task%m.units[0].Panels()
	units, s, key := &m.units[kvHead], &m.call.Sequences[m.Sequence], stored[:m.call.KeyDim]
	head, first := m.call.head(s, kvHead), m.Start+panel*asm.TileLanes
	units.ClearPanel(panel)
	for run := range s.runs(first, first+units.Width(panel)) {
		shifted := run.Shift != 0 && len(m.call.RoPE.Frequencies) > 0
		var rotation angles
		if shifted {
			rotation = m.call.RoPE.angles(run.Shift)
		}
		for index := run.Index; index < run.Index+run.Count; index++ {
			m.kernels.Load(&head, index, key, value[:])
			if shifted {
				m.call.RoPE.rotate(m.kernels, key, rotation)
			}
			m.kernels.Scale(key, key, float32(1/math.Sqrt(float64(m.kernels.Dot(key, key))+epsilon)))
			m.kernels.Pack(units, index-m.Start, key)
		}
	}
}

// compare computes one block's row of Out.
func (m *similarity) compare(worker, block int) {
	k, dim, out := m.kernels, m.call.KeyDim, m.Out[block*m.Size:][:m.Size]
	m.rows[worker] = grow(m.rows[worker], productRows*(dim+m.Size))
	keys, cosines := m.rows[worker][:productRows*dim], m.rows[worker][productRows*dim:]
	clear(out)
	for i := range m.units {
		for first, end := block*m.Block, (block+1)*m.Block; first < end; first += productRows {
			rows, units := min(productRows, end-first), &m.units[i]
			for r := range rows {
				k.Unpack(keys[r*dim:], units, first+r)
			}
			for panel := range units.Panels() {
				k.Multiply(cosines[panel*asm.TileLanes:], m.Size, keys, rows, units, panel)
			}
			for r := range rows {
				row := cosines[r*m.Size:][:m.Size]
				row[first+r] = 0
				addUnlessBelow(out, row, k.Sum(row)/float32(m.Size))
			}
		}
	}
	k.Scale(out, out, -1/float32(len(m.units)))
}

// addUnlessBelow adds to sums the elements of x that are at least least. It masks by the sign
// of the difference, because a branch would often be mispredicted.
func addUnlessBelow(sums, x []float32, least float32) {
	for i, v := range x[:len(sums)] {
		below := uint32(int32(math.Float32bits(v-least)) >> 31)
		sums[i] += math.Float32frombits(math.Float32bits(v) &^ below)
	}
}
