package attention

import (
	"iter"

	"github.com/quire/quire/asm"
)

// The kernels read a head whose tokens lie in order, with keys and values apart. Two kinds of cache are
// not like that, and a worker copies what it needs of them into blocks of its own, a segment at a time.
//
// A tree's tokens are stored in the order given. A mask could hide those off a query's path, but the
// others would keep lanes and segments that plain decoding does not give them, and round differently. So
// the path is laid out as plain decoding would have stored it, and a draft gets the very same bits.

// gathered is a worker's blocks for one head in one segment.
type gathered struct {
	memory []byte
	table  [][]byte // as long as the sequence's, but set only within the segment
}

// head returns a head whose blocks for some keys are the worker's.
func (g *gathered) head(l asm.Layout, keys interval) asm.Head {
	size, first := l.Bytes(), keys.from/l.BlockSize
	g.table = grow(g.table, ceilDiv(keys.to, l.BlockSize))
	g.memory = grow(g.memory, (len(g.table)-first)*size)
	for i := range g.table[first:] {
		g.table[first+i] = g.memory[i*size:][:size]
	}
	return asm.Head{Layout: l, Blocks: g.table}
}

// slots yields the filled keys of the current segment that lie in a range, as a logical block and its slots.
func (s *scratch) slots(keys interval, blockSize int) iter.Seq2[int, interval] {
	return func(yield func(int, interval) bool) {
		for _, filled := range s.filled {
			for rest := filled.moved(s.start).clamp(keys); !rest.empty(); {
				slot := rest.from % blockSize
				n := min(rest.to-rest.from, blockSize-slot)
				if !yield(rest.from/blockSize, interval{slot, slot + n}) {
					return
				}
				rest.from += n
			}
		}
	}
}

// pathOf returns a stored head as it would be if only the path to a visit's tokens had been appended.
func (s *scratch) pathOf(stored *asm.Head, v visit) asm.Head {
	keys, past, size := v.keys(), v.sequence.Past, stored.BlockSize
	path := s.path.head(stored.Layout, keys)
	path.Ahead = stored.Ahead
	block := func(logical int) []byte { return stored.Blocks[logical][stored.Offset:] }
	for logical := keys.from / size; logical < past/size; logical++ {
		path.Blocks[logical] = block(logical)
	}
	for logical, slots := range s.slots(interval{past / size * size, past}.clamp(keys), size) {
		path.CopySlots(path.Blocks[logical], slots.from, block(logical), slots.from, slots.to-slots.from)
	}
	token := v.token + v.tokens - 1
	for index := v.index + v.tokens - 1; index >= max(keys.from, past); index-- {
		if at := past + token; index < keys.to {
			path.CopySlots(path.Blocks[index/size], index%size, block(at/size), at%size, 1)
		}
		token = v.sequence.Parents[token]
	}
	return path
}

// panelOf returns a head that has a panel of a latent one's values for some keys, from a dimension on.
func (s *scratch) panelOf(k asm.Kernels, latent *asm.Head, dim int, keys interval) asm.Head {
	panel := s.values.head(latent.PanelLayout(dim), keys)
	panel.Scratch = latent.Scratch
	for _, filled := range s.filled {
		if seen := filled.moved(s.start).clamp(keys); !seen.empty() {
			k.ExtractValues(&panel, latent, dim, seen.from, seen.to)
		}
	}
	return panel
}
