package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/server"
)

type reply struct {
	Model   string
	Choices []struct {
		Index    int
		Text     string
		Finish   string  `json:"finish_reason"`
		TokenIDs []int32 `json:"token_ids"`
		LogProbs *struct {
			Tokens []string
			Chosen []float64            `json:"token_logprobs"`
			Top    []map[string]float64 `json:"top_logprobs"`
		}
	}
	Usage json.RawMessage
	Error struct{ Message, Type, Param string }
}

func start(t *testing.T, name string) func(method, path, body string) (int, reply) {
	handler, _ := handlerFor(t, llm.Config{Model: "../testdata/" + name, KVType: asm.F32}, server.Options{})
	return func(method, path, body string) (int, reply) {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(body)))
		var r reply
		require.NoError(t, json.Unmarshal(recorder.Body.Bytes(), &r))
		return recorder.Code, r
	}
}

func completions(t *testing.T, name string) func(format string, args ...any) reply {
	send := start(t, name)
	return func(format string, args ...any) reply {
		status, r := send(http.MethodPost, "/v1/completions", fmt.Sprintf(format, args...))
		require.Equal(t, http.StatusOK, status, r.Error.Message)
		return r
	}
}

func list(tokens []int32) string { return strings.ReplaceAll(fmt.Sprint(tokens), " ", ",") }

func TestTheEngineCanBeCheckedFromOutside(t *testing.T) {
	want, err := fixture.Read("../testdata/qwen3/expected.json")
	require.NoError(t, err)
	complete := completions(t, "qwen3")

	for _, cached := range []int{0, len(want.Prompt) - 1} {
		r := complete(`{"model": "any", "prompt": %s, "max_tokens": 20, "temperature": 0,
			"ignore_eos": true, "return_token_ids": true}`, list(want.Prompt))
		require.Equal(t, "any", r.Model)
		require.Equal(t, want.Greedy, r.Choices[0].TokenIDs)
		require.Equal(t, "length", r.Choices[0].Finish)
		require.Nil(t, r.Choices[0].LogProbs)
		require.JSONEq(t, fmt.Sprintf(`{"prompt_tokens": %d, "completion_tokens": 20, "total_tokens": %d,
			"prompt_tokens_details": {"cached_tokens": %d}}`,
			len(want.Prompt), len(want.Prompt)+20, cached), string(r.Usage))
	}

	scored := complete(`{"prompt": %s, "max_tokens": 1, "temperature": 0.3, "logprobs": 301}`, list(want.Tokens))
	logProbs := scored.Choices[0].LogProbs
	for id, logProb := range want.Last {
		require.InDelta(t, logProb, logProbs.Top[0][fmt.Sprint("token_id:", id)], 2e-3)
	}
	require.Equal(t, logProbs.Chosen[0], logProbs.Top[0][logProbs.Tokens[0]])
}

func TestPromptFormsAndLenientBodies(t *testing.T) {
	complete := completions(t, "llama")
	text := func(body string) string { return complete("%s", body).Choices[0].Text }
	seeded := text(`{"prompt": "the page", "seed": -2}`)
	lenient := "\ufeff" + `{"prompt": ["the page"],` + "\r\n" +
		`"seed": -2, "stop": null, "top_k": -1, "n": 1, "stream": false, "user": "x"}`
	require.Equal(t, seeded, text(lenient))
	require.NotEqual(t, seeded, text(`{"prompt": "the page", "seed": 2}`), "the default temperature is 1")
	require.Equal(t, text(`{"prompt": [5], "temperature": 0}`), text(`{"prompt": [5], "top_p": 0}`))

	both := complete(`{"prompt": [[5], [6, 7]], "temperature": 0, "logprobs": 301, "max_tokens": 2}`)
	require.Equal(t, 1, both.Choices[1].Index)
	require.Equal(t, text(`{"prompt": [6, 7], "temperature": 0, "max_completion_tokens": 2}`), both.Choices[1].Text)
	require.Len(t, both.Choices[0].LogProbs.Top[0], 301, "every token has a name of its own")
}

func TestSeveralChoicesShareTheirPrompt(t *testing.T) {
	complete := completions(t, "llama")
	r := complete(`{"prompt": [[5, 6], [7]], "n": 3, "best_of": 3, "seed": 1, "ignore_eos": true}`)
	require.Len(t, r.Choices, 6)
	require.Equal(t, 5, r.Choices[5].Index)
	require.NotEqual(t, r.Choices[3].Text, r.Choices[4].Text)
	require.Equal(t, complete(`{"prompt": [7], "seed": 1, "ignore_eos": true}`).Choices[0].Text, r.Choices[3].Text)
	require.JSONEq(t, `{"prompt_tokens": 3, "completion_tokens": 96, "total_tokens": 99,
		"prompt_tokens_details": {"cached_tokens": 0}}`, string(r.Usage))
}

func TestAFullQueueAsksForPatience(t *testing.T) {
	config := llm.Config{Model: tiny, MaxSequences: 1, MaxQueue: 1, ContextShift: true}
	handler, model := handlerFor(t, config, server.Options{})
	next, stop := iter.Pull2(model.Stream(t.Context(), llm.Request{Tokens: []int32{5}, IgnoreEOS: true}))
	defer stop()
	_, err, _ := next()
	require.NoError(t, err)

	// No answer has an end, so of two more requests one takes turns with the first and the other is refused.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	replies := make(chan *httptest.ResponseRecorder)
	for range 2 {
		go func() {
			recorder := httptest.NewRecorder()
			body := strings.NewReader(`{"prompt": [5], "max_tokens": -1, "ignore_eos": true}`)
			handler.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/completions", body))
			replies <- recorder
		}()
	}
	refused := <-replies
	cancel()
	require.Equal(t, 499, (<-replies).Code)
	require.Equal(t, http.StatusTooManyRequests, refused.Code)
	require.Equal(t, "1", refused.Header().Get("Retry-After"))
}

func TestMistakesNameTheirField(t *testing.T) {
	send := start(t, "llama")
	for body, field := range map[string]string{
		`{"prompt": "a"`:                "",
		`[]`:                            "",
		strings.Repeat(`{"a":`, 20_000): "",
		`{}`:                            "prompt",
		`{"prompt": ""}`:                "prompt",
		`{"prompt": []}`:                "prompt",
		`{"prompt": [1, null]}`:         "prompt",
		`{"prompt": [1.5]}`:             "prompt",
		`{"prompt": [1, "a"]}`:          "prompt",
		`{"prompt": [301]}`:             "prompt",
		`{"prompt": ` + list(make([]int32, 512)) + `}`:                             "prompt",
		`{"prompt": "a", "max_tokens": 0}`:                                         "max_tokens",
		`{"prompt": "a", "max_tokens": "9"}`:                                       "max_tokens",
		`{"prompt": "a", "temperature": -1}`:                                       "temperature",
		`{"prompt": "a", "logprobs": true}`:                                        "logprobs",
		`{"prompt": "a", "logprobs": -1}`:                                          "logprobs",
		`{"prompt": "a", "stop": [1]}`:                                             "stop",
		`{"prompt": "a", "n": 0}`:                                                  "n",
		`{"prompt": "a", "n": 65}`:                                                 "n",
		`{"prompt": "a", "best_of": 2}`:                                            "best_of",
		`{"prompt": "a", "seed": 0.5}`:                                             "seed",
		`{"prompt": "a", "guided_regex": "a("}`:                                    "guided_regex",
		`{"prompt": "a", "response_format": {"type": "json_object", "schema": 1}}`: "response_format",
	} {
		status, r := send(http.MethodPost, "/v1/completions", body)
		require.Equal(t, http.StatusBadRequest, status, "%.80s", body)
		require.Equal(t, field, r.Error.Param, "%.80s", body)
		require.Equal(t, "invalid_request_error", r.Error.Type)
		require.NotEmpty(t, r.Error.Message)
	}
}

func TestStatuses(t *testing.T) {
	send := start(t, "llama")
	for want, request := range map[int][3]string{
		http.StatusOK:                    {http.MethodGet, "/health"},
		http.StatusNotFound:              {http.MethodGet, "/nothing"},
		http.StatusMethodNotAllowed:      {http.MethodGet, "/v1/completions"},
		http.StatusRequestEntityTooLarge: {http.MethodPost, "/v1/completions", strings.Repeat(" ", 17<<20)},
	} {
		status, _ := send(request[0], request[1], request[2])
		require.Equal(t, want, status)
	}
}
