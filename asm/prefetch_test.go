package asm

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// Prefetching shows in no result, so this walks the streams to their ends.
func TestTheStreamsOfALookaheadCoverItsTokens(t *testing.T) {
	const line = 64
	for blockSize := 4; blockSize <= Segment; blockSize *= 2 {
		step := max(blockSize, streamTokens)
		for tokens := step; tokens <= Segment; tokens += step {
			h := Head{Layout: Layout{BlockSize: blockSize, KeyDim: 64, ValueDim: 64}, Offset: line}
			missing := map[uintptr]bool{}
			for range tokens / blockSize {
				block := make([]byte, h.Offset+h.Bytes()+line)
				block = block[-uintptr(unsafe.Pointer(&block[0]))%line:]
				for at := h.Offset; at < h.Offset+h.Bytes(); at += line {
					missing[uintptr(unsafe.Pointer(&block[at]))/line] = true
				}
				h.Blocks = append(h.Blocks, block)
			}
			var l Lookahead
			l.Aim(&h, 0, tokens, 1)
			for range 2 * tokens / streamTokens { // for keys and for values
				s := l.next()
				for range streamTokens * h.KeyDim * h.Type.Size() / line {
					delete(missing, (s.starts[s.cursor/8%streamCount]+uintptr(s.cursor))/line)
					s.cursor += 2 * s.pace
				}
			}
			require.Empty(t, missing, "%d tokens in blocks of %d", tokens, blockSize)
			require.Zero(t, l.next().pace, "and then it rests")
		}
	}
}

func TestTheKernelsKeepPaceWithWhatTheyRead(t *testing.T) {
	for _, tier := range Available()[1:] { // Plain Go does not prefetch.
		for typ := range Q8 + 1 {
			for rows := 1; rows <= TileRows; rows++ {
				layout := Layout{Type: typ, BlockSize: Segment, KeyDim: 64, ValueDim: 64}
				h := Head{Layout: layout, Ahead: new(Lookahead)}
				h.Blocks = [][]byte{make([]byte, h.Bytes())}
				h.Ahead.Aim(&h, 0, Segment, 1)
				scores, queries := make([]float32, rows*ScoreStride), make([]float32, rows*64)
				Kernels{tier: tier}.Scores(scores, queries, rows, &h, 0, Segment)
				require.Equal(t, h.keyBytes(), streamCount*h.Ahead.cursor, "%v, %v, %d rows", tier, typ, rows)
			}
		}
	}
}

func TestReadingASegmentTakesTheStreamsToTheirEnds(t *testing.T) {
	for _, tier := range Available()[1:] {
		for blockSize := stripLanes; blockSize <= Segment; blockSize *= 2 {
			layout := Layout{Type: F16, BlockSize: blockSize, KeyDim: 128, ValueDim: 128}
			h := Head{Layout: layout, Ahead: new(Lookahead)}
			h.Blocks = slices.Repeat([][]byte{make([]byte, h.Bytes())}, Segment/blockSize)
			h.Ahead.Aim(&h, 0, Segment, 1)
			k, scores := Kernels{tier: tier}, make([]float32, ScoreStride)
			k.Scores(scores, make([]float32, h.KeyDim), 1, &h, 0, Segment)
			require.NotZero(t, h.Ahead.next().pace, "half is left after the keys")
			k.Values(make([]float32, h.ValueDim), h.SumWidth(), scores, 1, &h, 0, Segment, false)
			require.Zero(t, h.Ahead.next().pace, "%v, blocks of %d", tier, blockSize)
		}
	}
}

func TestASingleTilePrefetchesItsValuesAndThenTheNextKeys(t *testing.T) {
	for _, tier := range Available()[1:] {
		layout := Layout{Type: F16, BlockSize: 32, KeyDim: 128, ValueDim: 128}
		h, next := Head{Layout: layout, Ahead: new(Lookahead)}, Head{Layout: layout}
		h.Blocks = slices.Repeat([][]byte{make([]byte, h.Bytes())}, streamCount)
		next.Blocks = slices.Repeat([][]byte{make([]byte, h.Bytes())}, streamCount)
		reached := func() uintptr { return h.Ahead.starts[0] + uintptr(h.Ahead.cursor) }
		h.Ahead.AimAtValues(&h, 0, Segment)
		h.Ahead.ThenAtKeys(&next, 0, Segment)
		require.Equal(t, uintptr(unsafe.Pointer(&h.Blocks[0][h.keyBytes()])), reached())

		k, scores := Kernels{tier: tier}, make([]float32, ScoreStride)
		k.Scores(scores, make([]float32, h.KeyDim), 1, &h, 0, Segment)
		require.Equal(t, uintptr(unsafe.Pointer(&h.Blocks[0][0]))+uintptr(h.Bytes()), reached())
		k.Values(make([]float32, h.ValueDim), h.SumWidth(), scores, 1, &h, 0, Segment, false)
		require.Equal(t, uintptr(unsafe.Pointer(&next.Blocks[0][h.keyBytes()])), reached())
	}
}
