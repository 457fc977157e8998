package server_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

const repeatable = `, "seed": 1, "ignore_eos": true`

var (
	responsesRoute = route{"/v1/responses", `"input": "the page", "max_output_tokens": 4` + repeatable}
	messagesRoute  = route{"/v1/messages", someMessages + `, "max_tokens": 4` + repeatable}
)

type storedResponse struct {
	ID     string
	Store  bool
	Output []json.RawMessage
	Usage  struct {
		Input int `json:"input_tokens"`
	}
}

func (s *site) respond(fields string, headers ...string) storedResponse {
	s.t.Helper()
	return get[storedResponse](s, responsesRoute.path, responsesRoute.with(fields), headers...)
}

func after(r storedResponse) string { return fmt.Sprintf(`"previous_response_id": %q`, r.ID) }

func itemOf(t *testing.T, r storedResponse) string {
	var item struct{ ID string }
	require.NoError(t, json.Unmarshal(r.Output[0], &item))
	return fmt.Sprintf(`{"type": "item_reference", "id": %q}`, item.ID)
}

// A prompt that the cache has to its last token is the same prompt.
func TestTheThreeChatRoutesMakeOnePrompt(t *testing.T) {
	s := launch(t, withTools(t), server.Options{MaxTokens: 1})
	const common = `"cache_salt": "s", "thinking": {"type": "enabled"}, `
	const schema = `{"type": "object"}`
	chat := common + `"tools": [{"type": "function", "function": {"name": "f", "parameters": ` + schema + `}}],
		"messages": [{"role": "system", "content": "S"}, {"role": "user", "content": "A\nB"},
			{"role": "assistant", "reasoning": "R", "content": "C", "tool_calls": [
				{"id": "1", "function": {"name": "f", "arguments": "{\"x\": 1}"}},
				{"id": "2", "function": {"name": "f"}}]},
			{"role": "tool", "tool_call_id": "1", "content": "D"},
			{"role": "tool", "tool_call_id": "2", "content": "Error: E"}, {"role": "user", "content": "F"}]`
	count := get[struct{ Count int }](s, "/tokenize", "{"+chat+"}").Count

	response := common + `"tools": [{"type": "function", "name": "f", "parameters": ` + schema + `, "strict": null}],
		"instructions": "S", "input": [
			{"role": "user", "content": [{"type": "input_text", "text": "A"}, {"type": "input_text", "text": "B"}]},
			{"type": "reasoning", "summary": [], "encrypted_content": "quire:Ug=="},
			{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "C"}]},
			{"type": "function_call", "call_id": "1", "name": "f", "arguments": "{\"x\": 1}"},
			{"type": "function_call", "call_id": "2", "name": "f", "arguments": ""},
			{"type": "function_call_output", "call_id": "1", "output": "D"},
			{"type": "function_call_output", "call_id": "2", "output": "Error: E"}, {"role": "user", "content": "F"}]`
	message := common + `"tools": [{"name": "f", "input_schema": ` + schema + `}], "system": "S", "messages": [
		{"role": "user", "content": "A"}, {"role": "user", "content": [{"type": "text", "text": "B"}]},
		{"role": "assistant", "content": [{"type": "thinking", "thinking": "R", "signature": "any"},
			{"type": "text", "text": "C"}, {"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}},
			{"type": "tool_use", "id": "2", "name": "f", "input": {}}]},
		{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "D"},
			{"type": "tool_result", "tool_use_id": "2", "content": [{"type": "text", "text": "E"}], "is_error": true},
			{"type": "text", "text": "F"}]}]`
	for path, fields := range map[string]string{responsesRoute.path: response, messagesRoute.path: message} {
		get[any](s, "/cache/clear", "{}")
		get[any](s, path, "{"+fields+"}")
		require.Equal(t, count-1, s.cached(chat), path)
	}
	require.Equal(t, count, get[map[string]int](s, "/v1/messages/count_tokens", "{"+message+"}")["input_tokens"])
}

func TestAStoredResponseIsItsTenantsUsersAndSaltsOwn(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, threeTenants)
	const own = `, "user": "u", "cache_salt": "s"`
	first := s.respond(own[1:], as("a")...)
	for _, fields := range []string{after(first), `"input": [` + itemOf(t, first) + `]`} {
		s.respond(fields+own, as("a")...)
		for _, other := range [][2]string{
			{"b", own}, {"r", own}, {"a", ""}, {"a", `, "user": "u"`}, {"a", `, "user": "v", "cache_salt": "s"`},
		} {
			refused := s.call(responsesRoute.path, responsesRoute.with(fields+other[1]), as(other[0])...)
			require.Equal(t, 400, refused.status, other)
		}
	}

	path := "/v1/responses/" + first.ID
	for _, method := range []string{"GET ", "DELETE "} {
		for _, headers := range [][]string{as("a"), as("b", "X-Cache-Salt", "s"), as("r", "X-Cache-Salt", "s")} {
			require.Equal(t, "404 response_not_found", s.call(method+path, "", headers...).code())
		}
		require.Equal(t, first.ID, get[storedResponse](s, method+path, "", as("a", "X-Cache-Salt", "s")...).ID)
	}
	require.Equal(t, "400 previous_response_not_found",
		s.call(responsesRoute.path, responsesRoute.with(after(first)+own), as("a")...).code())
	require.Equal(t, "GET, DELETE", s.call("PUT "+path, "", as("a")...).header.Get("Allow"))
}

func TestClearingAndALostKeyRemoveStoredResponses(t *testing.T) {
	handler, model := handlerFor(t, llm.Config{Model: tiny}, threeTenants)
	s := siteOf(t, handler, model)
	a, b := s.respond("", as("a")...), s.respond("", as("b")...)
	status := func(r storedResponse, key string) int { return s.call("/v1/responses/"+r.ID, "", as(key)...).status }
	get[any](s, "/cache/clear", "{}", as("a")...)
	require.Equal(t, [2]int{404, 200}, [2]int{status(a, "a"), status(b, "b")})
	get[any](s, "/cache/clear", "{}", as("r")...)
	require.Equal(t, 404, status(b, "b"))

	require.False(t, s.respond(`"store": false`, as("a")...).Store)
	require.False(t, s.respond(`"metadata": {"a": "`+strings.Repeat("a", 4<<20)+`"}`, as("a")...).Store)
	const stored = `stored_bytes{kind="responses"}`
	require.Zero(t, s.metric(stored, as("r")...))
	require.True(t, s.respond("", as("a")...).Store)
	require.NoError(t, handler.SetKeys(threeTenants.Keys[1:]))
	require.Zero(t, s.metric(stored, as("r")...))
}

func TestAPreviousResponseStandsForItsWholeConversation(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	first := s.respond(`"instructions": "Not carried over."`)
	second := s.respond(after(first) + `, "input": "b"`)
	third := s.respond(after(second) + `, "input": "c", "instructions": "New."`)
	whole := s.respond(fmt.Sprintf(`"instructions": "New.", "input": [{"role": "user", "content": "the page"}, %s,
		{"role": "user", "content": "b"}, %s, {"role": "user", "content": "c"}]`, first.Output[0], itemOf(t, second)))
	require.Equal(t, whole.Usage, third.Usage)
	_, want, _ := strings.Cut(string(whole.Output[0]), `"content"`)
	require.Contains(t, string(third.Output[0]), want)

	get[any](s, "DELETE /v1/responses/"+first.ID, "")
	s.assertRefuses(responsesRoute, after(third), "previous_response_id")
}

func TestReferencesCountAsPartOfTheBody(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	long := s.respond(`"max_output_tokens": 400, "logit_bias": {"a": 100}`)
	many := `"input": [` + strings.Repeat(itemOf(t, long)+",", 20_000) + itemOf(t, long) + `]`
	require.Equal(t, "413 request_too_large", s.call(responsesRoute.path, responsesRoute.with(many)).code())
}

func TestMistakesOnTheNewerRoutesNameTheirField(t *testing.T) {
	s := launch(t, withTools(t), server.Options{})
	long := `"` + strings.Repeat("a b ", 400) + `"`
	const badSchema = `{"format": {"type": "json_schema", "schema": {"$ref": "#/none"}}}`
	for fields, param := range map[string]string{
		`"input": []`:      "input",
		`"input": ` + long: "input",
		`"input": [{"role": "king", "content": "a"}]`:                       "input[0].role",
		`"input": [{"role": "user", "content": [{"type": "input_image"}]}]`: "input[0].content[0].type",
		`"input": [{"type": "web_search_call"}]`:                            "input[0].type",
		`"input": [{"type": "reasoning", "encrypted_content": "gAAAA"}]`:    "input[0].encrypted_content",
		`"input": [{"type": "function_call_output", "call_id": "1"}]`:       "input[0].output",
		`"tools": [{"type": "web_search"}]`:                                 "tools[0].type",
		`"tool_choice": {"type": "function", "name": "f"}`:                  "tool_choice",
		`"tool_choice": {"type": "allowed_tools", "mode": "required"}`:      "tool_choice.tools",
		`"text": ` + badSchema:                                              "text.format",
		`"text": {"verbosity": "some"}`:                                     "text.verbosity",
		`"background": true`:                                                "background",
		`"conversation": "c"`:                                               "conversation",
		`"prompt": {"id": "p"}`:                                             "prompt",
		`"prompt_cache_options": {"prewarm": true}`:                         "prompt_cache_options",
		`"max_output_tokens": 0`:                                            "max_output_tokens",
		`"n": 2`:                                                            "n",
		`"mirostat": 2`:                                                     "mirostat",
	} {
		s.assertRefuses(responsesRoute, fields, param)
	}
	const marked = `{"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}`
	for fields, param := range map[string]string{
		`"messages": []`: "messages",
		`"messages": [{"role": "user", "content": ` + long + `}]`:                 "messages",
		`"messages": [{"role": "tool", "content": "a"}]`:                          "messages[0].role",
		`"messages": [{"role": "user", "content": [{"type": "image"}]}]`:          "messages[0].content[0].type",
		`"messages": [{"role": "user", "content": [{"type": "tool_use"}]}]`:       "messages[0].content[0].type",
		`"system": [` + strings.Repeat(marked+",", 4) + marked + `]`:              "system[4].cache_control",
		`"cache_control": {"ttl": "2h"}`:                                          "cache_control.ttl",
		`"tools": [{"type": "bash_20250124", "name": "bash"}]`:                    "tools[0].type",
		`"tool_choice": {"type": "any"}`:                                          "tool_choice",
		`"output_config": ` + badSchema:                                           "output_config.format",
		`"output_config": {"effort": "some"}`:                                     "output_config.effort",
		`"stop_sequences": ["` + strings.Repeat("a", 1025) + `"]`:                 "stop_sequences",
		`"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}`: "context_management",
		`"mcp_servers": [{}]`:                                                     "mcp_servers",

		`"messages": [{"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f"}]}]`: "messages",
	} {
		s.assertRefuses(messagesRoute, fields, param)
	}
}

// The tool runner of Anthropic's Python client asks for a thread, and goes on without one only after this code.
func TestAThreadIsRefusedWithTheCodeThatClientsRecoverFrom(t *testing.T) {
	s := launchShort(t, llm.Config{})
	a := s.call(messagesRoute.path, messagesRoute.with(`"thread": {"type": "create"}`))
	require.Equal(t, "400 unsupported_value", a.code())
	var reply struct {
		Error struct{ Details map[string]string }
	}
	require.NoError(t, json.Unmarshal([]byte(a.text), &reply))
	require.Equal(t, "thread_unsupported_request", reply.Error.Details["error_code"])
}
