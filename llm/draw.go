package llm

import (
	"cmp"
	"math"
	"slices"

	"github.com/quire/quire/asm"
)

// A vocabulary has up to a quarter of a million tokens, and a filter keeps a few dozen. So the kernels
// skip over the rest, and only the few are sorted.

// ranked is a token with its logit or weight.
type ranked struct {
	id    int32
	value float32
}

// draw picks from the tokens that pass the filters, by a number in [0, 1).
func (s *sampler) draw(c *choice, logits []float32, highest float32, number float64) int32 {
	byWeight := cmp.Or(c.TopP, 1) < 1 || c.MinP > 0
	if !byWeight && !c.limitsCount(logits) {
		total := s.exponentiate(logits, highest, c.Temperature)
		return reachAmongAll(s.weights, number*total)
	}
	filterTemperature := c.Temperature
	if c.TemperatureLast && byWeight { // Top-k does not depend on it.
		filterTemperature = 1
	}
	kept := s.filter(c, logits, highest, filterTemperature)
	if filterTemperature != c.Temperature {
		kept = s.weigh(kept, logits, highest, c.Temperature)
	}
	return kept[reach(kept, number*sum(kept))].id
}

func (c *choice) limitsCount(logits []float32) bool { return c.TopK > 0 && c.TopK < len(logits) }

// filter returns the tokens that top-k, top-p and min-p keep at a temperature, with their weights.
func (s *sampler) filter(c *choice, logits []float32, highest float32, temperature float64) (kept []ranked) {
	topP, least := cmp.Or(c.TopP, 1), max(float32(c.MinP), math.SmallestNonzeroFloat32)
	var total float64
	switch {
	case c.limitsCount(logits):
		kept = s.weigh(s.best(logits, c.TopK), logits, highest, temperature)
		total = sum(kept)
	case topP < 1:
		total = s.exponentiate(logits, highest, temperature)
		kept = s.heaviest(topP*total, least)
	default:
		s.exponentiate(logits, highest, temperature)
		return s.atLeast(least)
	}
	if topP < 1 {
		kept = kept[:reach(kept, topP*total)+1]
	}
	return slices.DeleteFunc(kept, func(r ranked) bool { return r.value < least })
}

// exponentiate sets the weights to e^((logit − highest) / temperature) and returns their sum.
func (s *sampler) exponentiate(logits []float32, highest float32, temperature float64) float64 {
	const padding = 16 // Softmax works in whole vectors.
	n := len(logits)
	s.weights = slices.Grow(s.weights[:0], n+padding)[:n]
	s.kernels.Affine(s.weights, logits, 1, -highest) // First, so that scaling cannot overflow upwards.
	if temperature != 1 {
		s.kernels.Scale(s.weights, s.weights, float32(1/temperature))
	}
	s.kernels.Softmax(make([]asm.Stat, 1), s.weights[:n+padding], 0, 0, n)
	var a, b, c, d float64 // One sum would wait for each addition.
	rest := s.weights
	for ; len(rest) >= 4; rest = rest[4:] {
		a, b, c, d = a+float64(rest[0]), b+float64(rest[1]), c+float64(rest[2]), d+float64(rest[3])
	}
	for _, weight := range rest {
		a += float64(weight)
	}
	return a + b + c + d
}

// weigh gives some tokens, the likeliest among them, their weights. It drops those that have none.
func (s *sampler) weigh(tokens []ranked, logits []float32, highest float32, temperature float64) []ranked {
	s.weights = s.weights[:0]
	for _, r := range tokens {
		s.weights = append(s.weights, logits[r.id])
	}
	s.exponentiate(s.weights, highest, temperature)
	for i, weight := range s.weights {
		tokens[i].value = weight
	}
	return slices.DeleteFunc(tokens, func(r ranked) bool { return r.value == 0 })
}

// heaviest returns, in order, enough of the highest weights to make up a sum, but none below least.
func (s *sampler) heaviest(wanted float64, least float32) []ranked {
	const step = 8
	for floor := float32(1.0 / step); ; floor /= step {
		if kept := s.atLeast(max(floor, least)); floor <= least || sum(kept) >= wanted {
			slices.SortFunc(kept, higherFirst)
			return kept
		}
	}
}

// atLeast returns the tokens whose weights reach a floor, which is above 0.
func (s *sampler) atLeast(floor float32) []ranked {
	below := math.Nextafter32(floor, 0)
	s.ranked = s.ranked[:0]
	for id := s.nextAbove(s.weights, 0, below); id < len(s.weights); id = s.nextAbove(s.weights, id+1, below) {
		s.ranked = append(s.ranked, ranked{int32(id), s.weights[id]})
	}
	return s.ranked
}

// nextAbove saves the call of the kernel where the very next value is above the floor.
func (s *sampler) nextAbove(values []float32, from int, floor float32) int {
	if from < len(values) && values[from] > floor {
		return from
	}
	return s.kernels.NextAbove(values, from, floor)
}

// best returns the k highest values, in order, without sorting them all.
func (s *sampler) best(values []float32, k int) []ranked {
	if k == 0 {
		return nil
	}
	kept, floor := s.ranked[:0], float32(math.Inf(-1))
	for id := s.nextAbove(values, 0, floor); id < len(values); id = s.nextAbove(values, id+1, floor) {
		kept = append(kept, ranked{int32(id), values[id]})
		if len(kept) == 2*k {
			slices.SortFunc(kept, higherFirst)
			kept, floor = kept[:k], kept[k-1].value
		}
	}
	slices.SortFunc(kept, higherFirst)
	s.ranked = kept
	return kept[:min(k, len(kept))]
}

func higherFirst(a, b ranked) int {
	switch {
	case a.value > b.value:
		return -1
	case a.value < b.value:
		return 1
	}
	return int(a.id - b.id)
}

func sum(tokens []ranked) (total float64) {
	for _, r := range tokens {
		total += float64(r.value)
	}
	return total
}

// reach returns the index at which the running sum first reaches the target.
func reach(tokens []ranked, target float64) int {
	for i, r := range tokens {
		target -= float64(r.value)
		if target <= 0 {
			return i
		}
	}
	return len(tokens) - 1
}

// reachAmongAll is reach for the weights of the whole vocabulary. It never gives a token without weight.
func reachAmongAll(weights []float32, target float64) (last int32) {
	for id, weight := range weights {
		if weight == 0 {
			continue
		}
		last = int32(id)
		target -= float64(weight)
		if target <= 0 {
			break
		}
	}
	return last
}
