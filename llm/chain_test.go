package llm

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/chain"
)

func naiveSoftmax(logits []float64) []float64 {
	probabilities, highest, total := make([]float64, len(logits)), slices.Max(logits), 0.0
	for _, logit := range logits {
		total += math.Exp(logit - highest)
	}
	for id, logit := range logits {
		probabilities[id] = math.Exp(logit-highest) / total
	}
	return probabilities
}

// naiveSampler returns the logits after one of llama.cpp's samplers. Those that it drops are −∞.
func naiveSampler(sampler chain.Chain, s Sampling, logits []float64, history []int32) []float64 {
	probabilities, result := naiveSoftmax(logits), slices.Clone(logits)
	for id, logit := range logits {
		rank, above, count := 0, 0.0, 0.0
		for other := range logits {
			if logits[other] > logit {
				rank++
				above += probabilities[other]
			}
		}
		for age := range min(len(history), s.PenaltyWindow) {
			if int(history[len(history)-1-age]) == id {
				count++
			}
		}
		switch {
		case sampler == chain.Penalties && count > 0:
			result[id] = logit * math.Pow(cmp.Or(s.RepetitionPenalty, 1), -math.Copysign(1, logit))
			result[id] -= count*s.FrequencyPenalty + s.PresencePenalty
		case sampler == chain.Temperature && s.Temperature > 0:
			result[id] /= s.Temperature
		case sampler == chain.Temperature && rank > 0,
			sampler == chain.TopK && s.TopK > 0 && rank >= s.TopK,
			sampler == chain.TopP && s.TopP > 0 && above >= s.TopP,
			sampler == chain.MinP && probabilities[id] < s.MinP*slices.Max(probabilities):
			result[id] = math.Inf(-1)
		}
	}
	return result
}

// naiveChain returns each token's probability after llama.cpp's chain of samplers.
func naiveChain(order chain.Chain, c *choice, logits []float32, history []int32) []float64 {
	wide := make([]float64, len(logits))
	for id, logit := range logits {
		wide[id] = float64(logit) + c.bias[int32(id)]
	}
	for _, letter := range order {
		wide = naiveSampler(chain.Chain(letter), c.Sampling, wide, history)
	}
	return naiveSoftmax(wide)
}

func pick[T any](rng *rand.Rand, values ...T) T { return values[rng.IntN(len(values))] }

// randomChain returns samplers in any order, of which some may be missing or repeated.
func randomChain(rng *rand.Rand) chain.Chain {
	letters := []byte("etkpm" + pick(rng, "", "", "e", "t", "k", "p", "m"))
	rng.Shuffle(len(letters), func(i, j int) { letters[i], letters[j] = letters[j], letters[i] })
	return chain.Chain(letters[rng.IntN(3):])
}

// drawnShares returns each token's share of draws by evenly spread numbers, and so its probability within 1/draws.
func drawnShares(s *sampler, c *choice, logits []float32, prompt, answer []int32, draws int) []float64 {
	shares, adjusted := make([]float64, len(logits)), s.penalize(c, logits, prompt, answer)
	for i := range draws {
		shares[s.draw(c, adjusted, slices.Max(adjusted), (float64(i)+0.5)/float64(draws))] += 1 / float64(draws)
	}
	return shares
}

func TestSamplingAgreesWithANaiveChain(t *testing.T) {
	const vocabulary, draws = 12, 200
	kernels, err := asm.Select(asm.Auto)
	require.NoError(t, err)
	rng, s := rand.New(rand.NewPCG(1, 2)), &sampler{kernels: kernels}
	for range 1500 {
		logits, history := make([]float32, vocabulary), make([]int32, 1+rng.IntN(16))
		for id := range logits {
			logits[id] = float32(rng.NormFloat64())
		}
		for i := range history {
			history[i] = rng.Int32N(vocabulary)
		}
		banned := rng.Int32N(vocabulary)
		asked := &choice{bias: map[int32]float64{0: 1, banned: math.Inf(-1)}, Sampling: Sampling{
			RepetitionPenalty: pick(rng, 0, 1.7), PresencePenalty: pick(rng, 0, 0, 0.8),
			FrequencyPenalty: pick(rng, 0, 0, -0.3), PenaltyWindow: pick(rng, 1, 3, 8, math.MaxInt),
			Temperature: pick(rng, 0, 0.4, 1, 3), TopK: pick(rng, 0, 0, 1, 4, 7),
			TopP: pick(rng, 0, 0.6, 0.9), MinP: pick(rng, 0, 0.1, 0.4),
		}}
		order := pick(rng, "etkpm", "ekpmt", randomChain(rng), randomChain(rng), randomChain(rng))
		applied, exact := order.Apply(chain.Settings(asked.Sampling))
		if !exact {
			require.NotContains(t, []chain.Chain{"etkpm", "ekpmt"}, order)
			continue
		}

		// The counts are kept from token to token, as they are for an answer.
		c := &choice{Sampling: Sampling(applied), bias: asked.bias, seen: new(seen)}
		prompt := history[:1+rng.IntN(len(history))]
		answer := history[len(prompt):]
		var token Token
		for n := range len(answer) + 1 {
			token, err = s.sample(c, logits, prompt, answer[:n])
			require.NoError(t, err)
		}
		want := naiveChain(order, asked, logits, history)
		require.Positive(t, want[token.ID], "%s %+v", order, asked.Sampling)
		if c.Temperature > 0 {
			got := drawnShares(s, c, logits, prompt, answer, draws)
			require.InDeltaSlice(t, want, got, 1.01/draws, "%s %+v", order, asked.Sampling)
		}
	}
}

func TestOrdersThatChangeNothingAreFollowed(t *testing.T) {
	for order, s := range map[chain.Chain]chain.Settings{
		"ktp":   {Temperature: 0.5, TopK: 5, TopP: 0.9},
		"mtk":   {Temperature: 0.5, TopK: 5, MinP: 0.1},
		"kpkmm": {Temperature: 0.5, TopK: 5, TopP: 0.9, MinP: 0.1},
		"ptm":   {Temperature: 0.5, MinP: 0.1},
		"te":    {Temperature: 0.5, RepetitionPenalty: 2},
		"mtpk":  {Temperature: 0, TopK: 5, TopP: 0.9, MinP: 0.1},
		"mpttk": {Temperature: 0.5, TopK: 1, TopP: 0.9, MinP: 0.1},
	} {
		_, exact := order.Apply(s)
		require.True(t, exact, order)
	}
}
