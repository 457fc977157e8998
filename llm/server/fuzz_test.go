package server_test

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

var postRoutes = []string{
	"/v1/completions", "/v1/chat/completions", "/tokenize", "/detokenize",
	"/cache/explain", "/cache/pin", "/cache/unpin", "/cache/clear",
	"/v1/responses", "/v1/messages", "/v1/messages/count_tokens", "/v1/chat/completions",
	"/v1/embeddings", "/v1/rerank",
}

// bodies has a request body for each of postRoutes.
var bodies = []string{
	`{"prompt": ["a", "the"], "n": 2, "echo": true, "logprobs": 2, "max_tokens": 2, "stop": ["e"], "seed": -1,
		"logit_bias": {"5": 9}}`,
	`{"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}], "stream": true, "logprobs": true,
		"top_logprobs": 1, "stream_options": {"include_usage": true},
		"chat_template_kwargs": {"enable_thinking": false}, "parallel_tool_calls": false}`,
	`{"messages": [{"role": "assistant",
		"tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{\"a\": 1}"}}]},
		{"role": "tool", "content": "b"}], "tools": [{"function": {"name": "f", "parameters": {}}}],
		"return_token_strs": true}`,
	`{"tokens": [0, 200, 300], "prompt": [[5], [6, 7]], "stream": true, "echo": true, "max_tokens": 0,
		"return_token_ids": true}`,
	`{"prompt": [5, 6], "cache_salt": "s", "temperature": 0.5, "top_k": 3, "top_p": 0.9, "min_p": 0.1,
		"repetition_penalty": 1.1}`,
	`{"prompt": "é", "add_special_tokens": false, "presence_penalty": 1, "frequency_penalty": -1, "ignore_eos": true,
		"model": "m"}`,
	`{"id": "pin-1", "all": false, "response_format": {"type": "text"}, "best_of": 1}`,
	"\ufeff{}\r\n",
	`{"instructions": "a", "input": [{"role": "user", "content": [{"type": "input_text", "text": "b"}]},
		{"type": "reasoning", "id": "rs_A_0", "summary": [], "encrypted_content": "quire:Yw=="},
		{"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
		{"type": "function_call_output", "call_id": "1", "output": "d"}], "previous_response_id": "",
		"tools": [{"type": "function", "name": "f", "parameters": {}}], "stream": true, "top_logprobs": 1,
		"text": {"verbosity": "low"}, "reasoning": {"effort": "low"}, "include": ["reasoning.encrypted_content"]}`,
	`{"system": [{"type": "text", "text": "a", "cache_control": {"type": "ephemeral", "ttl": "1h"}}], "messages": [
		{"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "quire:Yw=="},
			{"type": "tool_use", "id": "1", "name": "f", "input": {}, "cache_control": {}}]},
		{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "b", "is_error": true}]}],
		"tools": [{"name": "f", "input_schema": {}, "cache_control": {}}], "max_tokens": 2, "stream": true,
		"metadata": {"user_id": "u"}, "stop_sequences": ["e"], "thinking": {"type": "enabled", "budget_tokens": 1}}`,
	`{"system": "a", "messages": [{"role": "user", "content": "b"}], "tool_choice": {"type": "none"},
		"output_config": {"format": {"type": "json_schema", "schema": {}}}}`,
	`{"messages": [{"role": "user", "content": "a"}], "think": false, "stop_token_ids": [5],
		"response_format": {"type": "json_schema", "json_schema": {"schema": {"enum": ["a", 1]}}},
		"tools": [{"function": {"name": "f"}}], "tool_choice": {"type": "allowed_tools",
			"allowed_tools": {"mode": "auto", "tools": [{"function": {"name": "f"}}]}}}`,
	`{"input": ["a", "b"], "dimensions": 3, "encoding_format": "base64", "truncate_prompt_tokens": 9,
		"input_type": "query", "normalize": true, "user": "u"}`,
	`{"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1, "return_documents": true, "instruction": "d",
		"truncate": true, "use_activation": false}`,
}

// withTools returns the tiny model with a template that takes tools.
func withTools(t testing.TB) llm.Config {
	template, err := os.ReadFile("../tokenizer/testdata/chats/tools.jinja")
	require.NoError(t, err)
	return llm.Config{Model: tiny, ChatTemplate: string(template), CacheMemory: 1 << 20, Workers: 1}
}

func record(ctx context.Context, handler http.Handler, path, body string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader(body)))
	return recorder
}

// requireWellFormed checks that a reply is JSON or a whole stream, and blames nothing on the server.
func requireWellFormed(t *testing.T, r *httptest.ResponseRecorder) {
	text := r.Body.String()
	require.Less(t, r.Code, 499, text)
	require.True(t, utf8.ValidString(text), text)
	switch r.Header().Get("Content-Type") {
	case "application/json":
		var reply struct{ Error struct{ Message string } }
		require.NoError(t, json.Unmarshal([]byte(text), &reply))
		require.Equal(t, r.Code != http.StatusOK, reply.Error.Message != "", text)
	case "text/event-stream":
		requireWholeStream(t, text)
	default:
		require.Less(t, r.Code, http.StatusBadRequest, "errors are JSON")
	}
}

var (
	eventSyntax = regexp.MustCompile(`^(?:event: ([a-z_.]+)\n)?data: ([^\r\n]+)$`)
	lastEvents  = []string{
		"data: [DONE]", "event: response.completed", "event: response.incomplete", "event: message_stop",
	}
)

// requireWholeStream checks that each event is JSON whose type is the event's name, and that the last one ends it.
func requireWholeStream(t *testing.T, text string) {
	text, framed := strings.CutSuffix(text, "\n\n")
	require.True(t, framed, text)
	events := strings.Split(text, "\n\n")
	last, _, _ := strings.Cut(events[len(events)-1], "\n")
	require.Contains(t, lastEvents, last, text)
	for _, event := range events {
		match := eventSyntax.FindStringSubmatch(event)
		require.NotNil(t, match, event)
		if event != lastEvents[0] {
			var data struct{ Type string }
			require.NoError(t, json.Unmarshal([]byte(match[2]), &data), event)
			require.Equal(t, match[1], data.Type)
		}
	}
}

// requireAnswered sends a body to a route, and to the one for chats or for text, which read the most of it.
func requireAnswered(t *testing.T, handler http.Handler, path, body string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // A hang becomes a 500.
	defer cancel()
	completion := postRoutes[min(strings.Count(body, "messages"), 1)]
	requireWellFormed(t, record(ctx, handler, completion, body))
	if path != completion {
		requireWellFormed(t, record(ctx, handler, path, body))
	}
	require.Equal(t, http.StatusOK, record(ctx, handler, "/cache/unpin", `{"all": true}`).Code)
}

func FuzzBody(f *testing.F) {
	for route, body := range bodies {
		f.Add(uint8(route), body)
	}
	options := withRetrieval(f, "bert", "qwen3-reranker", server.Options{MaxTokens: 3})
	handler, model := handlerFor(f, withTools(f), options)
	f.Fuzz(func(t *testing.T, route uint8, body string) {
		requireAnswered(t, handler, postRoutes[int(route)%len(postRoutes)], body)
		requireIdle(t, model)
	})
}

// Mutating bytes seldom keeps JSON valid, so this puts odd values at every position in the same bodies.
func TestAnyValueInAnyField(t *testing.T) {
	if race.Enabled {
		t.Skip("it sends one request at a time")
	}
	odd := strings.Fields(`null true 0 -1 1e-320 1e999 2147483648 9223372036854775807
		"" "\ud800\u0000" [] [null] [[]] {} {"":null}`)
	options := withRetrieval(t, "bert", "qwen3-reranker", server.Options{MaxTokens: 2})
	handler, model := handlerFor(t, withTools(t), options)
	for route, body := range bodies {
		clean := record(t.Context(), handler, postRoutes[route], body)
		require.Equal(t, postRoutes[route] != "/cache/unpin", clean.Code == http.StatusOK, clean.Body.String())
		for _, start := range regexp.MustCompile(`[:,\[] ?`).FindAllStringIndex(body, -1) {
			decoder := json.NewDecoder(strings.NewReader(body[start[1]:]))
			if decoder.Decode(new(any)) != nil {
				continue
			}
			for _, value := range odd {
				changed := body[:start[1]] + value + body[start[1]:][decoder.InputOffset():]
				requireAnswered(t, handler, postRoutes[route], changed)
			}
		}
	}
	requireIdle(t, model)
}

// FuzzTarget varies all of a request but its body.
func FuzzTarget(f *testing.F) {
	for _, target := range []string{
		"/cache?format=text", "/cache/live", "/v1/models/a%2Fb", "/static/index.html", "/", "/health", "/tokenize",
		"/v1/responses/resp_A?stream=false", "/v1/messages/batches", "/tokenizer_info",
	} {
		f.Add(target, "localhost:80", "http://app.test", "Bearer key", false)
	}
	f.Add("/v1/models", "[::1]", "http://app.test", "", true)
	options := server.Options{APIKey: "key", AllowOrigins: []string{"http://app.test"}}
	handler, _ := handlerFor(f, llm.Config{Model: tiny, CacheMemory: 1 << 20}, options)
	f.Fuzz(func(t *testing.T, target, host, origin, authorization string, preflight bool) {
		parsed, err := url.ParseRequestURI(target)
		if err != nil || target == "*" { // net/http answers these itself.
			t.Skip()
		}
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv6loopback})
		request, recorder := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil), httptest.NewRecorder()
		request.URL, request.Host = parsed, host
		if preflight {
			request.Method = http.MethodOptions
		}
		request.Header = http.Header{"Origin": {origin}, "Authorization": {authorization}, "X-Cache-Salt": {host}}
		handler.ServeHTTP(recorder, request)
		requireWellFormed(t, recorder)
		if recorder.Code == http.StatusOK && !strings.Contains(authorization, "key") {
			require.Regexp(t, `^/(health|static/.*)?$`, parsed.Path)
		}
	})
}
