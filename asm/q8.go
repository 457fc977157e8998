package asm

import "unsafe"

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

// Scratch is one worker's memory for attention to a Q8 head. On the stack it would be cleared at every call,
// which costs more than a tile of few rows.
type Scratch struct {
	scales  [Segment]float32
	weights [TileRows * ScoreStride]float32
}

func (h *Head) scratch() *Scratch {
	if h.Scratch == nil {
		return new(Scratch)
	}
	return h.Scratch
}

// gatherScales copies the scales of a range of tokens to their places in a segment: those of the keys,
// or with an offset of BlockSize those of the values.
func (h *Head) gatherScales(segment []float32, offset, from, to int) {
	numberBytes := h.numberBytes()
	for at := from; at < to; {
		memory, slot := h.locate(at)
		scales := as[float32](memory[numberBytes:][:h.scaleBytes()])[offset:][slot:h.BlockSize]
		at += copy(segment[at%Segment:][:to-at], scales)
	}
}

func (h *Head) prefetchScales(from, to int) {
	numberBytes := h.numberBytes()
	for at := from &^ (h.BlockSize - 1); at < to; at += h.BlockSize {
		memory, _ := h.locate(at)
		prefetch(as[float32](memory[numberBytes:][:h.scaleBytes()]))
	}
}

// scaleScores multiplies rows of scores by their keys' scales.
func (k Kernels) scaleScores(scores []float32, rows int, h *Head, from, to int) {
	scales := h.scratch().scales[:]
	h.gatherScales(scales, 0, from, to)
	for r := range rows {
		k.mul(scores[r*ScoreStride+from%Segment:][:to-from], scales[from%Segment:])
	}
}

// scaleWeights returns rows of weights times their values' scales. It leaves the weights as they are, since they
// may also be needed as scores.
func (k Kernels) scaleWeights(weights []float32, rows int, h *Head, from, to int) []float32 {
	s := h.scratch()
	h.gatherScales(s.scales[:], h.BlockSize, from, to)
	for r := range rows {
		at := r*ScoreStride + from%Segment
		copy(s.weights[at:][:to-from], s.scales[from%Segment:])
		k.Mul(s.weights[at:][:to-from], weights[at:])
	}
	return s.weights[:]
}

func fromCodes(x []float32, stored []byte, scale float32) {
	for i, code := range signed(stored[:len(x)]) {
		x[i] = scale * float32(code)
	}
}

func signed(x []byte) []int8 {
	return unsafe.Slice((*int8)(unsafe.Pointer(unsafe.SliceData(x))), len(x))
}
