// Package client tests the server with the Go clients of OpenAI and Anthropic.
package client

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

const tiny = "../../llm/testdata/llama"

// site is a server on loopback, with OpenAI's own client.
type site struct {
	openai.Client
	t        *testing.T
	url      string
	model    *llm.Model
	steering map[string]any // the fields that make a scripted model follow its script
}

func launch(t *testing.T, config llm.Config, options server.Options) *site {
	model, err := llm.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	handler, err := server.New(model, options)
	require.NoError(t, err)
	listening := httptest.NewServer(handler)
	t.Cleanup(listening.Close)
	client := openai.NewClient(option.WithBaseURL(listening.URL+"/v1"), option.WithAPIKey("key"),
		option.WithMaxRetries(0), option.WithUnsafeAllowHTTP())
	return &site{Client: client, t: t, url: listening.URL, model: model}
}

func chatAbout(text string, seed int) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: "any", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)},
		Seed: openai.Int(int64(seed)), MaxCompletionTokens: openai.Int(40),
	}
}

func (s *site) chat(params openai.ChatCompletionNewParams, options ...option.RequestOption) *openai.ChatCompletion {
	s.t.Helper()
	whole, err := s.Chat.Completions.New(s.t.Context(), params, options...)
	require.NoError(s.t, err)
	return whole
}

func (s *site) streamChat(
	params openai.ChatCompletionNewParams, options ...option.RequestOption,
) (joined openai.ChatCompletionAccumulator, chunks []openai.ChatCompletionChunk) {
	s.t.Helper()
	stream := s.Chat.Completions.NewStreaming(s.t.Context(), params, options...)
	for stream.Next() {
		require.True(s.t, joined.AddChunk(stream.Current()))
		chunks = append(chunks, stream.Current())
	}
	require.NoError(s.t, stream.Err())
	return joined, chunks
}

// call returns the reply to a request for a route that OpenAI's API lacks. The request must succeed.
func (s *site) call(method, path, body string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.NoError(s.t, response.Body.Close())
	require.Equal(s.t, http.StatusOK, response.StatusCode, string(text))
	return string(text)
}

// post returns the JSON that answers body.
func post[T any](s *site, path, body string) (value T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.call(http.MethodPost, path, body)), &value))
	return value
}
