package llm_test

import (
	"bytes"
	"log/slog"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

type samplingKeys = map[string]any

// usualSequence is llama.cpp's default.
const usualSequence = "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature"

func withSampling(t *testing.T, keys samplingKeys) llm.Config {
	changes := map[string]any{}
	for key, value := range keys {
		changes["general.sampling."+key] = value
	}
	return llm.Config{Model: ggufWith(t, "llama", changes)}
}

func TestSamplingDefaultsFromGGUF(t *testing.T) {
	for _, c := range []struct {
		keys samplingKeys
		want llm.Sampling
	}{
		{
			samplingKeys{"temp": float32(0.6), "top_k": 20, "top_p": 0.95, "min_p": 0.05, "penalty_repeat": 1.1},
			llm.Sampling{Temperature: 0.6, TopK: 20, TopP: 0.95, MinP: 0.05, RepetitionPenalty: 1.1},
		},
		{
			samplingKeys{"sequence": usualSequence, "temp": 0.6, "top_p": 0.9},
			llm.Sampling{Temperature: 0.6, TopK: 50, TopP: 0.9, TemperatureLast: true},
		},
		{
			samplingKeys{"sequence": usualSequence, "temp": 1.0},
			llm.Sampling{Temperature: 1, TopK: 50, TemperatureLast: true},
		},
		{
			samplingKeys{"sequence": "Temp;nucleus", "temp": 0.6, "top_k": 20, "top_p": 0.9, "penalty_repeat": 1.1},
			llm.Sampling{Temperature: 0.6, TopP: 0.9},
		},
		{
			samplingKeys{"sequence": "min-p", "temp": 0.6, "min_p": 0.1, "top_p": 0.0, "xtc_probability": 0.5},
			llm.Sampling{Temperature: 1, MinP: 0.1},
		},
		{samplingKeys{"temp": -1.0, "top_k": int32(-1)}, llm.Sampling{}},
		{samplingKeys{"top_p": 0.0}, llm.Sampling{Temperature: 1, TopK: 50, TopP: math.SmallestNonzeroFloat32}},
		{samplingKeys{"temp": 0.0, "penalty_repeat": 1.1, "penalty_last_n": 0}, llm.Sampling{TopK: 50}},
		{
			samplingKeys{"temp": 0.0, "penalty_repeat": 1.1, "penalty_last_n": 64},
			llm.Sampling{TopK: 50, RepetitionPenalty: 1.1, PenaltyWindow: 64},
		},
		{samplingKeys{"temp": 0.0, "penalty_last_n": int32(-1)}, llm.Sampling{TopK: 50, PenaltyWindow: math.MaxInt}},
		{
			samplingKeys{"top_k": 5, "mirostat": 0, "mirostat_tau": 5.0, "xtc_probability": 0.5, "xtc_threshold": 1.0},
			llm.Sampling{Temperature: 1, TopK: 5},
		},
	} {
		config := withSampling(t, c.keys)
		sampling, recommended := open(t, config).Sampling()
		assert.True(t, recommended, c.keys)
		assert.Equal(t, c.want, sampling, c.keys)
		assert.Empty(t, inspect(t, config).Warnings, c.keys)
	}
	for _, keys := range []samplingKeys{nil, {"sequence": "top_k"}} {
		sampling, recommended := open(t, withSampling(t, keys)).Sampling()
		assert.False(t, recommended)
		assert.Zero(t, sampling)
	}
}

func TestGGUFSamplingThatCannotBeFollowedGetsAWarning(t *testing.T) {
	for message, keys := range map[string]samplingKeys{
		"or after min_p":                          {"sequence": "min_p;temp;min_p", "temp": 0.6, "min_p": 0.1},
		"in the order penalties":                  {"sequence": "top_k;penalties", "top_k": 5, "penalty_repeat": 1.1},
		"is not implemented, and is left out":     {"sequence": "top_k;infill"},
		"runs once":                               {"sequence": "temp;temperature", "temp": 0.6},
		"general.sampling.mirostat is 2":          {"mirostat": 2},
		"general.sampling.xtc_probability is 0.5": {"xtc_probability": 0.5},
		"general.sampling.typical_p is 0.9":       {"typical_p": 0.9},
	} {
		var log bytes.Buffer
		config := withSampling(t, keys)
		config.Logger = slog.New(slog.NewTextHandler(&log, nil))
		require.NoError(t, open(t, config).Close())
		assert.Contains(t, log.String(), message)
		warnings := inspect(t, config).Warnings
		require.Len(t, warnings, 1, message)
		assert.Contains(t, warnings[0], message)
	}
}

func TestMalformedGGUFSamplingIsRefused(t *testing.T) {
	for message, keys := range map[string]samplingKeys{
		`general.sampling.temp is "hot"`: {"temp": "hot"},
		"general.sampling.sequence is 3": {"sequence": 3},
		"general.sampling in ":           {"top_p": 7.0},
	} {
		_, err := llm.Open(t.Context(), withSampling(t, keys))
		assert.ErrorContains(t, err, message)
	}
}
