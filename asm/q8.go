package asm

import (
	"iter"
	"unsafe"
)

// A Q8 head ends with its key scales and then its value scales, each [BlockSize]float32.
// The tile kernel multiplies by the bare integers. A key's scale is applied to its scores
// afterwards, and a value's scale to its weights beforehand.

// scales returns the scales of a head's keys and values.
func (l *Layout) scales(memory []byte) (keys, values []float32) {
	both := as[float32](memory[l.numberBytes():][:l.scaleBytes()])
	return both[:l.BlockSize], both[l.BlockSize:]
}

// scale returns the nth of all a head's scales, or nil if it has none.
func (l *Layout) scale(memory []byte, n int) *float32 {
	if l.Type != Q8 {
		return nil
	}
	return &as[float32](memory[l.numberBytes():][:l.scaleBytes()])[n]
}

func (l *Layout) scaleBytes() int {
	if l.Type == Q8 {
		return 2 * 4 * l.BlockSize
	}
	return 0
}

// eachScales yields the scales of a range of tokens, block by block.
func (h *Head) eachScales(from, to int) iter.Seq2[[]float32, []float32] {
	return func(yield func(keys, values []float32) bool) {
		for from < to {
			memory, slot := h.locate(from)
			keys, values := h.scales(memory)
			end := min(slot+to-from, h.BlockSize)
			from += end - slot
			if !yield(keys[slot:end], values[slot:end]) {
				return
			}
		}
	}
}

func (h *Head) prefetchScales(from, to int) {
	for keys, values := range h.eachScales(from, to) {
		prefetch(keys)
		prefetch(values)
	}
}

// scaleScores multiplies rows of scores by their keys' scales.
func (k Kernels) scaleScores(scores []float32, rows int, h *Head, from, to int) {
	var buffer [Segment]float32
	scales := buffer[:0]
	for keys := range h.eachScales(from, to) {
		scales = append(scales, keys...)
	}
	for r := range rows {
		k.mul(scores[r*ScoreStride+from%Segment:][:len(scales)], scales)
	}
}

// scaledValues is Values for Q8. It leaves the weights as they are, since they
// may also be needed as scores.
func (k Kernels) scaledValues(sums, weights []float32, rows int, h *Head, from, to int, resume bool) {
	var scaled [TileRows * ScoreStride]float32
	scales := scaled[from%Segment:][:0]
	for _, values := range h.eachScales(from, to) {
		scales = append(scales, values...)
	}
	for r := rows - 1; r >= 0; r-- { // Row 0 holds the scales, so it is written last.
		row := scaled[r*ScoreStride+from%Segment:][:len(scales)]
		copy(row, scales)
		k.Mul(row, weights[r*ScoreStride+from%Segment:])
	}
	k.values(sums, scaled[:], rows, h, from, to, resume)
}

func fromCodes(x []float32, stored []byte, scale float32) {
	for i, code := range signed(stored[:len(x)]) {
		x[i] = scale * float32(code)
	}
}

func signed(x []byte) []int8 {
	return unsafe.Slice((*int8)(unsafe.Pointer(unsafe.SliceData(x))), len(x))
}
