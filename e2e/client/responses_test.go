package client

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func responseTo(text string) responses.ResponseNewParams {
	return responses.ResponseNewParams{
		Model: "any", Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(text)},
	}
}

func (s *site) respond(params responses.ResponseNewParams, options ...option.RequestOption) *responses.Response {
	s.t.Helper()
	whole, err := s.Responses.New(s.t.Context(), params, options...)
	require.NoError(s.t, err)
	return whole
}

// streamResponse returns the last event's response, the events' types without repeats, and each item's deltas joined.
func (s *site) streamResponse(
	params responses.ResponseNewParams, options ...option.RequestOption,
) (last responses.Response, types, texts []string) {
	s.t.Helper()
	stream := s.Responses.NewStreaming(s.t.Context(), params, options...)
	var ids []string
	for stream.Next() {
		event := stream.Current()
		require.EqualValues(s.t, len(types), event.SequenceNumber)
		types = append(types, strings.TrimPrefix(event.Type, "response."))
		if event.Type == "response.output_item.added" {
			ids, texts = append(ids, event.Item.ID), append(texts, "")
		} else if strings.HasSuffix(event.Type, ".delta") {
			require.Equal(s.t, ids[event.OutputIndex], event.ItemID)
			texts[event.OutputIndex] += event.Delta
		}
		last = event.Response
	}
	require.NoError(s.t, stream.Err())
	return last, slices.Compact(types), texts
}

func TestAResponseThinksSpeaksAndCalls(t *testing.T) {
	s, steer := scripted(t, weatherScript...)
	params := responseTo("Coat?")
	params.Tools = []responses.ToolUnionParam{responses.ToolParamOfFunction("weather", map[string]any{}, false)}
	params.User = openai.String("u")

	whole := s.respond(params, steer...)
	last, types, texts := s.streamResponse(params, steer...)
	stored, err := s.Responses.Get(t.Context(), last.ID, responses.ResponseGetParams{})
	require.NoError(t, err)
	require.JSONEq(t, last.RawJSON(), stored.RawJSON())
	require.Equal(t, []string{"It may rain.", "Wait.", `{"city": "Oslo"}`, `{}`}, texts)
	for _, got := range []*responses.Response{whole, &last} {
		require.Equal(t, responses.ResponseStatusCompleted, got.Status)
		require.Len(t, got.Output, 4)
		require.Equal(t, texts, []string{
			got.Output[0].AsReasoning().Content[0].Text, got.OutputText(),
			got.Output[2].AsFunctionCall().Arguments, got.Output[3].AsFunctionCall().Arguments,
		})
		require.Equal(t, "weather", got.Output[2].AsFunctionCall().Name)
		require.EqualValues(t, 2, got.Usage.OutputTokensDetails.ReasoningTokens)
	}
	const call = `output_item.added function_call_arguments.delta function_call_arguments.done output_item.done `
	require.Equal(t, strings.Fields(`created in_progress
		output_item.added content_part.added reasoning_text.delta reasoning_text.done content_part.done output_item.done
		output_item.added content_part.added output_text.delta output_text.done content_part.done output_item.done `+
		call+call+`completed`), types)

	params.PreviousResponseID = openai.String(whole.ID)
	params.Input = responses.ResponseNewParamsInputUnion{}
	result := []any{map[string]string{
		"type": "function_call_output", "call_id": whole.Output[2].AsFunctionCall().CallID, "output": "It pours.",
	}}
	next := s.respond(params, append(steer, option.WithJSONSet("input", result))...)
	require.GreaterOrEqual(t, next.Usage.InputTokensDetails.CachedTokens, whole.Usage.InputTokens)

	require.NoError(t, s.Responses.Delete(t.Context(), whole.ID))
	_, err = s.Responses.Get(t.Context(), whole.ID, responses.ResponseGetParams{})
	var refusal *openai.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, http.StatusNotFound, refusal.StatusCode)
}

func TestAResponseFollowsItsFormatOrIsCutOff(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	params := responseTo("Where?")
	params.Text.Format = responses.ResponseFormatTextConfigParamOfJSONSchema("place", citySchema)
	params.Include = []responses.ResponseIncludable{responses.ResponseIncludableMessageOutputTextLogprobs}
	whole := s.respond(params)
	require.Regexp(t, cityPattern, whole.OutputText())
	spelled := ""
	for _, token := range whole.Output[0].AsMessage().Content[0].Logprobs {
		spelled += token.Token
	}
	require.Equal(t, whole.OutputText(), spelled)

	params.MaxOutputTokens = openai.Int(3)
	last, types, _ := s.streamResponse(params)
	require.Equal(t, "incomplete", types[len(types)-1])
	require.Equal(t, "max_output_tokens", last.IncompleteDetails.Reason)
	require.Equal(t, responses.ResponseOutputMessageStatusIncomplete, last.Output[0].AsMessage().Status)
}

func TestAFailureEndsAStreamOfEitherClientWithAnError(t *testing.T) {
	endless := llm.Config{Model: tiny, ContextShift: true}
	s := launch(t, endless, server.Options{})
	response := s.Responses.NewStreaming(t.Context(), responseTo("Go."), option.WithJSONSet("ignore_eos", true))
	params := messageOf("Go.")
	params.MaxTokens = 1 << 30
	message := s.anthropic(map[string]any{"ignore_eos": true}).NewStreaming(t.Context(), params)
	require.True(t, response.Next() && message.Next())

	require.NoError(t, s.model.Close())
	for response.Next() || message.Next() {
		continue
	}
	require.ErrorContains(t, response.Err(), "service_unavailable")
	require.ErrorContains(t, message.Err(), "overloaded_error")
}
