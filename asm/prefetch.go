package asm

import "unsafe"

// Prefetch asks the processor to start loading x. It changes nothing.
func Prefetch(x []float32) { prefetch(x) }

// streams is what the tile kernel prefetches while it computes: several ranges of memory,
// round-robin, one cache line at a time. A core fetches a single range at little more than
// half the speed of eight, as the hardware prefetcher runs a limited distance ahead in each.
type streams struct {
	starts [streamCount]uintptr // They need not be mapped.
	// cursor is the offset into all streams, in bytes. Its bits 3 to 5 select the stream,
	// so the next line is fetched from starts[cursor/8%8] + cursor.
	cursor int
	pace   int // bytes that the cursor advances for each strip of b[k] that is read
}

const (
	streamCount  = 8
	streamTokens = Segment / streamCount // at most
)

// prefetchingTiles is the most tiles of rows that share the prefetching. Later tiles
// run with a pace of 0, for which AVX2 has a loop with fewer instructions.
const prefetchingTiles = 2

// paceFor returns the pace at which the streams together advance by as many bytes as one tile reads,
// while the prefetching tiles run. With fewer than streamCount streams, each must fill adjacent starts.
func paceFor(typ Type, streams, tiles int) int {
	return stripLanes * typ.Size() / streams / min(max(tiles, 1), prefetchingTiles)
}

// idle returns streams that prefetch nothing new: they stay at an address that is in use.
func idle(at unsafe.Pointer) (s streams) {
	for i := range s.starts {
		s.starts[i] = uintptr(at)
	}
	return s
}

// Lookahead makes Scores and Values prefetch the tokens that will be read next. The hardware
// prefetcher cannot predict those, as blocks lie anywhere. A piece is a block, or streamTokens
// of a larger one; each piece becomes one stream or several.
type Lookahead struct {
	streams
	target        // what is not yet in a stream
	then   target // takes over when Values is called, unless it is empty
	bytes  int    // in a stream
}

// target is a range of bytes of a head, in the blocks of a range of tokens.
type target struct {
	head           Head
	from, to       int
	offset, length int
}

// newTarget takes whole blocks, as a token's key is spread all over the first half of one.
func newTarget(h *Head, from, to, offset, length int) target {
	checkSegment(from, to)
	return target{*h, from &^ (h.BlockSize - 1), roundUp(to, h.BlockSize), offset, length}
}

// Aim sets the tokens to prefetch, which lie in one segment. Tiles is the number of row tiles in the
// current work. The first prefetchingTiles of them fetch the range while they go through as many tokens.
func (l *Lookahead) Aim(h *Head, from, to, tiles int) {
	l.start(newTarget(h, from, to, 0, h.Bytes()), tiles)
}

// AimAtValues is for work of a single tile, which need look only half as far ahead. It has the values of
// the current tokens prefetched while their keys are read. That leaves half as much waiting in the caches.
func (l *Lookahead) AimAtValues(h *Head, from, to int) {
	l.start(newTarget(h, from, to, h.keyBytes(), h.Bytes()-h.keyBytes()), 1)
}

// ThenAtKeys follows AimAtValues, and has the next tokens' keys prefetched while those values are read.
func (l *Lookahead) ThenAtKeys(h *Head, from, to int) {
	l.then = newTarget(h, from, to, 0, h.keyBytes())
}

func (l *Lookahead) start(t target, tiles int) {
	l.target, l.then.to, l.pace = t, 0, paceFor(t.head.Type, streamCount, tiles)
	l.nextStreams()
}

// reachValues is told that Values begins. The Lookahead may be nil.
func (l *Lookahead) reachValues() {
	if l != nil && l.then.to > 0 {
		l.start(l.then, 1)
	}
}

// next returns the streams for the next call of the kernel. They change only between calls,
// so the end of a range that is shorter than a segment may not be prefetched.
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
	h := &l.head
	halvings := 0
	tokens, bytes := min(h.BlockSize, streamTokens), l.length/max(h.BlockSize/streamTokens, 1) // of a piece
	for (streamCount>>halvings)*tokens > l.to-l.from {
		halvings++ // With fewer pieces than streams, split them so that every stream is used.
	}
	l.bytes = bytes >> halvings
	for i := range l.starts {
		piece, part := i>>halvings, i&(1<<halvings-1)
		index := l.from + piece*tokens
		within := index&(h.BlockSize-1)/streamTokens*bytes + part*l.bytes
		l.starts[i] = uintptr(h.memory(index, 1)) + uintptr(l.offset+within)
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
