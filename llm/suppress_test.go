package llm_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
)

// Gemma 4 12B has such tokens, and writes them into its text unless they are banned.
func TestSuppressedTokensAreNeverGenerated(t *testing.T) {
	want, err := fixture.Read("testdata/llama/expected.json")
	require.NoError(t, err)
	likeliest := want.Greedy[0]
	suppressed := []int32{likeliest, 1 << 20}
	for _, path := range []string{
		edited(t, "generation_config.json", map[string]any{"suppress_tokens": suppressed}),
		ggufWith(t, "llama", map[string]any{"tokenizer.ggml.suppress_tokens": suppressed}),
	} {
		m := open(t, llm.Config{Model: path})
		request := llm.Request{Tokens: want.Prompt, MaxTokens: 1, Sampling: &llm.Sampling{}, TopLogProbs: 2}
		for _, bias := range []map[int32]float64{nil, {likeliest: 100}} {
			request.LogitBias = bias
			token := generateAll(t, m, request)[0].Tokens[0]
			require.Equal(t, likeliest, token.Top[0].ID, "log-probabilities are the model's own")
			require.Equal(t, token.Top[1].ID, token.ID)
		}

		for id := range int32(len(want.Last)) {
			request.LogitBias[id] = math.Inf(-1)
		}
		delete(request.LogitBias, likeliest)
		_, err := m.Generate(t.Context(), request)
		require.ErrorContains(t, err, "bans all but 0 tokens")
	}
}
