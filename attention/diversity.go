package attention

import (
	"cmp"
	"fmt"
	"math"

	"github.com/quire/quire/asm"
)

// Zone asks how diverse a stretch of stored keys is, as adaptive R-KV measures it.
type Zone struct {
	Sequence    int // in the call
	Start, Size int // by index; a hole counts as a key of zeros
	Block       int // tokens in a row of Out; it divides Size
	// Out gets as many of the Size/Block rows as it has room for. Each has, for every
	// key, minus its cosine similarity to those of one block, averaged over the KV
	// heads. Similarities below the mean of the block's key count as 0.
	Out []float32
}

// Diversity measures keys that are stored already. Of the call it reads only the
// shape, the offset, the RoPE and the zone's sequence.
func (o *Operator) Diversity(c *Call, z Zone, workers Workers) error {
	workers, err := orAlone(workers)
	if err == nil {
		err = c.checkZone(z)
	}
	if err != nil || len(z.Out) == 0 {
		return err
	}
	m := &o.similarity
	m.kernels, m.call, m.Zone = o.kernels, c, z
	m.units, m.rows = grow(m.units, c.KVHeads), grow(m.rows, workers.Workers())
	for i := range m.units {
		shapeMatrix(&m.units[i], asm.F32, c.KeyDim, z.Size)
	}
	if err := workers.Parallel(c.KVHeads*m.units[0].Panels(), m.pack); err != nil {
		return err
	}
	return workers.Parallel(len(z.Out)/z.Size, m.compare)
}

func (c *Call) checkZone(z Zone) error {
	if err := cmp.Or(c.checkStorage(), c.checkRoPE()); err != nil {
		return err
	}
	if z.Sequence < 0 || z.Sequence >= len(c.Sequences) {
		return fmt.Errorf("there is no sequence %d among the call's %d", z.Sequence, len(c.Sequences))
	}
	s := &c.Sequences[z.Sequence]
	if err := c.checkSequence(s); err != nil {
		return err
	}
	switch {
	case z.Start < 0 || z.Size < 0 || z.Size > s.Past+s.New-z.Start:
		return fmt.Errorf("a zone of %d keys from %d on does not lie among the sequence's %d",
			z.Size, z.Start, s.Past+s.New)
	case z.Block < 1 || z.Size%z.Block != 0:
		return fmt.Errorf("a zone of %d keys is not whole blocks of %d", z.Size, z.Block)
	case len(z.Out) > z.Size/z.Block*z.Size || len(z.Out)%max(z.Size, 1) != 0:
		return fmt.Errorf("%d numbers are not up to %d rows of %d", len(z.Out), z.Size/z.Block, z.Size)
	}
	if err := s.checkRuns(); err != nil {
		return err
	}
	return c.checkBlocks(s, z.Start, z.Start+z.Size)
}

// similarity is a zone being measured.
type similarity struct {
	Zone
	kernels asm.Kernels
	call    *Call
	units   []asm.Matrix // by KV head: the keys at unit length
	rows    [][]float32  // by worker
}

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

// compare fills in one block's row.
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

// addUnlessBelow masks by the sign of the difference, as a branch would be a coin toss.
func addUnlessBelow(sums, x []float32, least float32) {
	for i, v := range x[:len(sums)] {
		below := uint32(int32(math.Float32bits(v-least)) >> 31)
		sums[i] += math.Float32frombits(math.Float32bits(v) &^ below)
	}
}
