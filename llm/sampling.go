package llm

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/quire/quire/asm"
)

// Sampling says how tokens are chosen. The settings apply in the order below,
// and each is off at zero, so the zero value is greedy.
type Sampling struct {
	RepetitionPenalty float64 // divides the logits of tokens in the prompt or answer; multiplies negative ones
	PresencePenalty   float64 // is subtracted from those of tokens in the answer
	FrequencyPenalty  float64 // likewise, for each time that they occur
	// PenaltyWindow limits the penalties to this many of the latest tokens. As in llama.cpp,
	// all three then treat the prompt's tokens in the window like the answer's.
	PenaltyWindow int

	Temperature float64 // 0 takes the likeliest token, and ignores the settings below
	TopK        int     // keeps the TopK likeliest tokens
	TopP        float64 // keeps the likeliest until they have this share of the probability
	MinP        float64 // keeps those with this share of the likeliest's probability
	// TemperatureLast applies the temperature after the three filters, as llama.cpp does.
	TemperatureLast bool
}

func (s *Sampling) check() error {
	for _, setting := range []struct {
		name             string
		value, low, high float64
	}{
		{"repetition_penalty", cmp.Or(s.RepetitionPenalty, 1), 0.01, 100},
		{"presence_penalty", s.PresencePenalty, -2, 2},
		{"frequency_penalty", s.FrequencyPenalty, -2, 2},
		{"penalty_window", float64(s.PenaltyWindow), 0, math.Inf(1)},
		{"temperature", s.Temperature, 0, 100},
		{"top_k", float64(s.TopK), 0, math.Inf(1)},
		{"top_p", s.TopP, 0, 1},
		{"min_p", s.MinP, 0, 1},
	} {
		if !(setting.value >= setting.low && setting.value <= setting.high) {
			return refuse(setting.name, "%s is %v, but must be from %v to %v",
				setting.name, setting.value, setting.low, setting.high)
		}
	}
	return nil
}

// Below this temperature the distribution is a single token in float32.
const coldest = 1e-5

var errNotFinite = errors.New("the model's logits are not finite: " +
	"its weights may be damaged, or it may need a bf16 or f32 cache")

// choice is how one request's tokens are chosen and reported.
type choice struct {
	Sampling
	bias     map[int32]float64
	seed     uint64
	sample   int // its index in the request
	logProbs bool
	top      int
	seen     *seen  // if set, kept from token to token
	guide    *guide // or nil
}

// sampler is one worker's scratch memory for choosing tokens.
type sampler struct {
	kernels                      asm.Kernels
	penalized, weights, logProbs []float32
	resized                      []float32
	ranked                       []ranked
}

// sample chooses the token after a prompt and the answer so far.
func (s *sampler) sample(c *choice, logits []float32, prompt, answer []int32) (Token, error) {
	id, ok := argmax(s.kernels, logits)
	if !ok {
		return Token{}, errNotFinite
	}
	highest, adjusted := logits[id], logits
	if c.penalizes() || len(c.bias) > 0 || c.guide.adjusts() {
		adjusted = s.penalize(c, logits, prompt, answer)
		if c.guide.adjusts() {
			if err := c.guide.adjust(c.sample, answer, adjusted); err != nil {
				return Token{}, err
			}
		}
		id, _ = argmax(s.kernels, adjusted) // Banned tokens are at −∞.
		switch best := float64(adjusted[id]); {
		case math.IsInf(best, -1) && c.guide.adjusts():
			return Token{}, refuse("logit_bias", "every token that may come next is banned")
		case math.IsInf(best, 0):
			return Token{}, errNotFinite
		}
	}
	if c.Temperature >= coldest {
		id = s.draw(c, adjusted, adjusted[id], uniform(c.seed, c.sample, len(answer)))
	}

	token := Token{ID: id}
	if c.logProbs {
		logTotal := s.logTotal(logits, highest)
		token.LogProb = float64(logits[id]) - logTotal
		token.Top = s.top(logits, logTotal, c.top)
	}
	return token, nil
}

// likeliest returns the k best tokens to go on with, and their scores: their
// log-probabilities, to which a beam search applies the penalties.
func (s *sampler) likeliest(
	c *choice, logits []float32, prompt, answer []int32, k int,
) (tokens []Token, scores []float32, err error) {
	id, ok := argmax(s.kernels, logits)
	if !ok {
		return nil, nil, errNotFinite
	}
	logTotal := s.logTotal(logits, logits[id])
	top := s.top(logits, logTotal, c.top)
	s.logProbs = append(s.logProbs[:0], logits...)
	s.kernels.Affine(s.logProbs, logits, 1, float32(-logTotal))
	for _, r := range s.best(s.penalize(c, s.logProbs, prompt, answer), k) {
		token := Token{ID: r.id, Top: top}
		if c.logProbs {
			token.LogProb = float64(logits[r.id]) - logTotal
		}
		tokens, scores = append(tokens, token), append(scores, r.value)
	}
	return tokens, scores, nil
}

// logTotal returns what to subtract from a logit for its log-probability.
func (s *sampler) logTotal(logits []float32, highest float32) float64 {
	return float64(highest) + math.Log(s.exponentiate(logits, highest, 1))
}

func (s *sampler) top(logits []float32, logTotal float64, k int) (top []Candidate) {
	top = slices.Grow(top, k)
	for _, r := range s.best(logits, k) {
		top = append(top, Candidate{ID: r.id, LogProb: float64(r.value) - logTotal})
	}
	return top
}

// argmax returns the first of the highest logits, and whether all are finite.
func argmax(k asm.Kernels, logits []float32) (id int32, finite bool) {
	for next := 0; next < len(logits); next = k.NextAbove(logits, next+1, logits[id]) {
		id = int32(next)
	}
	return id, k.FirstNotFinite(logits, asm.F32) < 0
}

// uniform depends on the seed, the sample and its tokens so far alone, so that
// batching, preemption and drafts cannot change an answer.
func uniform(seed uint64, sample, generated int) float64 {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	binary.LittleEndian.PutUint64(key[8:], uint64(generated))
	binary.LittleEndian.PutUint64(key[16:], uint64(sample))
	return float64(rand.NewChaCha8(key).Uint64()>>11) / (1 << 53)
}
