package server_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

func TestLlamaServersSamplingReachesTheModel(t *testing.T) {
	s := launchShort(t, llm.Config{})
	r := route{"/v1/completions", `"prompt": [5, 6, 7], "seed": 1, "ignore_eos": true, "return_token_ids": true`}
	answer := func(fields string) []int32 {
		type choice struct {
			IDs []int32 `json:"token_ids"`
		}
		return get[struct{ Choices []choice }](s, r.path, r.with(fields)).Choices[0].IDs
	}
	for _, c := range []struct {
		base, field string
		want        llm.Sampling
	}{
		{
			`"temperature": 3, "top_p": 0.5`, `"samplers": "edskypmxt"`,
			llm.Sampling{Temperature: 3, TopP: 0.5, TemperatureLast: true},
		},
		{
			`"temperature": 3, "repeat_penalty": 0.2`, `"repeat_last_n": 1`,
			llm.Sampling{Temperature: 3, RepetitionPenalty: 0.2, PenaltyWindow: 1},
		},
		{
			`"frequency_penalty": -2`, `"repeat_last_n": -1`,
			llm.Sampling{Temperature: 1, FrequencyPenalty: -2, PenaltyWindow: math.MaxInt},
		},
	} {
		result, err := s.model.Generate(t.Context(), llm.Request{
			Tokens: []int32{5, 6, 7}, MaxTokens: 16, IgnoreEOS: true, Seed: new(uint64(1)), Sampling: &c.want,
		})
		require.NoError(t, err)
		var want []int32
		for _, token := range result.Tokens {
			want = append(want, token.ID)
		}
		assert.Equal(t, want, answer(c.base+", "+c.field), c.field)
		assert.NotEqual(t, want, answer(c.base), c.field)
	}

	// At this temperature a bias of -100 only makes a token a little less likely.
	const hot = `"temperature": 100, "top_k": 0`
	bans := ""
	for id := 1; id < s.model.Vocabulary(); id++ {
		bans += fmt.Sprintf(", [%d, false]", id)
	}
	assert.Equal(t, make([]int32, 16), answer(hot+`, "logit_bias": [[0, 0]`+bans+`]`))
	s.assertRefuses(r, `"logit_bias": [[0, false]`+bans+`]`, "logit_bias")
}
