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
func (k Kernels) Scores(scores, queries []float32, rows int, h *Head, from, to int) {
	checkSegment(from, to)
	size, lanes, half := h.Type.Size(), min(stripLanes, h.BlockSize), h.KeyDim/2
	t := tile{
		a: grid(queries, rows, h.KeyDim, h.KeyDim), aStride: 4 * h.KeyDim,
		bStride: h.keyStride(),
		cStride: 4 * ScoreStride, cStrip: 4 * lanes,
		rows: rows,
	}
	stripBytes := (h.KeyDim-1)*t.bStride + stripLanes*size
	route := route{head: h}
	route.follow(from, to)
	if h.Type == Q8 {
		h.prefetchScales(from, to)
	}
	// Each half of the dimensions prefetches one piece.
	runs := [2]run{{depth: h.KeyDim - half}, {first: h.KeyDim - half, depth: half}}
	for first := from &^ (tileStrips*lanes - 1); first < to; first += tileStrips * lanes {
		for s := range tileStrips {
			// A strip outside the range repeats one inside, whose block exists.
			memory, slot := h.locate(min(max(first+s*lanes, from), to-1) &^ (lanes - 1))
			runs[0].strips[s] = span(memory, slot*size, stripBytes)
			runs[1].strips[s] = unsafe.Add(runs[0].strips[s], runs[1].first*t.bStride)
		}
		for i := range runs {
			runs[i].ahead, runs[i].far = route.afterKeys(first+i*piece), route.values(first+i*piece)
		}
		t.c = grid(scores[first%Segment:], rows, (tileStrips-1)*lanes+stripLanes, ScoreStride)
		k.tile(h.Type, &t, runs[:min(2, h.KeyDim)])
	}
	if h.Type == Q8 {
		k.scaleScores(scores, rows, h, from, to)
	}
	if race.Enabled {
		race.Read(queries[:rows*h.KeyDim])
		race.Write(scores[:rows*ScoreStride])
	}
}

// Values sums the values from index from up to index to, which lie in one
// segment, under weights laid out like scores. Rows of sums are SumWidth long.
// With resume it goes on from the sums that are there, giving the bits of one
// call over both ranges.
func (k Kernels) Values(sums, weights []float32, rows int, h *Head, from, to int, resume bool) {
	if checkSegment(from, to); h.Type == Q8 {
		k.scaledValues(sums, weights, rows, h, from, to, resume)
	} else {
		k.values(sums, weights, rows, h, from, to, resume)
	}
}

func (k Kernels) values(sums, weights []float32, rows int, h *Head, from, to int, resume bool) {
	size, width, keyBytes := h.Type.Size(), h.SumWidth(), h.keyBytes()
	t := tile{
		a: grid(weights, rows, Segment, ScoreStride), aStride: 4 * ScoreStride,
		bStride: h.valueStride(),
		cStride: 4 * width, cStrip: 4 * stripLanes,
		rows: rows, resume: resume,
	}
	passes, depth := width/TileLanes, min(piece, h.BlockSize)
	route := route{head: h}
	route.follow(from, to)
	var runs [2]run
	for at := from; at < to; t.resume = true {
		// Two runs stay in the first-level cache while every pass takes its dimensions.
		var values [len(runs)]unsafe.Pointer
		var ahead [len(runs)]uintptr
		n := 0
		for ; n < len(runs) && at < to; n++ {
			memory, slot := h.locate(at)
			runs[n].first, runs[n].depth = at%Segment, min(to-at, depth-slot&(depth-1))
			values[n] = span(memory, keyBytes+slot*t.bStride, runs[n].depth*t.bStride)
			ahead[n], runs[n].far = route.afterValues(at), route.laterKeys(at+Segment, at%Segment)
			at += runs[n].depth
		}
		next, part := 0, 0
		for pass := range passes {
			for i := range n {
				for s := range tileStrips {
					// A strip beyond the row repeats the last, into columns that nobody reads.
					runs[i].strips[s] = unsafe.Add(values[i], min((pass*TileLanes+s*stripLanes)*size, t.bStride-stripLanes*size))
				}
				runs[i].ahead = ahead[next] + uintptr(part*depth*TileLanes*size)
				if part++; part == passes {
					next, part = next+1, 0
				}
			}
			t.c = grid(sums[pass*TileLanes:], rows, TileLanes, width)
			k.tile(h.Type, &t, runs[:n])
		}
	}
	if race.Enabled {
		h.reportRead(from, to)
		race.Read(weights[:(rows-1)*ScoreStride+Segment])
		race.Write(sums[:rows*width])
	}
}

// SumRows sets a segment of sums to the rows of scores, each times its factor.
func (k Kernels) SumRows(sums, factors, scores []float32) {
	rows := len(factors)
	sums, scores = written(read(sums, Segment)), read(scores, (rows-1)*ScoreStride+Segment)
	t := tile{a: grid(read(factors, rows), 1, rows, 0), bStride: 4 * ScoreStride, cStrip: 4 * stripLanes, rows: 1}
	for first := 0; first < Segment; first += TileLanes {
		runs := [1]run{{depth: rows}}
		for s := range tileStrips {
			runs[0].strips[s] = unsafe.Pointer(&scores[first+s*stripLanes])
		}
		runs[0].ahead = uintptr(runs[0].strips[0])
		runs[0].far, t.c = runs[0].ahead, unsafe.Pointer(&sums[first])
		k.tile(F32, &t, runs[:])
	}
}

func checkSegment(from, to int) {
	if from < 0 || from >= to || from/Segment != (to-1)/Segment {
		panic("asm: a range of tokens must lie in one segment")
	}
}
