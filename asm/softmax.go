package asm

import "math"

// Stat summarizes the scores that a row has seen: their maximum, and the sum of
// e^(score − Max).
type Stat struct{ Max, Sum float32 }

// NoScores returns the Stat of a row that has seen nothing.
func NoScores() Stat { return Stat{Max: -math.MaxFloat32} }

// Softmax replaces the scores with indices in [from, to), in each of
// len(stats) rows, by e^(score − Max). A score of −∞ is hidden: it changes no
// bit of the Stat. Rows are stride apart, and must have room to round the range
// outwards to multiples of 16, since a score's lane follows from its index.
func (k Kernels) Softmax(stats []Stat, scores []float32, stride, from, to int) {
	first, end := from/stripLanes*stripLanes, roundUp(to, stripLanes)
	if len(stats) == 0 || from >= to || stride < 0 {
		panic("asm: softmax over nothing")
	}
	scores = written(read(scores, (len(stats)-1)*stride+end))
	if first < from || to < end {
		for r := range stats {
			Hide(scores[r*stride:][first:from])
			Hide(scores[r*stride:][to:end])
		}
	}
	k.softmax(written(stats), scores[first:], stride, end-first)
}

// Hide sets scores to −∞.
func Hide(scores []float32) {
	for i := range scores {
		scores[i] = float32(math.Inf(-1))
	}
}

// Merge folds a later segment's stats and weighted sums into the running ones,
// row by row. Rows are width long, a multiple of 16. A row that saw nothing in
// the segment is skipped.
func (k Kernels) Merge(stats []Stat, sums []float32, moreStats []Stat, moreSums []float32, width int) {
	rows := len(stats)
	if rows == 0 || width <= 0 || width%stripLanes != 0 {
		panic("asm: merge needs rows of whole strips")
	}
	k.merge(written(stats), written(read(sums, rows*width)), read(moreStats, rows), read(moreSums, rows*width), width)
}

func softmaxGo(stats []Stat, scores []float32, stride, width int) {
	for r := range stats {
		row, stat := scores[r*stride:][:width], NoScores()
		for _, score := range row {
			stat.Max = max(stat.Max, score)
		}
		for i, score := range row {
			row[i] = expGo(score - stat.Max)
			stat.Sum += row[i]
		}
		stats[r] = stat
	}
}

func mergeGo(stats []Stat, sums []float32, moreStats []Stat, moreSums []float32, width int) {
	for r, more := range moreStats {
		if more.Sum == 0 {
			continue
		}
		highest := max(stats[r].Max, more.Max)
		weight, moreWeight := expGo(stats[r].Max-highest), expGo(more.Max-highest)
		stats[r] = Stat{Max: highest, Sum: stats[r].Sum*weight + more.Sum*moreWeight}
		for i := r * width; i < (r+1)*width; i++ {
			sums[i] = sums[i]*weight + moreSums[i]*moreWeight
		}
	}
}
