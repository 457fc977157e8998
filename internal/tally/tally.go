// Package tally adds up the attention that a layer's tokens have had, for eviction
// to go by. Tokens are numbered by their slots in the blocks that are held.
package tally

import (
	"slices"

	"github.com/quire/quire/eviction"
)

// Tally is one sequence's scores in one group. Tokens beyond its end have had none.
type Tally struct {
	sums    []float64
	queries []int
	history [][]float32 // instead of sums; its steps are never written
}

// Add takes a step's scores, which came from the last so many tokens. It keeps the slice.
func (t *Tally) Add(rule eviction.Scoring, scores []float32, queries int) {
	t.queries = extend(t.queries, len(scores))
	for i := range scores {
		t.queries[i] += min(queries, len(scores)-i)
	}
	if rule.History > 0 {
		t.history = append(t.history[max(len(t.history)+1-rule.History, 0):], scores)
		return
	}
	t.sums = extend(t.sums, len(scores))
	for i, score := range pool(scores, rule.Pool) {
		t.sums[i] += float64(score)
	}
}

// Read returns copies of the scores of n tokens, and of the numbers of their queries.
func (t *Tally) Read(rule eviction.Scoring, n int) (scores []float64, queries []int) {
	scores, queries = extend(slices.Clone(t.sums), n), extend(slices.Clone(t.queries), n)
	if len(t.history) == 0 {
		return scores, queries
	}
	for _, step := range t.history {
		for i, score := range step {
			scores[i] += float64(score) / float64(len(t.history))
		}
	}
	return pool(scores, rule.Pool), queries
}

// Remove takes out some blocks, given in rising order, and clears the history.
func (t *Tally) Remove(blocks []int, blockSize int) {
	t.sums, t.queries, t.history = without(t.sums, blocks, blockSize), without(t.queries, blocks, blockSize), nil
}

// Cut forgets all but the first n tokens.
func (t *Tally) Cut(n int) {
	t.sums, t.queries = t.sums[:min(n, len(t.sums))], t.queries[:min(n, len(t.queries))]
	for i, step := range t.history {
		t.history[i] = step[:min(n, len(step))]
	}
}

// Clone returns a tally that goes its own way.
func (t *Tally) Clone() Tally {
	return Tally{slices.Clone(t.sums), slices.Clone(t.queries), slices.Clone(t.history)}
}

// pool replaces each score by the highest among so many from it on. Each pass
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
		kept, from = append(kept, x[from:min(block*blockSize, len(x))]...), min((block+1)*blockSize, len(x))
	}
	return append(kept, x[from:]...)
}
