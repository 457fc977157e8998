package asm

import (
	"unsafe"

	"github.com/quire/quire/internal/race"
)

const (
	// Segment is the number of tokens in one partial softmax. Segments are cut by cache
	// index alone, so the sums have the same order however the work is divided.
	Segment = 256
	// ScoreStride is the length of a row of scores: a segment, and room for the
	// surplus lanes of a block narrower than a vector.
	ScoreStride = Segment + stripLanes
)

// Scores multiplies rows of queries, KeyDim apart, by the keys with indices in
// [from, to), which lie in one segment. The product with token i goes to
// scores[row·ScoreStride + i%Segment]; the rest of the row becomes garbage.
func (k Kernels) Scores(scores, queries []float32, rows int, h *Head, from, to int) {
	checkSegment(from, to)
	size, lanes := h.Type.Size(), min(stripLanes, h.BlockSize)
	t := tile{
		a: grid(queries, rows, h.KeyDim, h.KeyDim), aStride: 4 * h.KeyDim,
		bStride: h.keyStride(),
		cStride: 4 * ScoreStride, cStrip: 4 * lanes,
		rows: rows,
	}
	headBytes := h.numberBytes() // The last strip of a narrow block runs into the values.
	if h.Type == Q8 {
		h.prefetchScales(from, to)
	}
	strip := func(index int) unsafe.Pointer {
		index = min(max(index, from), to-1) &^ (lanes - 1) // Clamped, as only blocks in the range must exist.
		return unsafe.Add(h.memory(index, headBytes), index&(h.BlockSize-1)*size)
	}
	firstValues := h.keyBytes()
	if h.Latent {
		firstValues = 0
	}
	runs, tokens := [1]run{{depth: h.KeyDim}}, tileStrips*lanes
	for first := from &^ (tokens - 1); first < to; first += tokens {
		for s := range tileStrips {
			runs[0].strips[s] = strip(first + s*lanes)
		}
		next, skip := first+tokens, 0
		if next >= to { // After the last keys, prefetch the first values.
			next, skip = from, firstValues
		}
		runs[0].precede(unsafe.Add(strip(next), skip), unsafe.Add(strip(next+2*lanes), skip))
		if to <= first+tokens/2 {
			t.spareStrips = tileStrips / 2
		}
		t.c = grid(scores[first%Segment:], rows, (tileStrips-1)*lanes+stripLanes, ScoreStride)
		k.tileAhead(h.Type, &t, runs[:], h.Ahead)
	}
	if h.Type == Q8 {
		k.scaleScores(scores, rows, h, from, to)
	}
	if race.Enabled {
		race.Read(queries[:rows*h.KeyDim])
		race.Write(scores[:rows*ScoreStride])
	}
}

// Values sums the values with indices in [from, to), which lie in one segment, under
// weights laid out like scores. Rows of sums are SumWidth long, and stride apart. With resume it
// adds to the existing sums, which gives the same bits as one call over both ranges.
func (k Kernels) Values(sums []float32, stride int, weights []float32, rows int, h *Head, from, to int, resume bool) {
	checkSegment(from, to)
	h.Ahead.reachValues()
	if h.Type == Q8 {
		weights = k.scaleWeights(weights, rows, h, from, to)
	}
	size, width, keyBytes, headBytes := h.Type.Size(), h.SumWidth(), h.keyBytes(), h.numberBytes()
	t := tile{
		a: grid(weights, rows, Segment, ScoreStride), aStride: 4 * ScoreStride,
		bStride: h.valueStride(),
		cStride: 4 * stride, cStrip: 4 * stripLanes,
		rows: rows, resume: resume,
	}
	// A kernel call takes as many runs as the lookahead has streams, which are replaced between calls.
	var runs [streamCount]run
	var values [len(runs)]unsafe.Pointer
	longest := h.BlockSize
	if h.Ahead != nil {
		longest = min(longest, streamTokens)
	}
	for at := from; at < to; t.resume = true {
		n := 0
		for ; n < len(runs) && at < to; n++ {
			runs[n].first, runs[n].depth = at%Segment, min(to-at, longest-at&(longest-1))
			values[n] = unsafe.Add(h.memory(at, headBytes), keyBytes+at&(h.BlockSize-1)*t.bStride)
			at += runs[n].depth
		}
		for pass := 0; pass < width; pass += TileLanes {
			for s := range tileStrips {
				// A strip beyond the row repeats the last, into columns that nobody reads.
				offset := min((pass+s*stripLanes)*size, t.bStride-stripLanes*size)
				for i := range n {
					runs[i].strips[s] = unsafe.Add(values[i], offset)
				}
			}
			for i := range n - 1 {
				runs[i].precede(runs[i+1].strips[0], runs[i+1].strips[2])
			}
			runs[n-1].following = [2]int{}
			t.c = grid(sums[pass:], rows, TileLanes, stride)
			k.tileAhead(h.Type, &t, runs[:n], h.Ahead)
		}
	}
	if race.Enabled {
		h.reportRead(from, to)
		race.Read(weights[:(rows-1)*ScoreStride+Segment])
		for r := range rows {
			race.Write(sums[r*stride:][:width])
		}
	}
}

// SumRows sets Segment sums to the sum of the rows of scores, each times its factor.
func (k Kernels) SumRows(sums, factors, scores []float32) {
	rows := len(factors)
	sums, scores = written(read(sums, Segment)), read(scores, (rows-1)*ScoreStride+Segment)
	t := tile{a: grid(read(factors, rows), 1, rows, 0), bStride: 4 * ScoreStride, cStrip: 4 * stripLanes, rows: 1}
	for first := 0; first < Segment; first += TileLanes {
		runs := [1]run{{depth: rows}}
		for s := range tileStrips {
			runs[0].strips[s] = unsafe.Pointer(&scores[first+s*stripLanes])
		}
		t.c = unsafe.Pointer(&sums[first])
		k.tileAhead(F32, &t, runs[:], nil)
	}
}

func checkSegment(from, to int) {
	if from < 0 || from >= to || from/Segment != (to-1)/Segment {
		panic("asm: a range of tokens must lie in one segment")
	}
}
