package reply

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/tokenizer"
)

// The renderings are transformers' own, so each call goes from JSON through Python and back.
func TestCallsAreReadBackFromPythonsRenderings(t *testing.T) {
	var file struct {
		Chats []struct {
			Messages []tokenizer.Message
			Tools    []string
		}
		Renderings []struct {
			Template, Text string
			Chat           int
		}
	}
	require.NoError(t, json.Unmarshal(readFile(t, "chats/expected.json"), &file))
	var tools []json.RawMessage
	for _, tool := range file.Chats[1].Tools {
		tools = append(tools, json.RawMessage(tool))
	}
	formats := formats(t)
	checked := 0
	for _, r := range file.Renderings {
		var want []tokenizer.ToolCall
		for _, m := range file.Chats[r.Chat].Messages {
			want = append(want, m.ToolCalls...)
		}
		_, turn, _ := strings.Cut(r.Text, "<|im_start|>assistant\n")
		turn, _, _ = strings.Cut(turn, "<|im_end|>")
		got := parse(t, newParser(formats[r.Template], nil, tools), turn).Calls
		require.Len(t, got, len(want), turn)
		for i, call := range want {
			if call.Arguments == "" {
				call.Arguments = "{}"
			}
			assert.Equal(t, call.Name, got[i].Name)
			assert.JSONEq(t, call.Arguments, got[i].Arguments, turn)
			checked++
		}
	}
	assert.Equal(t, 12, checked)
}

func TestTheFormatIsFoundByWritingACall(t *testing.T) {
	const listsTools = "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% endfor %}"
	calls := func(spelling string) string {
		return "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}" +
			spelling + "{% endfor %}{% endfor %}"
	}
	for name, c := range map[string]struct {
		tok  *tokenizer.Tokenizer
		want string
	}{
		"no tokenizer":       {nil, "plain"},
		"no template":        {model(t, ""), "plain"},
		"broken template":    {model(t, "{{"), "plain"},
		"calls but no tools": {model(t, calls("<tool_call>{{ c.function | tojson }}</tool_call>")), "Hermes"},
		"another order": {
			model(t, calls(`<tool_call>{{ c.function | tojson(sort_keys=true) }}</tool_call>`)), "Hermes",
		},
		"unknown syntax": {
			model(t, "{{ tools }}"+calls("<tool_call>{{ c.function.arguments }}</tool_call>")), "plain",
		},
		"tools but no calls":    {model(t, listsTools), "plain"},
		"calls in vocabulary":   {model(t, listsTools, "<|tool_call_start|>", "<|tool_call_end|>"), "LFM2"},
		"calls in instructions": {model(t, "Write <|tool_call|>."+listsTools), "Granite 3"},
	} {
		assert.Equal(t, c.want, Detect(c.tok).name(), name)
	}
}

func TestThinkingNeedsTheTemplateOrTheVocabulary(t *testing.T) {
	const text = "<think>a</think>b"
	for tok, want := range map[*tokenizer.Tokenizer]Delta{
		nil:                                 {Content: text},
		model(t, template(t, "chatml")):     {Content: text},
		model(t, template(t, "thinking")):   {Reasoning: "a", Content: "b"},
		model(t, "", "<think>", "</think>"): {Reasoning: "a", Content: "b"},
	} {
		assert.Equal(t, want, parse(t, newParser(Detect(tok), []int32{5}, tools), text))
	}
}

func TestThePromptMayOpenTheThinking(t *testing.T) {
	tok := model(t, template(t, "tools"))
	for enabled, want := range map[string]Delta{
		"true":  {Reasoning: "a", Content: "b"},
		"false": {Content: "a</think>b"},
		"null":  {Content: "a</think>b"},
	} {
		prompt, err := tok.EncodeChat(tokenizer.Chat{
			Messages:  []tokenizer.Message{{Role: "user", Content: "<think>"}},
			Variables: map[string]json.RawMessage{"enable_thinking": json.RawMessage(enabled)},
		})
		require.NoError(t, err)
		assert.Equal(t, want, parse(t, newParser(Detect(tok), prompt, nil), "a</think>b"), enabled)
	}
}

func TestSpecialMarkersReachTheParserButNotTheContent(t *testing.T) {
	tok := model(t, template(t, "tools-python"), "<think>", "</think>", "<|tool_call_start|>", "<|tool_call_end|>")
	f := Detect(tok)
	ids, err := tok.EncodeBare("<think>a</think>b</think><|tool_call_start|>[g()]<|tool_call_end|>" +
		"<|tool_call_start|>[g<|im_end|>")
	require.NoError(t, err)
	stream := tok.NewStream(nil)
	stream.Show(f.Markers())
	var pieces []string
	for _, id := range ids {
		pieces = append(pieces, stream.Push(id))
	}
	assert.Equal(t, Delta{"a", "b[g", []Call{{0, "g", "{}"}}}, parse(t, newParser(f, nil, tools), pieces...))
	assert.Equal(t, Delta{"a", "b[g()][g", nil}, parse(t, newParser(f, nil, nil), pieces...))
	assert.Empty(t, formats(t)["tools"].Markers())
}
