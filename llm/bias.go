package llm

import "math"

func (m *Model) checkBias(r *Request) error {
	vocabulary := m.weights.Vocabulary
	allowed := vocabulary
	for id, bias := range r.LogitBias {
		banned := math.IsInf(bias, -1)
		inRange := banned || math.Abs(bias) <= 100
		if id < 0 || int(id) >= vocabulary || !inRange {
			return refuse("logit_bias",
				"logit_bias gives token %d a bias of %v, but tokens are 0 to %d and biases -100 to 100",
				id, bias, vocabulary-1)
		}
		if banned {
			allowed--
		}
	}
	if needed := max(r.Beams, 1); allowed < min(needed, vocabulary) {
		return refuse("logit_bias", "logit_bias bans all but %d tokens, and must leave at least %d", allowed, needed)
	}
	return nil
}
