package asm

import (
	"errors"
	"math"
	"unsafe"
)

// A paired Matrix multiplies bf16 weights by inputs that are rounded to bf16 too, and adds in float32.
// One instruction then takes two inputs, so two neighbours lie together as one element of 32 bits. In its
// layout the matrix is one of float32 with half the inputs.

// CheckPairs returns an error unless the kernels multiply paired matrices.
func (k Kernels) CheckPairs() error {
	if k.Tier() != Go && !hasPairs(k.tier) {
		return errors.New("bf16 products need the avx512 kernels on a processor with AVX512_BF16, " +
			"or the slow go kernels")
	}
	return nil
}

// Pair rounds inputs for a paired matrix. Dst is half as long as x.
func (k Kernels) Pair(dst, x []float32) { k.Narrow(as[byte](dst), x, BF16) }

// PackPairs rounds some of one output's weights, from an even input on, and fills them in.
func (k Kernels) PackPairs(m *Matrix, out, first int, weights []float32) {
	var pairs [128]float32
	for at := 0; at < len(weights); at += 2 * len(pairs) {
		n := min(len(pairs), (len(weights)-at)/2)
		k.Pair(pairs[:], weights[at:][:2*n])
		transpose(F32, m.column(out)[(first+at)/2*m.stride():], stripLanes, as[byte](pairs[:]), 0, 1, n)
	}
}

// tilePairsGo is the twin of the tile kernel for pairs. Like VDPBF16PS it adds the second of a pair first. Unlike
// that it does not take subnormal numbers for zero.
func tilePairsGo(t *tile, runs []run) {
	split := func(pair uint32) (first, second float32) {
		return math.Float32frombits(pair << 16), math.Float32frombits(pair &^ 0xffff)
	}
	for s := range tileStrips - t.spareStrips {
		for r := 0; !t.resume && r < t.rows; r++ {
			*t.strip(r, s) = [stripLanes]float32{}
		}
		for _, run := range runs {
			for k := range run.depth {
				var firsts, seconds [stripLanes]float32
				for lane, pair := range (*[stripLanes]uint32)(unsafe.Add(run.strips[s], k*t.bStride)) {
					firsts[lane], seconds[lane] = split(pair)
				}
				for r := range t.rows {
					first, second := split(*(*uint32)(unsafe.Add(t.a, r*t.aStride+4*(run.first+k))))
					sums := t.strip(r, s)
					for lane := range sums {
						sums[lane] = sums[lane] + second*seconds[lane] + first*firsts[lane]
					}
				}
			}
		}
	}
}
