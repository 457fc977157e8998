package asm

import "unsafe"

// Prefetch asks the processor to start loading x. It changes nothing.
func Prefetch(x []float32) { prefetch(x) }

// streams is what the tile kernel prefetches while it computes: several stretches
// of memory, a line of each in turn. A core fetches one stretch at little more than
// half the speed of eight, as its own prefetcher runs only so far ahead in each.
type streams struct {
	starts [streamCount]uintptr // They need not be mapped.
	// cursor is how far all have come, in bytes. Its eighths of a line say whose turn
	// it is, so that a line is fetched from starts[cursor/8%8] + cursor.
	cursor int
	pace   int // of the cursor, for each strip of b[k] that is read
}

const (
	streamCount  = 8
	streamTokens = Segment / streamCount // at most
)

// prefetchingTiles is the most tiles of rows that share the prefetching. The others
// have no pace, for which AVX2 has a loop with fewer instructions.
const prefetchingTiles = 2

// paceFor returns the pace at which so many streams advance by what each of so many
// tiles reads. Fewer streams than there are turns must each take neighbouring ones.
func paceFor(typ Type, streams, tiles int) int {
	return stripLanes * typ.Size() / streams / min(max(tiles, 1), prefetchingTiles)
}

// idle returns streams that stay on memory which is in use anyway.
func idle(at unsafe.Pointer) (s streams) {
	for i := range s.starts {
		s.starts[i] = uintptr(at)
	}
	return s
}

// Lookahead has Scores and Values prefetch the tokens that are read after theirs.
// The processor cannot foresee those, as blocks lie anywhere. Each block, or each
// part of a large one, is a piece that makes one stream or several.
type Lookahead struct {
	streams
	head     Head
	from, to int // the tokens that are not yet in a stream
	bytes    int // in a stream
}

// Aim sets it on a range of tokens in one segment, to be fetched while the first
// one or two of so many tiles of rows go through as many tokens.
func (l *Lookahead) Aim(h *Head, from, to, tiles int) {
	checkSegment(from, to)
	// Whole blocks, as a token's key is spread all over the first half of one.
	l.head, l.from, l.to = *h, from&^(h.BlockSize-1), (to+h.BlockSize-1)&^(h.BlockSize-1)
	l.pace = paceFor(h.Type, streamCount, tiles)
	l.nextStreams()
}

// next returns the streams for the next call of the kernel. They change only between
// calls, so the end of a range that is short of a segment can be left to the processor.
func (l *Lookahead) next() *streams {
	if l.cursor >= l.bytes {
		l.nextStreams()
	}
	return &l.streams
}

func (l *Lookahead) nextStreams() {
	l.cursor = 0
	if l.from >= l.to {
		l.pace = 0
		return
	}
	h, halvings := &l.head, 0
	tokens, bytes := min(h.BlockSize, streamTokens), h.Bytes()/max(h.BlockSize/streamTokens, 1) // of a piece
	for (streamCount>>halvings)*tokens > l.to-l.from {
		halvings++ // Too few pieces are cut up, so that no turn is wasted.
	}
	l.bytes = bytes >> halvings
	for i := range l.starts {
		piece, part := i>>halvings, i&(1<<halvings-1)
		index := l.from + piece*tokens
		l.starts[i] = uintptr(h.memory(index, 1)) + uintptr(index&(h.BlockSize-1)/streamTokens*bytes+part*l.bytes)
	}
	l.from += (streamCount >> halvings) * tokens
}

// tileAhead is tile with a Lookahead, which may be nil.
func (k Kernels) tileAhead(typ Type, t *tile, runs []run, l *Lookahead) {
	if l == nil {
		none := idle(t.a)
		k.tile(typ, t, runs, &none)
		return
	}
	k.tile(typ, t, runs, l.next())
}
