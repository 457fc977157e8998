package attention

import (
	"math"
	"slices"

	"github.com/quire/quire/asm"
)

// A stored key is never rewritten when its position changes, as each rewrite would round it again.
// Rotating a key by an angle gives the same score as rotating the query back by that angle, so
// queries are rotated instead, once for each Run.Shift.

// RoPE is a rotary position embedding. It rotates one pair of dimensions for each frequency.
type RoPE struct {
	Frequencies []float64 // radians per position
	Interleaved bool      // pairs are neighbours, not len(Frequencies) apart
	Offset      int       // the first dimension that it rotates
}

// angles are the cosines and sines of one rotation, by pair.
type angles struct{ cos, sin []float32 }

func (r *RoPE) angles(positions int) angles {
	a := angles{make([]float32, len(r.Frequencies)), make([]float32, len(r.Frequencies))}
	for i, frequency := range r.Frequencies {
		sin, cos := math.Sincos(float64(positions) * frequency)
		a.cos[i], a.sin[i] = float32(cos), float32(sin)
	}
	return a
}

func (r *RoPE) rotate(k asm.Kernels, x []float32, a angles) {
	x = x[r.Offset:]
	if !r.Interleaved {
		k.RoPE(x, a.cos, a.sin)
		return
	}
	for i, cos := range a.cos {
		first, second := x[2*i], x[2*i+1]
		x[2*i] = first*cos - second*a.sin[i]
		x[2*i+1] = second*cos + first*a.sin[i]
	}
}

// unshifter rotates vectors back by the shifts of a call's runs. Its angles outlast the call,
// since other layers and later steps have the same shifts.
type unshifter struct {
	rope    RoPE
	byShift map[int]angles
}

func (u *unshifter) unshift(k asm.Kernels, x []float32, shift int) {
	u.rope.rotate(k, x, u.byShift[shift])
}

// unshifters has an unshifter for each RoPE that an operator has used recently.
type unshifters []*unshifter

// prepare returns an unshifter that has the angles for every shift of a call, or nil if the call needs none.
func (all *unshifters) prepare(c *Call) *unshifter {
	var u *unshifter
	shifted := 0
	for i := range c.Sequences {
		for _, run := range c.Sequences[i].Runs {
			if run.Shift == 0 || len(c.RoPE.Frequencies) == 0 {
				continue
			}
			if u == nil {
				u = all.find(c.RoPE)
			}
			if _, known := u.byShift[run.Shift]; !known {
				u.byShift[run.Shift] = u.rope.angles(-run.Shift)
			}
			shifted++
		}
	}
	const spareAngles = 1 << 16
	if u != nil && len(u.byShift) > 2*shifted+spareAngles/len(u.rope.Frequencies) {
		clear(u.byShift)
		return all.prepare(c)
	}
	return u
}

func (all *unshifters) find(rope RoPE) *unshifter {
	for _, u := range *all {
		samePairs := u.rope.Interleaved == rope.Interleaved && u.rope.Offset == rope.Offset
		if samePairs && slices.Equal(u.rope.Frequencies, rope.Frequencies) {
			return u
		}
	}
	const kept = 4
	u := &unshifter{RoPE{slices.Clone(rope.Frequencies), rope.Interleaved, rope.Offset}, map[int]angles{}}
	*all = append((*all)[max(len(*all)+1-kept, 0):], u)
	return u
}

// shiftedInterval is keys of the current segment that have one shift, and any holes among them.
type shiftedInterval struct {
	interval
	shift int
}

// shiftedKeys is a worker's scratch for a segment with shifted keys.
type shiftedKeys struct {
	unshifter *unshifter        // nil if the call has no shift
	intervals []shiftedInterval // of the current segment

	queries []float32 // [bundle row][KeyDim]
	shifts  []int     // by bundle row: the shift that its query is rotated for, or 0 for none yet
	scores  []float32 // [tile row][ScoreStride]
}

func (s *shiftedKeys) reset(u *unshifter, rows, keyDim int) {
	s.unshifter = u
	if u == nil {
		return
	}
	s.queries, s.shifts = grow(s.queries, rows*keyDim), grow(s.shifts, rows)
	s.scores = grow(s.scores, asm.TileRows*asm.ScoreStride)
	clear(s.shifts)
}

func (s *shiftedKeys) add(keys interval, shift int) {
	switch last := len(s.intervals) - 1; {
	case s.unshifter == nil:
	case last >= 0 && s.intervals[last].shift == shift:
		s.intervals[last].to = keys.to
	default:
		s.intervals = append(s.intervals, shiftedInterval{keys, shift})
	}
}

// inSegment reports whether the current segment has a shifted key.
func (s *shiftedKeys) inSegment() bool {
	return len(s.intervals) > 1 || len(s.intervals) == 1 && s.intervals[0].shift != 0
}

// multiplyShifted is multiply for a tile of rows, from first on, in a segment with shifted keys.
func (s *scratch) multiplyShifted(k asm.Kernels, head *asm.Head, scores []float32, first, rows int, all interval) {
	for _, shifted := range s.shifted.intervals {
		keys := shifted.clamp(all)
		if keys.empty() {
			continue
		}
		// The kernel writes whole tiles, which would spoil the neighbours' scores.
		s.multiply(k, head, s.shifted.scores, s.queriesFor(k, shifted.shift, first, rows, head.KeyDim), rows, keys)
		for at := 0; at < rows*asm.ScoreStride; at += asm.ScoreStride {
			copy(scores[at+keys.from:at+keys.to], s.shifted.scores[at+keys.from:])
		}
	}
}

// queriesFor returns a tile's queries, rotated back by a shift.
func (s *scratch) queriesFor(k asm.Kernels, shift, first, rows, keyDim int) []float32 {
	if shift == 0 {
		return s.queries[first*keyDim:]
	}
	for row := first; row < first+rows; row++ {
		if s.shifted.shifts[row] != shift {
			query := s.shifted.queries[row*keyDim:][:keyDim]
			copy(query, s.queries[row*keyDim:])
			s.shifted.unshifter.unshift(k, query, shift)
			s.shifted.shifts[row] = shift
		}
	}
	return s.shifted.queries[first*keyDim:]
}
