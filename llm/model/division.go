package model

import (
	"slices"

	"github.com/quire/quire/asm"
)

const (
	// leastTaskCost is the least work in a task, in bytes of weights: about 10 µs. Starting a task costs
	// about 1 µs, as its streams of memory start cold.
	leastTaskCost       = 256 << 10
	multiplyAddsPerByte = 2 // take as long as reading one byte of weights
	// piecesPerWorker is how many pieces a product should have for each worker, so that all end together.
	piecesPerWorker = 8
)

// division cuts a product's pieces into tasks by their cost. The tasks come in rounds of one for each worker, and
// a round takes half of what is left. Long tasks first stream best, and short ones last end together. Each
// worker finds its own task's pieces, so that the caller's part does not grow with the workers.
type division struct {
	halves  int   // the pieces in a band
	before  []int // before[i] sums the cost of one piece over the bands before band i
	workers int   // that have a task in a round
	least   int   // cost of a task, unless there is too little
}

// divide returns the number of tasks. Halves is how many half panels each band has in the phase.
func (d *division) divide(bands []band, halves, workers int) (tasks int) {
	weights := bands[0].parts[0].weights
	halfBytes := len(weights.Data) / weights.Panels() / 2
	d.halves, d.before, d.least = halves, append(d.before[:0], 0), leastTaskCost
	for i, b := range bands {
		cost := max(halfBytes, b.rows*weights.In*asm.HalfLanes/multiplyAddsPerByte)
		d.before, d.least = append(d.before, d.before[i]+cost), max(d.least, cost)
	}
	d.workers = min(workers, len(bands)*d.halves)
	for left := d.total(); left > 0; left -= d.round(left) {
		tasks += d.workers
	}
	return tasks
}

func (d *division) total() int { return d.before[len(d.before)-1] * d.halves }

// round returns how much of the cost that is left goes into the next round.
func (d *division) round(left int) int {
	if left < 2*d.workers*d.least {
		return left
	}
	return left / 2
}

// piecesOf returns the range of a task's pieces, which may be empty.
func (d *division) piecesOf(task int) (first, end int) { return d.start(task), d.start(task + 1) }

// start returns a task's first piece.
func (d *division) start(task int) int {
	done := 0
	for ; task >= d.workers; task -= d.workers {
		done += d.round(d.total() - done)
	}
	round := d.round(d.total() - done)
	cost := done + round*task/d.workers
	band, _ := slices.BinarySearch(d.before[1:], ceilDiv(cost, d.halves))
	each := d.before[band+1] - d.before[band]
	half := (cost - d.before[band]*d.halves + each/2) / each
	if last := done+round == d.total(); !last && half < d.halves {
		half -= half % 2 // A whole panel is read in more streams.
	}
	return band*d.halves + half
}
