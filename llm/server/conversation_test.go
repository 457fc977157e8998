package server_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

// rendered returns the prompt of a chat as text.
func (s *site) rendered(fields string) string {
	s.t.Helper()
	tokens := get[struct{ Tokens []int32 }](s, "/tokenize", "{"+fields+"}").Tokens
	return get[struct{ Prompt string }](s, "/detokenize", `{"tokens": `+list(tokens)+`}`).Prompt
}

func TestADeveloperMessageJoinsTheOneSystemMessage(t *testing.T) {
	s := launchShort(t, llm.Config{ChatTemplate: `{% for m in messages %}` +
		`{% if m.role not in ["user", "assistant"] and (m.role != "system" or not loop.first) %}` +
		`{{ raise_exception("no place") }}{% endif %}[{{ m.role }}]{{ m.content }}{% endfor %}`})
	const later = `{"role": "developer", "content": "D"}, {"role": "user", "content": "U"}]`
	const want = "[system]S\n\nD[user]U"
	require.Equal(t, want, s.rendered(`"messages": [{"role": "system", "content": "S"}, `+later))
	require.Equal(t, s.count(want), s.respond(`"instructions": "S", "input": [`+later).Usage.Input)
}

func TestAFinalAssistantMessageIsContinued(t *testing.T) {
	s := launchShort(t, llm.Config{})
	const chat = `"messages": [{"role": "user", "content": "U"}, {"role": "assistant", "content": "It is"}]`
	const continued = chat + `, "continue_final_message": true, "add_generation_prompt": false`
	const prompt = "<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\nIt is"
	require.Equal(t, prompt, s.rendered(continued))

	const answer = `, "max_tokens": 4, "guided_regex": "[a-z]+"`
	want := s.content(textRoute, `"prompt": "<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\nIt is"`+answer)
	require.Equal(t, want, s.content(chatRoute, continued+answer))
	message := get[struct{ Content []struct{ Text string } }](s, messagesRoute.path, messagesRoute.with(chat+answer))
	require.Equal(t, want, message.Content[0].Text)
	s.assertRefuses(chatRoute, `"continue_final_message": true`, "continue_final_message")
}

func TestAnEarlierCallThatWasCutOffStaysAsItIs(t *testing.T) {
	s := launch(t, withTools(t), server.Options{})
	require.Contains(t, s.rendered(`"messages": [{"role": "user", "content": "U"}, {"role": "assistant",
		"tool_calls": [{"id": "1", "function": {"name": "ship", "arguments": "{\"zip\": \"AB"}}]},
		{"role": "tool", "tool_call_id": "1", "content": "Bad JSON."}]`), "AB")
	s.respond(`"input": [{"type": "function_call", "call_id": "1", "name": "ship", "arguments": "{\"zip\": \"AB"},
		{"type": "function_call_output", "call_id": "1", "output": "Bad JSON."}]`)
}

func TestCountingTokensHeedsAConstraint(t *testing.T) {
	s := launchShort(t, llm.Config{ContextShift: true})
	const chat = `"messages": [{"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f"}}]},
		{"role": "tool", "tool_call_id": "1", "content": "R"}], "tools": [{"function": {"name": "f"}}]`
	const message = `"messages": [
		{"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]},
		{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "R"}]}],
		"tools": [{"name": "f"}], "output_config": {"format": {"type": "json_schema", "schema": {}}}`
	tokens, err := s.model.Encode(t.Context(), llm.Request{
		Messages: []llm.Message{
			{Role: "assistant", ToolCalls: []llm.ToolCall{{ID: "1", Name: "f", Arguments: "{}"}}},
			{Role: "tool", ToolCallID: "1", Content: "R"},
		},
		Tools: []json.RawMessage{[]byte(`{"function": {"name": "f"}}`)}, Schema: []byte(`{}`),
	})
	require.NoError(t, err)
	assert.Equal(t, len(tokens), get[struct{ Count int }](s, "/tokenize", `{"guided_json": {}, `+chat+"}").Count)
	assert.Equal(t, len(tokens), get[map[string]int](s, "/v1/messages/count_tokens", "{"+message+"}")["input_tokens"])
}

func TestEverySpellingOfABudgetEndsTheThinking(t *testing.T) {
	s := launch(t, withTools(t), server.Options{MaxTokens: 20})
	for _, budget := range []string{
		`"thinking_budget": 3`, `"thinking_token_budget": 3`, `"thinking_budget_tokens": 3`,
		`"reasoning_budget_tokens": 3`, `"thinking": {"budget_tokens": 3}`, `"reasoning": {"max_tokens": 3}`,
	} {
		message := get[struct {
			Choices []struct{ Message map[string]string }
		}](s, chatRoute.path, chatRoute.with(`"think": true, "logit_bias": {"Q": 100}, `+budget)).Choices[0].Message
		assert.Equal(t, "QQQ", message["reasoning_content"], budget)
		assert.Regexp(t, "^Q+$", message["content"], budget)
	}
}
