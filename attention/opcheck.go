package attention

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quire/quire/asm"
)

// maxNumbers bounds each array that an Op makes us allocate. Tables may repeat
// blocks, so a small call could otherwise ask for any amount of memory.
const maxNumbers = 1 << 30

// dimensions are the sizes that an Op's tensors imply.
type dimensions struct {
	tokens, heads, kvHeads int
	keyDim, valueDim       int
	blocks, blockSize      int
}

// check is the only code that the fast path and the reference share. Neither refuses an Op that passes it.
func (op *Op) check() (dimensions, error) {
	d, err := op.measure()
	if err != nil {
		return d, err
	}
	return d, cmp.Or(
		op.Query.checkData("query"), op.Key.checkData("key"), op.Value.checkData("value"),
		op.KeyCache.checkData("key_cache"), op.ValueCache.checkData("value_cache"),
	)
}

// measure checks all but the tensors' data. Each step relies on those before it.
func (op *Op) measure() (dimensions, error) {
	var d dimensions
	for _, step := range []func(*dimensions) error{
		op.measureCaches, op.measureRows, op.checkSequences, op.checkLogits, op.checkScores,
		op.checkRotation, op.checkXAttention, op.checkDiversity, op.checkTokenTypes, op.checkMasks, op.checkMemory,
	} {
		if err := step(&d); err != nil {
			return d, err
		}
	}
	return d, nil
}

func (op *Op) measureCaches(d *dimensions) error {
	keys, values := op.KeyCache, op.ValueCache
	if err := cmp.Or(
		keys.checkForm("key_cache", "N", "G", "B", "Dk"),
		values.checkForm("value_cache", "N", "G", "B", "Dv"),
	); err != nil {
		return err
	}
	d.blocks, d.kvHeads, d.blockSize = keys.Shape[0], keys.Shape[1], keys.Shape[2]
	d.keyDim, d.valueDim = keys.Shape[3], values.Shape[3]
	switch {
	case values.Type != keys.Type:
		return fmt.Errorf("value_cache has type %s, but key_cache has %s", values.Type, keys.Type)
	case !slices.Equal(values.Shape[:3], keys.Shape[:3]):
		return fmt.Errorf("value_cache has shape %v, but must begin like key_cache's, %v", values.Shape, keys.Shape)
	}
	return cmp.Or(
		checkSize("key_cache", "KV heads", d.kvHeads, maxHeads),
		checkSize("key_cache", "tokens in a block", d.blockSize, maxNumbers),
		checkSize("key_cache", "numbers in a key", d.keyDim, asm.MaxHeadDim),
		checkSize("value_cache", "numbers in a value", d.valueDim, asm.MaxHeadDim),
	)
}

func checkSize(name, what string, size, limit int) error {
	if size < 1 || size > limit {
		return fmt.Errorf("%s has %d %s, but must have 1 to %d", name, size, what, limit)
	}
	return nil
}

func (op *Op) measureRows(d *dimensions) error {
	if err := op.Query.checkForm("query", "T", "H·Dk"); err != nil {
		return err
	}
	width := op.Query.Shape[1]
	d.tokens, d.heads = op.Query.Shape[0], width/d.keyDim
	switch {
	case width%d.keyDim != 0:
		return fmt.Errorf("query has rows of %d, not a multiple of key_cache's head size, %d", width, d.keyDim)
	case d.heads%d.kvHeads != 0:
		return fmt.Errorf("query has %d heads, not a multiple of key_cache's %d KV heads", d.heads, d.kvHeads)
	}
	checkRows := func(name string, t Tensor, dim int) error {
		switch want := []int{d.tokens, d.kvHeads * dim}; {
		case t.Type != op.Query.Type:
			return fmt.Errorf("%s has type %s, but query has %s", name, t.Type, op.Query.Type)
		case !slices.Equal(t.Shape, want):
			return fmt.Errorf("%s has shape %v, but %d tokens with %d KV heads of %d make %v",
				name, t.Shape, d.tokens, d.kvHeads, dim, want)
		}
		return nil
	}
	return cmp.Or(
		checkSize("query", "heads", d.heads, maxHeads),
		checkRows("key", op.Key, d.keyDim),
		checkRows("value", op.Value, d.valueDim),
	)
}

func (op *Op) checkSequences(d *dimensions) error {
	if err := cmp.Or(
		op.checkOffsets("subsequence_begins", op.SubsequenceBegins, d.tokens, "rows of query"),
		op.checkOffsets("block_indices_begins", op.BlockIndicesBegins,
			len(op.BlockIndices), "entries of block_indices"),
	); err != nil {
		return err
	}
	for s, past := range op.PastLens {
		length, table := op.length(s), op.table(s)
		used := ceilDiv(length, d.blockSize)
		switch {
		case past < 0:
			return fmt.Errorf("past_lens[%d] is negative: %d", s, past)
		case len(table) < used:
			return fmt.Errorf("block_indices has %d blocks for sequence %d, but its %d tokens need %d of %d",
				len(table), s, length, used, d.blockSize)
		case op.MaxContextLen != nil && *op.MaxContextLen < length:
			return fmt.Errorf("max_context_len is %d, but sequence %d has %d tokens", *op.MaxContextLen, s, length)
		}
		if i := firstOutside(table[:used], d.blocks); i >= 0 {
			return fmt.Errorf("block_indices[%d], which sequence %d uses, is %d, but the caches have %d blocks",
				int(op.BlockIndicesBegins[s])+i, s, table[i], d.blocks)
		}
	}
	return nil
}

// checkOffsets checks that offsets cut a total into one part for each sequence.
func (op *Op) checkOffsets(name string, offsets []int32, total int, of string) error {
	sequences := len(op.PastLens)
	if len(offsets) != sequences+1 {
		return fmt.Errorf("%s has %d entries, but the %d sequences of past_lens need %d",
			name, len(offsets), sequences, sequences+1)
	}
	for s := range sequences {
		if offsets[s+1] < offsets[s] {
			return fmt.Errorf("%s decreases from %d to %d at entry %d", name, offsets[s], offsets[s+1], s+1)
		}
	}
	if offsets[0] != 0 || int(offsets[sequences]) != total {
		return fmt.Errorf("%s runs from %d to %d, but must run from 0 to the %d %s",
			name, offsets[0], offsets[sequences], total, of)
	}
	return nil
}

// firstOutside returns the offset of the first index that is not in [0, n), or -1.
func firstOutside(indices []int32, n int) int {
	return slices.IndexFunc(indices, func(index int32) bool { return index < 0 || int(index) >= n })
}

func (op *Op) checkMemory(d *dimensions) error {
	var context, partials, squares, strides, diversity float64
	layout := d.layout(asm.F32)
	for s := range op.PastLens {
		context += product(ceilDiv(op.length(s), layout.BlockSize), d.kvHeads, layout.Bytes()/layout.Type.Size())
		if op.Scores {
			bundles := ceilDiv(d.heads*op.scored(s), bundleRows)
			if len(op.mask(s)) > 0 { // Each token then has bundles of its own.
				bundles = op.scored(s) * max(d.kvHeads, ceilDiv(d.heads, maxSplitRows/2))
			}
			partials += product(bundles, op.length(s))
		}
		if x := &op.XAttention; len(x.Thresholds) > 0 && x.Thresholds[s] > 0 {
			side := ceilDiv(op.newTokens(s), x.BlockSize)
			squares += product(d.heads, side, side)
			if (Tiling{Block: x.BlockSize}).Masks(op.newTokens(s)) {
				// The packed keys fill whole panels, however few strides there are.
				panels := ceilDiv(ceilDiv(op.newTokens(s), x.Stride), asm.TileLanes)
				strides = max(strides, product(d.kvHeads, panels, asm.TileLanes, x.Stride, d.keyDim))
			}
		}
		diversity += product(op.Diversity.size(s)/d.blockSize, op.Diversity.size(s))
	}
	limit := func(name, what string, numbers float64) error {
		if numbers > maxNumbers {
			return fmt.Errorf("%s would make %.0f numbers of %s, past the limit of %d", name, numbers, what, maxNumbers)
		}
		return nil
	}
	return cmp.Or(
		limit("query", "output", product(d.tokens, d.heads, d.valueDim)),
		limit("past_lens and subsequence_begins", "keys and values", context),
		limit("score_aggregation_window", "partial scores", partials),
		limit("xattention_block_size", "estimates", squares),
		limit("xattention_stride", "packed keys", strides),
		limit("adaptive_rkv_evictable_sizes", "diversity", diversity),
	)
}
