package client

import (
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

// contentAndTokens returns a chat's content, and the bytes of each of its logprobs.
// It checks that a stream has the same.
func (s *site) contentAndTokens(
	params openai.ChatCompletionNewParams, options ...option.RequestOption,
) (string, []string) {
	spell := func(entries []openai.ChatCompletionTokenLogprob) (tokens []string) {
		for _, entry := range entries {
			var bytes []byte
			for _, b := range entry.Bytes {
				bytes = append(bytes, byte(b))
			}
			tokens = append(tokens, string(bytes))
		}
		return tokens
	}
	params.Logprobs = openai.Bool(true)
	choice := s.chat(params, options...).Choices[0]
	var streamed []string
	for stream := s.Chat.Completions.NewStreaming(s.t.Context(), params, options...); stream.Next(); {
		streamed = append(streamed, spell(stream.Current().Choices[0].Logprobs.Content)...)
	}
	require.Equal(s.t, spell(choice.Logprobs.Content), streamed)
	return choice.Message.Content, streamed
}

func TestAChatsLogProbsAreThoseOfItsContent(t *testing.T) {
	tool := map[string]any{"type": "function", "function": map[string]any{"name": "f"}}
	tools := option.WithJSONSet("tools", []any{tool})
	for _, c := range []struct{ script, want []string }{
		{[]string{"Yes", "!?", "STOP"}, []string{"Yes", "!?"}},
		{[]string{"Yes", "! ST", "OP"}, []string{"Yes", "! "}},
		{[]string{"<think>", "think", "</think>", "\n\nthink", "STOP"}, []string{"think"}},
		{[]string{"é ", "<tool_call>", `{"name": "f", "arguments": {}}`, "</tool_call>", "STOP"}, []string{"é"}},
		{
			[]string{"<tool_call>", "no call", "</tool_call>", "STOP"},
			[]string{"<tool_call>", "no call", "</tool_call>"},
		},
	} {
		s, options := scripted(t, c.script...)
		content, tokens := s.contentAndTokens(chatAbout("a", 1), append(options, tools)...)
		require.Equal(t, c.want, tokens)
		require.Equal(t, strings.Join(c.want, ""), content)
	}
}

func TestLogProbsSpellTheContentWhereTokensCutCharacters(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	favourEOS := option.WithJSONSet("logit_bias", map[string]int{"2": 3})
	ended := 0
	for seed := range 40 {
		params := chatAbout("a", seed)
		content, tokens := s.contentAndTokens(params, favourEOS, option.WithJSONSet("stop", "e"))
		whole := func(text string) string { return strings.ReplaceAll(strings.ToValidUTF8(text, ""), "\ufffd", "") }
		require.Equal(t, whole(content), whole(strings.Join(tokens, "")))
		if s.chat(params, favourEOS).Choices[0].FinishReason == "stop" {
			ended++
		}
	}
	require.Positive(t, ended)
}
