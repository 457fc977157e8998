package llm_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

func TestEachBeamHasItsOwnPenaltyWindow(t *testing.T) {
	const window, length, penalty = 5, 12, -1.5 // It rewards repeats, so that the best beams have many.
	request := ask(text(1, 9), length)
	request.Beams, request.Samples = 4, 4
	request.Sampling = &llm.Sampling{FrequencyPenalty: penalty, PenaltyWindow: window}
	for _, result := range generateAll(t, openCold(t, "testdata/llama"), request) {
		history, score := slices.Clone(request.Tokens), 0.0
		for _, token := range result.Tokens {
			score += token.LogProb
			for _, id := range history[len(history)-window:] {
				if id == token.ID {
					score -= penalty
				}
			}
			history = append(history, token.ID)
		}
		require.InDelta(t, score/length, result.Score, 1e-4)
	}
}

func TestAPenaltyWindowSurvivesDraftsAndPreemption(t *testing.T) {
	cold, request := openCold(t, "testdata/llama"), seeded(ask(text(1, 60), 70), 7)
	request.Samples = 2
	request.Sampling = &llm.Sampling{
		FrequencyPenalty: -0.7, PenaltyWindow: 6, Temperature: 0.8, TopP: 0.5, TemperatureLast: true,
	}
	m := open(t, llm.Config{Model: "testdata/llama", Speculate: 3, CacheMemory: cold.Runtime().Bytes(288)})
	requireCold(t, cold, request, together(t, m, ask(text(2, 60), 140), request)[1]...)
	require.Positive(t, m.Counters().Preemptions)
	require.Positive(t, m.Counters().AcceptedTokens)
}

func TestBansHoldAndMustLeaveATokenForEachBeam(t *testing.T) {
	m, request := openCold(t, "testdata/llama"), ask(text(1, 9), 8)
	request.LogitBias = map[int32]float64{}
	for id := range int32(m.Vocabulary()) {
		request.LogitBias[id] = math.Inf(-1)
	}
	require.ErrorContains(t, m.Check(t.Context(), request), "bans all but 0 tokens")

	request.LogitBias[7], request.LogitBias[8], request.Samples = -100, -100, 2
	for beams, temperature := range map[int]float64{0: 100, 1: 0, 2: 0} {
		request.Beams, request.Sampling = beams, &llm.Sampling{Temperature: temperature, RepetitionPenalty: 2}
		results := generateAll(t, m, request)
		require.Len(t, results, 2)
		require.Subset(t, []int32{7, 8}, append(ids(results[0]), ids(results[1])...))
	}
	request.Beams, request.Sampling = 3, nil
	require.ErrorContains(t, m.Check(t.Context(), request), "must leave at least 3")
}
