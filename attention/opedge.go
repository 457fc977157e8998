package attention

import (
	"slices"

	"github.com/quire/quire/asm"
)

// Run computes an Op on the fast path, on the workers or with nil on the calling
// goroutine. It copies every sequence's keys and values to the runtime's layout,
// so an engine does better to keep them there and call Attend.
//
// An Op that is refused changes nothing. If the workers fail, the caches are
// already updated.
func (o *Operator) Run(op *Op, workers Workers) (*Outputs, error) {
	d, err := op.check()
	if err != nil {
		return nil, err
	}
	workers, err = orAlone(workers)
	if err != nil {
		return nil, err
	}
	// Sequences may share blocks, so every write comes before any read.
	e := edge{op, d, o.kernels}
	e.rotate()
	e.store(op.KeyCache, op.Key)
	e.store(op.ValueCache, op.Value)

	c := e.call()
	if err := o.Attend(c, workers); err != nil {
		return nil, err
	}
	out := &Outputs{Output: NewTensor(op.Query.Type, c.Output.Data, d.tokens, d.heads*d.valueDim)}
	for s := range c.Sequences {
		out.Scores = append(out.Scores, c.Sequences[s].Scores...)
		if size := op.Diversity.size(s); size > 0 {
			keys := Zone{Sequence: s, Start: op.Diversity.Start, Size: size, Block: d.blockSize}
			keys.Out = make([]float32, size/d.blockSize*size)
			if err := o.Diversity(c, keys, workers); err != nil {
				return nil, err
			}
			out.Diversity = append(out.Diversity, keys.Out...)
		}
	}
	return out, nil
}

// layout returns how the fast path keeps the Op's heads, whatever its block size.
func (d *dimensions) layout(typ asm.Type) asm.Layout {
	return asm.Layout{Type: typ, BlockSize: 32, KeyDim: d.keyDim, ValueDim: d.valueDim}
}

// edge converts a checked Op from OpenVINO's layout to a Call in the runtime's.
type edge struct {
	*Op
	dimensions
	kernels asm.Kernels
}

// slot returns the memory of one key or value.
func (e *edge) slot(cache Tensor, block int32, kvHead, slot int) []byte {
	size := cache.Shape[3] * cache.Type.Size()
	return cache.Data[((int(block)*e.kvHeads+kvHead)*e.blockSize+slot)*size:][:size]
}

func (e *edge) token(cache Tensor, s, kvHead, index int) []byte {
	return e.slot(cache, e.table(s)[index/e.blockSize], kvHead, index%e.blockSize)
}

func (e *edge) rotate() {
	r, key := &e.Rotation, make([]float32, e.keyDim)
	for i, block := range r.Blocks {
		perBlock := len(r.Deltas) / len(r.Blocks) // 1, or one for each slot
		for slot := range e.blockSize {
			angles := r.Table[int(r.Deltas[i*perBlock+slot%perBlock])*e.keyDim:][:e.keyDim]
			for kvHead := range e.kvHeads {
				stored := e.slot(e.KeyCache, block, kvHead, slot)
				e.kernels.Widen(key, stored, e.KeyCache.Type)
				e.kernels.RoPE(key, angles[:e.keyDim/2], angles[e.keyDim/2:])
				e.kernels.Narrow(stored, key, e.KeyCache.Type)
			}
		}
	}
}

// store writes the new keys or values to their cache.
func (e *edge) store(cache, rows Tensor) {
	numbers, dim := rows.widen(e.kernels), cache.Shape[3]
	for s, past := range e.PastLens {
		for index := int(past); index < e.length(s); index++ {
			for kvHead := range e.kvHeads {
				e.kernels.Narrow(e.token(cache, s, kvHead, index), numbers[:dim], cache.Type)
				numbers = numbers[dim:]
			}
		}
	}
}

func (e *edge) call() *Call {
	c := &Call{
		Shape: Shape{Heads: e.heads, KVHeads: e.kvHeads, Layout: e.layout(e.KeyCache.Type)},
		Scale: e.Scale, Window: min(e.SlidingWindow, MaxPosition), Slopes: e.Slopes, Sinks: e.Sinks,
		Sparse: Tiling{Block: e.XAttention.BlockSize, Stride: e.XAttention.Stride},
		Query:  Rows{Data: e.Query.widen(e.kernels)},
		Output: Rows{Data: make([]float32, e.tokens*e.heads*e.valueDim)},
	}
	for s := range e.PastLens {
		sequence := e.sequence(s, &c.Shape)
		e.load(c, &sequence, s)
		c.Sequences = append(c.Sequences, sequence)
	}
	return c
}

// sequence returns a sequence's part in the call, with empty blocks.
func (e *edge) sequence(s int, shape *Shape) Sequence {
	memory := make([]byte, ceilDiv(e.length(s), shape.BlockSize)*shape.BlockBytes())
	blocks := slices.Collect(slices.Chunk(memory, shape.BlockBytes()))
	sequence := Sequence{Blocks: blocks, Past: int(e.PastLens[s]), New: e.newTokens(s)}
	if e.Scores {
		sequence.Scores, sequence.Scored = make([]float32, e.length(s)), e.scored(s)
	}
	if thresholds := e.XAttention.Thresholds; len(thresholds) > 0 {
		sequence.Threshold = max(thresholds[s], 0)
	}
	sequence.Spans = appendNonZero(nil, e.tokenTypes(s), 0)
	for row := range slices.Chunk(e.mask(s), max(sequence.New, 1)) {
		sequence.Chosen = append(sequence.Chosen, appendNonZero([]Range{{0, sequence.Past}}, row, sequence.Past))
	}
	return sequence
}

// appendNonZero appends the runs of numbers that are not 0, counting from first.
func appendNonZero[T int32 | uint8](ranges []Range, numbers []T, first int) []Range {
	for i, number := range numbers {
		switch last := len(ranges) - 1; {
		case number == 0:
		case last >= 0 && ranges[last].To == first+i:
			ranges[last].To++
		default:
			ranges = append(ranges, Range{first + i, first + i + 1})
		}
	}
	return ranges
}

// load copies a sequence's past tokens to its blocks, and appends its new tokens to the call's rows.
// The new tokens are read back from the caches, since a sequence that shares their slots may have overwritten them.
func (e *edge) load(c *Call, sequence *Sequence, s int) {
	key, value := make([]float32, e.keyDim), make([]float32, e.valueDim)
	for index := range e.length(s) {
		for kvHead := range e.kvHeads {
			e.kernels.Widen(key, e.token(e.KeyCache, s, kvHead, index), c.Type)
			e.kernels.Widen(value, e.token(e.ValueCache, s, kvHead, index), c.Type)
			if index < sequence.Past {
				head := c.head(sequence, kvHead)
				e.kernels.Store(&head, index, key, value)
			} else {
				c.Key.Data, c.Value.Data = append(c.Key.Data, key...), append(c.Value.Data, value...)
			}
		}
	}
}
