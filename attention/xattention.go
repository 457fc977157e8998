package attention

import (
	"cmp"
	"slices"

	"github.com/quire/quire/asm"
)

// Tiling is how XAttention cuts up the new tokens. It keeps or hides squares of
// Block queries by Block keys, and estimates their weight from the anti-diagonals
// of smaller squares of Stride, which divides Block.
type Tiling struct{ Block, Stride int }

// Masks reports whether it can hide anything among n new tokens. Every query
// keeps the first block and its own, so hiding takes more than two blocks.
func (t Tiling) Masks(n int) bool { return t.Block > 0 && (n-1)/t.Block >= 2 }

func (t Tiling) blocks(s *Sequence) int { return ceilDiv(s.New, t.Block) }

// masked reports whether XAttention applies to a sequence. A threshold of 1 counts as dense,
// since a sum in floats would lose the lightest blocks.
func (c *Call) masked(s *Sequence) bool {
	return s.Threshold > 0 && s.Threshold < 1 && c.Sparse.Masks(s.New)
}

// productRows is how many rows share a pass over a packed matrix of keys.
const productRows = 8 * asm.TileRows

// masks says which blocks of new tokens each block of queries sees.
//
// The sum along an anti-diagonal is one dot product, of Stride concatenated keys with Stride
// queries in reverse order. So the estimate is a matrix product.
type masks struct {
	kept       [][]bool // by sequence: [head][block of queries][block of keys up to that]
	heads      int
	keys       []asm.Matrix // by KV head, of one sequence
	estimators []estimator  // by worker
}

func triangle(n int) int { return n * (n + 1) / 2 }

func (m *masks) row(sequence, head, block int) []bool {
	kept := m.kept[sequence]
	return kept[head*(len(kept)/m.heads)+triangle(block):][:block+1]
}

func (m *masks) estimate(k asm.Kernels, c *Call, workers Workers) error {
	row := 0
	for i := range c.Sequences {
		s := &c.Sequences[i]
		if c.masked(s) {
			m.heads = c.Heads
			m.kept = grow(m.kept, len(c.Sequences))
			m.estimators = grow(m.estimators, workers.Workers())
			m.kept[i] = grow(m.kept[i], c.Heads*triangle(c.Sparse.blocks(s)))
			tokens := tokenRange{sequence: s, row: row, tokens: s.New}
			if err := m.estimateSequence(k, c, i, tokens, workers); err != nil {
				return err
			}
		}
		row += s.New
	}
	return nil
}

func (m *masks) estimateSequence(k asm.Kernels, c *Call, sequence int, s tokenRange, workers Workers) error {
	typ := c.Type
	if !typ.IsFloat() { // Q8 has a scale per key, but a stride joins several keys.
		typ = asm.F16
	}
	m.keys = grow(m.keys, c.KVHeads)
	for i := range m.keys {
		shapeMatrix(&m.keys[i], typ, c.Sparse.Stride*c.KeyDim, ceilDiv(s.tokens, c.Sparse.Stride))
	}
	panels := m.keys[0].Panels()
	err := workers.Parallel(c.KVHeads*panels, func(worker, task int) {
		m.estimators[worker].pack(k, c, s, &m.keys[task/panels], task/panels, task%panels)
	})
	if err != nil {
		return err
	}

	blocks := c.Sparse.blocks(s.sequence)
	perTask := max(productRows*c.Sparse.Stride/c.Sparse.Block, 1)
	tasks := ceilDiv(blocks, perTask)
	return workers.Parallel(c.Heads*tasks, func(worker, task int) {
		e := &m.estimators[worker]
		head := task / tasks
		first := (tasks - 1 - task%tasks) * perTask
		queries := interval{first, min(first+perTask, blocks)}
		e.weigh(k, c, s, &m.keys[head/c.group()], head, queries)
		for block := queries.from; block < queries.to; block++ {
			mass := e.mass[(block-first)*queries.to:][:block+1]
			e.choose(m.row(sequence, head, block), mass, float64(s.sequence.Threshold))
		}
	})
}

// shapeMatrix readies a matrix for packing, reusing its memory.
func shapeMatrix(m *asm.Matrix, typ asm.Type, in, out int) {
	m.Type, m.In, m.Out = typ, in, out
	m.Data = grow(m.Data, m.Bytes())
	m.ClearPanel(m.Panels() - 1)
}

// estimator is one worker's memory. A stride is Stride consecutive tokens.
type estimator struct {
	strides []float32 // [row][Stride][KeyDim]
	scores  []float32 // [row][stride of keys]
	mass    []float64 // [block of queries][block of keys]
	order   []int
}

// pack fills one panel of a KV head's matrix, rounding the keys to its type.
func (e *estimator) pack(k asm.Kernels, c *Call, s tokenRange, keys *asm.Matrix, kvHead, panel int) {
	e.strides = grow(e.strides, keys.In)
	for b := panel * asm.TileLanes; b < panel*asm.TileLanes+keys.Width(panel); b++ {
		stride := s.part(b, c.Sparse.Stride)
		for u := range stride.tokens {
			copy(e.strides[u*c.KeyDim:], c.key(stride.row+u, kvHead))
		}
		clear(e.strides[stride.tokens*c.KeyDim:])
		k.Pack(keys, b, e.strides)
	}
}

// weigh estimates the mass that some blocks of queries give to each block of keys.
func (e *estimator) weigh(k asm.Kernels, c *Call, s tokenRange, keys *asm.Matrix, head int, blocks interval) {
	z, perBlock, width := c.Sparse.Stride, c.Sparse.Block/c.Sparse.Stride, keys.Panels()*asm.TileLanes
	e.strides, e.scores = grow(e.strides, productRows*keys.In), grow(e.scores, productRows*width)
	e.mass = grow(e.mass, (blocks.to-blocks.from)*blocks.to)
	clear(e.mass)
	for first, end := blocks.from*perBlock, min(blocks.to*perBlock, keys.Out); first < end; first += productRows {
		rows := min(productRows, end-first)
		for r := range rows {
			stride, reversed := s.part(first+r, z), e.strides[r*keys.In:][:keys.In]
			for u := range stride.tokens {
				query := c.query(stride.row+u, head)
				k.Scale(reversed[(z-1-u)*c.KeyDim:][:c.KeyDim], query, c.EffectiveScale()/float32(z))
			}
			clear(reversed[:(z-stride.tokens)*c.KeyDim])
		}
		for panel := range ceilDiv(first+rows, asm.TileLanes) {
			k.Multiply(e.scores[panel*asm.TileLanes:], width, e.strides, rows, keys, panel)
		}
		for r := range rows {
			var stat [1]asm.Stat
			a, row := first+r, e.scores[r*width:][:width]
			k.Softmax(stat[:], row, width, 0, a+1)
			mass, share := e.mass[(a/perBlock-blocks.from)*blocks.to:], 1/float64(stat[0].Sum)
			for block := range a/perBlock + 1 {
				var sum float32
				for _, x := range row[block*perBlock : min((block+1)*perBlock, a+1)] {
					sum += x
				}
				mass[block] += float64(sum) * share
			}
		}
	}
}

// choose keeps the first and the last block, and then the heaviest until they
// have the threshold's share of the mass.
func (e *estimator) choose(kept []bool, mass []float64, threshold float64) {
	total, covered := 0.0, 0.0
	e.order = e.order[:0]
	for block, m := range mass {
		total += m
		kept[block] = block == 0 || block == len(mass)-1
		if kept[block] {
			covered += m
		} else {
			e.order = append(e.order, block)
		}
	}
	slices.SortFunc(e.order, func(a, b int) int { return cmp.Or(cmp.Compare(mass[b], mass[a]), a-b) })
	for _, block := range e.order {
		if covered >= threshold*total {
			break
		}
		kept[block], covered = true, covered+mass[block]
	}
}
