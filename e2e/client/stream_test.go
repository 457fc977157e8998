package client

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

// The tiny model generates arbitrary bytes, so many characters of its answers span tokens.
func TestStreamedChatJoinsToTheWhole(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	var stopped, split int
	for seed := range 30 {
		params := chatAbout("the page", seed)
		params.N, params.Logprobs, params.TopLogprobs = openai.Int(2), openai.Bool(true), openai.Int(3)
		if text := []rune(s.chat(params).Choices[0].Message.Content); seed%2 == 0 && len(text) > 12 {
			params.Stop.OfStringArray = []string{string(text[8:12]), string(text[2:4]) + "never"}
		}
		whole := s.chat(params)
		params.StreamOptions.IncludeUsage = openai.Bool(true)
		joined, chunks := s.streamChat(params)

		require.Empty(t, chunks[len(chunks)-1].Choices)
		require.JSONEq(t, whole.Usage.RawJSON(), chunks[len(chunks)-1].Usage.RawJSON())
		require.Equal(t, whole.Usage.PromptTokens-1, whole.Usage.PromptTokensDetails.CachedTokens)
		for i, want := range whole.Choices {
			got := joined.Choices[i]
			require.EqualValues(t, "assistant", got.Message.Role)
			require.Equal(t, want.Message.Content, got.Message.Content)
			require.Equal(t, want.FinishReason, got.FinishReason)
			require.Len(t, got.Logprobs.Content, len(want.Logprobs.Content))
			for j, token := range want.Logprobs.Content {
				require.Equal(t, token.RawJSON(), got.Logprobs.Content[j].RawJSON())
				require.Len(t, token.TopLogprobs, 3)
			}
			for _, r := range want.Message.Content {
				if r >= utf8.RuneSelf && r != utf8.RuneError {
					split++
				}
			}
		}
		if params.Stop.OfStringArray != nil && whole.Choices[0].FinishReason == "stop" {
			require.NotContains(t, whole.Choices[0].Message.Content, params.Stop.OfStringArray[0])
			stopped++
		}
	}
	require.Positive(t, stopped)
	require.Positive(t, split)

	_, chunks := s.streamChat(chatAbout("the page", 1))
	last := chunks[len(chunks)-1]
	require.Len(t, last.Choices, 1, "unasked, the usage rides on the last choice")
	require.Positive(t, last.Usage.PromptTokensDetails.CachedTokens)
}

func TestStreamedCompletionsJoinToTheWhole(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	params := openai.CompletionNewParams{
		Model: "any", Seed: openai.Int(1), N: openai.Int(2), Echo: openai.Bool(true), Logprobs: openai.Int(1),
	}
	params.Prompt.OfArrayOfStrings = []string{"the pagé", "a"}
	whole, err := s.Completions.New(t.Context(), params)
	require.NoError(t, err)

	texts := make([]string, 4)
	offsets := make([][]int64, 4)
	stream := s.Completions.NewStreaming(t.Context(), params)
	for stream.Next() {
		c := stream.Current().Choices[0]
		texts[c.Index] += c.Text
		offsets[c.Index] = append(offsets[c.Index], c.Logprobs.TextOffset...)
	}
	require.NoError(t, stream.Err())
	for i, c := range whole.Choices {
		require.True(t, strings.HasPrefix(c.Text, params.Prompt.OfArrayOfStrings[i/2]))
		require.Equal(t, c.Text, texts[i])
		require.Equal(t, c.Logprobs.TextOffset, offsets[i])
		require.IsNonDecreasing(t, offsets[i])
	}
	require.Contains(t, offsets[0], int64(8), "the answer starts after the prompt's 8 characters")
}
