package llm

import (
	"cmp"
	"maps"
)

func (s *Sampling) penalizes() bool {
	return cmp.Or(s.RepetitionPenalty, 1) != 1 || s.PresencePenalty != 0 || s.FrequencyPenalty != 0
}

// penalize returns the logits with the bias and the penalties applied.
func (s *sampler) penalize(c *choice, logits []float32, prompt, answer []int32) []float32 {
	s.penalized = append(s.penalized[:0], logits...)
	for id, bias := range c.bias {
		s.penalized[id] += float32(bias)
	}
	if !c.penalizes() {
		return s.penalized
	}
	for id, count := range cmp.Or(c.seen, new(seen)).update(prompt, answer, c.PenaltyWindow) {
		logit, factor := float64(s.penalized[id]), cmp.Or(c.RepetitionPenalty, 1)
		if logit > 0 {
			factor = 1 / factor
		}
		times, present := float64(count), float64(min(count, 1))
		s.penalized[id] = float32(logit*factor - times*c.FrequencyPenalty - present*c.PresencePenalty)
	}
	return s.penalized
}

// seen counts the tokens to penalize, for an answer that only grows.
type seen struct {
	counts  map[int32]int // without a window, a token that is only in the prompt has the count 0
	counted int           // tokens of the answer
}

func (s *seen) clone() seen { return seen{maps.Clone(s.counts), s.counted} }

// update counts the answer's new tokens, and forgets those that they push out of the window.
func (s *seen) update(prompt, answer []int32, window int) map[int32]int {
	if s.counts == nil {
		s.countPrompt(prompt, window)
	}
	for ; s.counted < len(answer); s.counted++ {
		s.counts[answer[s.counted]]++
		switch oldest := len(prompt) + s.counted - window; {
		case window == 0 || oldest < 0:
		case oldest < len(prompt):
			s.forget(prompt[oldest])
		default:
			s.forget(answer[oldest-len(prompt)])
		}
	}
	return s.counts
}

func (s *seen) countPrompt(prompt []int32, window int) {
	s.counts = map[int32]int{}
	if window == 0 {
		for _, id := range prompt {
			s.counts[id] = 0
		}
		return
	}
	for _, id := range prompt[max(len(prompt)-window, 0):] {
		s.counts[id]++
	}
}

func (s *seen) forget(id int32) {
	s.counts[id]--
	if s.counts[id] == 0 {
		delete(s.counts, id)
	}
}
