package tokenizer

import "slices"

const idsPerChunk = 1 << 14

// idList collects ids in chunks, since a growing slice leaves four times its final size as garbage.
type idList struct {
	full [][]int32 // each of idsPerChunk ids
	last []int32
}

func (l *idList) len() int { return len(l.full)*idsPerChunk + len(l.last) }

func (l *idList) add(id int32) {
	if len(l.last) == idsPerChunk {
		l.full = append(l.full, l.last)
		l.last = make([]int32, 0, idsPerChunk)
	}
	l.last = append(l.last, id)
}

// truncate keeps the first n ids.
func (l *idList) truncate(n int) {
	if chunk := n / idsPerChunk; chunk < len(l.full) {
		l.last = l.full[chunk]
		l.full = l.full[:chunk]
	}
	l.last = l.last[:n-len(l.full)*idsPerChunk]
}

func (l *idList) slice() []int32 {
	if len(l.full) == 0 {
		return l.last
	}
	return slices.Concat(append(l.full, l.last)...)
}
