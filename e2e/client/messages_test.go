package client

import (
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

// anthropic returns Anthropic's own client, which adds some fields to each request.
func (s *site) anthropic(fields map[string]any) *anthropic.MessageService {
	options := []option.RequestOption{
		option.WithoutEnvironmentDefaults(), option.WithBaseURL(s.url), option.WithAPIKey("key"),
		option.WithMaxRetries(0),
	}
	return new(anthropic.NewClient(append(options, setting(fields, option.WithJSONSet)...)...).Messages)
}

func messageOf(text string) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: "any", MaxTokens: 200,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(text))},
	}
}

// message returns a reply, having checked that its stream joins to the same.
func (s *site) message(params anthropic.MessageNewParams, fields map[string]any) *anthropic.Message {
	s.t.Helper()
	client, seed := s.anthropic(fields), option.WithJSONSet("seed", 1)
	whole, err := client.New(s.t.Context(), params, seed)
	require.NoError(s.t, err)

	var joined anthropic.Message
	stream := client.NewStreaming(s.t.Context(), params, seed)
	for stream.Next() {
		require.NoError(s.t, joined.Accumulate(stream.Current()))
	}
	require.NoError(s.t, stream.Err())
	want, err := whole.ToParam().MarshalJSON()
	require.NoError(s.t, err)
	got, err := joined.ToParam().MarshalJSON()
	require.NoError(s.t, err)
	require.JSONEq(s.t, string(want), string(got))
	require.Equal(s.t, []any{whole.StopReason, whole.StopSequence, whole.Usage.OutputTokens, promptTokens(whole)},
		[]any{joined.StopReason, joined.StopSequence, joined.Usage.OutputTokens, promptTokens(&joined)})
	return whole
}

func promptTokens(m *anthropic.Message) int64 {
	return m.Usage.InputTokens + m.Usage.CacheReadInputTokens + m.Usage.CacheCreationInputTokens
}

func TestAMessageThinksSpeaksAndCalls(t *testing.T) {
	s, _ := scripted(t, append([]string{"It may "}, weatherScript[1:]...)...)
	params := messageOf("Coat?")
	tool := anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{}, "weather")
	params.Tools = []anthropic.ToolUnionParam{tool}
	params.Thinking = anthropic.ThinkingConfigParamOfEnabled(1024)
	params.CacheControl = anthropic.NewCacheControlEphemeralParam()

	first := s.message(params, s.steering)
	require.Equal(t, anthropic.StopReasonToolUse, first.StopReason)
	require.Len(t, first.Content, 4)
	require.Equal(t, "It may rain.", first.Content[0].AsThinking().Thinking)
	require.Equal(t, "Wait.", first.Content[1].AsText().Text)
	call := first.Content[2].AsToolUse()
	require.Equal(t, "weather", call.Name)
	require.JSONEq(t, `{"city": "Oslo"}`, string(call.Input))
	require.Positive(t, first.Usage.CacheCreation.Ephemeral5mInputTokens)

	params.Thinking.OfEnabled.Display = anthropic.ThinkingConfigEnabledDisplayOmitted
	hidden := s.message(params, s.steering)
	require.Empty(t, hidden.Content[0].AsThinking().Thinking)
	var counts []int64
	for _, earlier := range []*anthropic.Message{first, hidden} {
		next := params
		result := anthropic.NewUserMessage(anthropic.NewToolResultBlock(call.ID, "It pours.", false))
		next.Messages = []anthropic.MessageParam{params.Messages[0], earlier.ToParam(), result}
		reply := s.message(next, s.steering)
		require.GreaterOrEqual(t, reply.Usage.CacheReadInputTokens, promptTokens(first))
		counts = append(counts, promptTokens(reply))
	}
	require.Equal(t, counts[0], counts[1], "the signature brings the thinking back")
}

func TestAMessageEndsForEachReason(t *testing.T) {
	s, _ := scripted(t, "Seven.", "STOP")
	stopped := s.message(messageOf("How many?"), s.steering)
	require.Equal(t, anthropic.StopReasonStopSequence, stopped.StopReason)
	require.Equal(t, []string{"Seven.", "STOP"}, []string{stopped.Content[0].Text, stopped.StopSequence})

	s = launch(t, llm.Config{Model: tiny}, server.Options{})
	params := messageOf("Where?")
	params.OutputConfig.Format.Schema = citySchema
	whole := s.message(params, nil)
	require.Equal(t, anthropic.StopReasonEndTurn, whole.StopReason)
	require.Regexp(t, cityPattern, whole.Content[0].Text)
	counted := anthropic.MessageCountTokensParams{Messages: params.Messages}
	count, err := s.anthropic(nil).CountTokens(t.Context(), counted)
	require.NoError(t, err)
	require.Equal(t, promptTokens(whole), count.InputTokens)

	params = messageOf("Go.")
	for tokens, want := range map[int64]anthropic.StopReason{
		0: "max_tokens", 3: "max_tokens", 600: "model_context_window_exceeded",
	} {
		params.MaxTokens = tokens
		require.Equal(t, want, s.message(params, map[string]any{"ignore_eos": true}).StopReason)
	}
}

func TestErrorsHaveAnthropicsShape(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{APIKey: "key"})
	var refusal *anthropic.Error
	_, err := s.anthropic(nil).New(t.Context(), messageOf("Hi."), option.WithAPIKey("wrong"))
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, http.StatusUnauthorized, refusal.StatusCode)
	require.EqualValues(t, "authentication_error", refusal.Type())

	_, err = s.anthropic(nil).New(t.Context(), messageOf(strings.Repeat("a b ", 400)))
	require.ErrorAs(t, err, &refusal)
	require.EqualValues(t, "invalid_request_error", refusal.Type())
	require.Contains(t, refusal.RawJSON(), `"message":"prompt is too long: `)
	require.Contains(t, refusal.RawJSON(), `"request_id":"`+refusal.RequestID+`"`)
}
