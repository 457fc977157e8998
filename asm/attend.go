package asm

import (
	"unsafe"

	"github.com/quire/quire/internal/race"
)

const (
	// Segment is the number of tokens in one softmax. Segments are cut by cache
	// index alone, so every way of dividing the work adds up alike.
	Segment = 256
	// ScoreStride is the length of a row of scores: a segment, and room for the
	// surplus lanes of a block narrower than a vector.
	ScoreStride = Segment + stripLanes
)

// Scores multiplies rows of queries, KeyDim apart, by the keys from index from
// up to index to, which lie in one segment. The product with token i goes to
// scores[row·ScoreStride + i%Segment]; the rest of the row becomes garbage.
// Meanwhile it prefetches the same tokens' values.
func (k Kernels) Scores(scores, queries []float32, rows int, h *Head, from, to int) {
	checkSegment(from, to)
	size, lanes := h.Type.Size(), min(stripLanes, h.BlockSize)
	keyBytes, valueStride := h.keyBytes(), h.valueStride()
	t := tile{
		a: grid(queries, rows, h.KeyDim, h.KeyDim), aStride: 4 * h.KeyDim,
		bStride: h.keyStride(),
		cStride: 4 * ScoreStride, cStrip: 4 * lanes,
		rows: rows,
	}
	stripBytes := keyBytes - t.bStride + stripLanes*size
	runs := [1]run{{depth: h.KeyDim}}
	for first := from &^ (tileStrips*lanes - 1); first < to; first += tileStrips * lanes {
		for s := range tileStrips {
			// A strip outside the range repeats one inside, whose block exists.
			memory, slot := h.locate(min(max(first+s*lanes, from), to-1) &^ (lanes - 1))
			runs[0].strips[s] = span(memory, slot*size, stripBytes)
			if s%2 == 0 {
				runs[0].ahead[s/2] = uintptr(runs[0].strips[s]) + uintptr(keyBytes+slot*(valueStride-size))
			}
		}
		t.c = grid(scores[first%Segment:], rows, (tileStrips-1)*lanes+stripLanes, ScoreStride)
		k.tile(h.Type, &t, runs[:])
	}
	if race.Enabled {
		h.reportRead(from, to)
		race.Read(queries[:rows*h.KeyDim])
		race.Write(scores[:rows*ScoreStride])
	}
}

// Values sums the values from index from up to index to, which lie in one
// segment, under weights laid out like scores. Rows of sums are SumWidth long.
// With resume it goes on from the sums that are there, giving the bits of one
// call over both ranges. Meanwhile it prefetches the next segment's keys.
func (k Kernels) Values(sums, weights []float32, rows int, h *Head, from, to int, resume bool) {
	checkSegment(from, to)
	size, width, keyBytes := h.Type.Size(), h.SumWidth(), h.keyBytes()
	t := tile{
		a: grid(weights, rows, Segment, ScoreStride), aStride: 4 * ScoreStride,
		bStride: h.valueStride(),
		cStride: 4 * width, cStrip: 4 * stripLanes,
		rows: rows,
	}
	var runs [8]run
	for dim := 0; dim < h.ValueDim; dim += TileLanes {
		t.c, t.resume = grid(sums[dim:], rows, TileLanes, width), resume
		for at := from; at < to; t.resume = true {
			n := 0
			for ; n < len(runs) && at < to; n++ {
				memory, slot := h.locate(at)
				r := &runs[n]
				r.first, r.depth = at%Segment, min(to-at, h.BlockSize-slot)
				values := span(memory, keyBytes+slot*t.bStride, r.depth*t.bStride)
				for s := range r.strips {
					// A strip beyond the row repeats the last, into columns that nobody reads.
					r.strips[s] = unsafe.Add(values, min((dim+s*stripLanes)*size, t.bStride-stripLanes*size))
				}
				r.ahead[0] = h.address(at+Segment, values) + uintptr(dim*r.depth*size)
				r.ahead[1] = r.ahead[0] + uintptr(TileLanes/2*r.depth*size)
				at += r.depth
			}
			k.tile(h.Type, &t, runs[:n])
		}
	}
	if race.Enabled {
		h.reportRead(from, to)
		race.Read(weights[:(rows-1)*ScoreStride+Segment])
		race.Write(sums[:rows*width])
	}
}

func checkSegment(from, to int) {
	if from < 0 || from >= to || from/Segment != (to-1)/Segment {
		panic("asm: a range of tokens must lie in one segment")
	}
}
