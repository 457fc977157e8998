package llm

import (
	"maps"
	"math"
)

// biasOf returns a copy of a request's biases, with a ban for each token that the model's files suppress.
func (m *Model) biasOf(r *Request) map[int32]float64 {
	bias := maps.Clone(r.LogitBias)
	for _, id := range m.generation.suppressed {
		if id < 0 || int(id) >= m.weights.Vocabulary { // Transformers and llama.cpp pass over these too.
			continue
		}
		if bias == nil {
			bias = map[int32]float64{}
		}
		bias[id] = math.Inf(-1)
	}
	return bias
}

func (m *Model) checkBias(r *Request) error {
	vocabulary := m.weights.Vocabulary
	for id, bias := range r.LogitBias {
		inRange := math.IsInf(bias, -1) || math.Abs(bias) <= 100
		if id < 0 || int(id) >= vocabulary || !inRange {
			return refuse("logit_bias",
				"logit_bias gives token %d a bias of %v, but tokens are 0 to %d and biases -100 to 100",
				id, bias, vocabulary-1)
		}
	}
	allowed := vocabulary
	for _, bias := range m.biasOf(r) {
		if math.IsInf(bias, -1) {
			allowed--
		}
	}
	if needed := max(r.Beams, 1); allowed < min(needed, vocabulary) {
		return refuse("logit_bias", "logit_bias bans all but %d tokens, and must leave at least %d", allowed, needed)
	}
	return nil
}
