// Package scores adds up the attention that a layer's tokens have had, for eviction
// to go by. Tokens are numbered by their slots in the blocks that are held.
package scores

import (
	"slices"

	"github.com/quire/quire/eviction"
)

// Accumulator is one sequence's scores in one group. Tokens beyond its end have had none.
type Accumulator struct {
	sums    []float64
	queries []int
	history [][]float32 // instead of sums; its steps are never written
}

// Add takes a step's scores, which came from its last queries. It keeps the slice.
func (a *Accumulator) Add(rule eviction.Scoring, scores []float32, queries int) {
	a.queries = extend(a.queries, len(scores))
	for i := range scores {
		a.queries[i] += min(queries, len(scores)-i)
	}
	if rule.History > 0 {
		a.history = append(a.history[max(len(a.history)+1-rule.History, 0):], scores)
		return
	}
	a.sums = extend(a.sums, len(scores))
	for i, score := range pool(scores, rule.Pool) {
		a.sums[i] += float64(score)
	}
}

// Read returns copies of the scores of n tokens, and of the numbers of their queries.
func (a *Accumulator) Read(rule eviction.Scoring, n int) (scores []float64, queries []int) {
	scores, queries = extend(slices.Clone(a.sums), n), extend(slices.Clone(a.queries), n)
	if len(a.history) == 0 {
		return scores, queries
	}
	for _, step := range a.history {
		for i, score := range step {
			scores[i] += float64(score) / float64(len(a.history))
		}
	}
	return pool(scores, rule.Pool), queries
}

// Remove takes out some blocks, given in rising order, and clears the history.
func (a *Accumulator) Remove(blocks []int, blockSize int) {
	a.sums, a.queries = without(a.sums, blocks, blockSize), without(a.queries, blocks, blockSize)
	a.history = nil
}

// Cut forgets all but the first n tokens.
func (a *Accumulator) Cut(n int) {
	a.sums, a.queries = a.sums[:min(n, len(a.sums))], a.queries[:min(n, len(a.queries))]
	for i, step := range a.history {
		a.history[i] = step[:min(n, len(step))]
	}
}

// Clone returns an independent copy.
func (a *Accumulator) Clone() Accumulator {
	return Accumulator{slices.Clone(a.sums), slices.Clone(a.queries), slices.Clone(a.history)}
}

// pool replaces each score by the highest among the width scores from it on. Each pass
// doubles the width that is covered.
func pool[T float32 | float64](scores []T, width int) []T {
	for covered := 1; covered < width; covered *= 2 {
		for i, later := range scores[min(covered, width-covered, len(scores)):] {
			scores[i] = max(scores[i], later)
		}
	}
	return scores
}

func extend[T any](x []T, n int) []T { return append(x, make([]T, max(n-len(x), 0))...) }

// without returns a copy, so that the memory of a long prompt is let go.
func without[T any](x []T, blocks []int, blockSize int) (kept []T) {
	from := 0
	for _, block := range blocks {
		kept = append(kept, x[from:min(block*blockSize, len(x))]...)
		from = min((block+1)*blockSize, len(x))
	}
	return append(kept, x[from:]...)
}
