package attention

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// The checks of an Op's optional inputs.

func (op *Op) checkLogits(d *dimensions) error {
	switch {
	case infinite(op.Scale):
		return fmt.Errorf("scale is %v, but must be finite", op.Scale)
	case op.SlidingWindow < 0:
		return fmt.Errorf("sliding_window is negative: %d", op.SlidingWindow)
	}
	if i := slices.IndexFunc(op.Sinks, func(x float32) bool { return infinite(x) && !(x < 0) }); i >= 0 {
		return fmt.Errorf("sinks[%d] is %v, but must be finite, or -Inf for none", i, op.Sinks[i])
	}
	return cmp.Or(
		checkOneEach("alibi_slopes", len(op.Slopes), d.heads, "query heads"), checkFinite("alibi_slopes", op.Slopes),
		checkOneEach("sinks", len(op.Sinks), d.heads, "query heads"),
	)
}

func (op *Op) checkScores(*dimensions) error {
	if len(op.ScoreWindows) == 1 {
		return nil
	}
	return checkOneEach("score_aggregation_window", len(op.ScoreWindows), len(op.PastLens), "sequences")
}

func (op *Op) checkRotation(d *dimensions) error {
	r := &op.Rotation
	switch blocks := len(r.Blocks); {
	case blocks == 0:
		return nil
	case d.keyDim%2 != 0:
		return fmt.Errorf("rotated_block_indices needs keys of even size, but key_cache's have %d numbers", d.keyDim)
	case len(r.Deltas) != blocks && len(r.Deltas) != blocks*d.blockSize:
		return fmt.Errorf("rotation_deltas has %d entries, but needs one for each of %d rotated blocks, "+
			"or of their %d tokens",
			len(r.Deltas), blocks, blocks*d.blockSize)
	case len(r.Table) == 0 || len(r.Table)%d.keyDim != 0:
		return fmt.Errorf("rotation_trig_lut has %d numbers, but needs one or more rows of %d", len(r.Table), d.keyDim)
	}
	if i := firstOutside(r.Blocks, d.blocks); i >= 0 {
		return fmt.Errorf("rotated_block_indices[%d] is %d, but the caches have %d blocks", i, r.Blocks[i], d.blocks)
	}
	rows := len(r.Table) / d.keyDim
	if i := firstOutside(r.Deltas, rows); i >= 0 {
		return fmt.Errorf("rotation_deltas[%d] is %d, but rotation_trig_lut has %d rows", i, r.Deltas[i], rows)
	}
	listed := map[int32]bool{}
	for _, block := range r.Blocks {
		if listed[block] {
			return fmt.Errorf("rotated_block_indices lists block %d twice", block)
		}
		listed[block] = true
	}
	return nil
}

func (op *Op) checkXAttention(d *dimensions) error {
	x := &op.XAttention
	err := cmp.Or(
		checkOneEach("xattention_threshold", len(x.Thresholds), len(op.PastLens), "sequences"),
		checkFinite("xattention_threshold", x.Thresholds),
	)
	switch {
	case err != nil || !x.on():
		return err
	case x.Stride < 1:
		return fmt.Errorf("xattention_stride is %d, but must be positive", x.Stride)
	case x.BlockSize < 1 || x.BlockSize%x.Stride != 0 || x.BlockSize%d.blockSize != 0:
		return fmt.Errorf("xattention_block_size is %d, but must be a positive multiple of xattention_stride, %d, "+
			"and of the caches' block size, %d",
			x.BlockSize, x.Stride, d.blockSize)
	case x.BlockSize > math.MaxInt32:
		return fmt.Errorf("xattention_block_size is %d, past the limit of %d", x.BlockSize, math.MaxInt32)
	}
	return nil
}

func (op *Op) checkDiversity(d *dimensions) error {
	const sizes, tables = "adaptive_rkv_evictable_sizes", "adaptive_rkv_diversity_block_set_indices"
	r := &op.Diversity
	if err := checkOneEach(sizes, len(r.Sizes), len(op.PastLens), "sequences"); err != nil {
		return err
	}
	for s, size := range r.Sizes {
		switch size := int(size); {
		case size == 0:
		case r.Start < 0 || r.Start%d.blockSize != 0:
			return fmt.Errorf("adaptive_rkv_start_size is %d, but must be a multiple of the block size, %d, from 0 up",
				r.Start, d.blockSize)
		case size < 0 || size%d.blockSize != 0:
			return fmt.Errorf("%s[%d] is %d, but must be a multiple of the block size, %d, from 0 up",
				sizes, s, size, d.blockSize)
		case r.Start > op.length(s)-size:
			return fmt.Errorf("%s[%d] is %d, which from adaptive_rkv_start_size, %d, passes the sequence's %d tokens",
				sizes, s, size, r.Start, op.length(s))
		}
	}
	if len(r.BlockIndices) == 0 && len(r.BlockIndicesBegins) == 0 {
		return nil
	}
	return op.checkOffsets(tables+"_begins", r.BlockIndicesBegins, len(r.BlockIndices), "entries of "+tables)
}

func (op *Op) checkTokenTypes(d *dimensions) error {
	if err := checkOneEach("token_type_ids", len(op.TokenTypes), d.tokens, "rows of query"); err != nil {
		return err
	}
	if i := firstOutside(op.TokenTypes, 2); i >= 0 {
		return fmt.Errorf("token_type_ids[%d] is %d, but must be 0 or 1", i, op.TokenTypes[i])
	}
	for s, threshold := range op.XAttention.Thresholds {
		if threshold > 0 && slices.Contains(op.tokenTypes(s), 1) {
			return fmt.Errorf("xattention_threshold[%d] is above 0, but its estimate is causal, "+
				"and token_type_ids has image tokens in that sequence", s)
		}
	}
	return nil
}

func (op *Op) checkMasks(*dimensions) error {
	if len(op.QQBias) == 0 && len(op.QQBiasBegins) == 0 {
		return nil
	}
	if err := op.checkOffsets("qq_bias_begins", op.QQBiasBegins, len(op.QQBias), "entries of qq_bias"); err != nil {
		return err
	}
	for s := range op.PastLens {
		if size, n := len(op.mask(s)), op.newTokens(s); size != 0 && float64(size) != product(n, n) {
			return fmt.Errorf("qq_bias has %d entries for sequence %d, but needs none, or %d squared",
				size, s, n)
		}
	}
	return nil
}

// checkOneEach checks the length of an input that may be empty.
func checkOneEach(name string, length, want int, of string) error {
	if length != 0 && length != want {
		return fmt.Errorf("%s has %d entries, but there are %d %s", name, length, want, of)
	}
	return nil
}

func checkFinite(name string, numbers []float32) error {
	if i := slices.IndexFunc(numbers, infinite); i >= 0 {
		return fmt.Errorf("%s[%d] is %v, but must be finite", name, i, numbers[i])
	}
	return nil
}
