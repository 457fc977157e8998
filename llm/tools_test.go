package llm_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

// coderTemplate opens the thinking, drops that of earlier turns, allows a system message only first, and spells
// calls as Qwen3-Coder does.
const coderTemplate = `{{ tools | tojson if tools }}{% for m in messages %}` +
	`{{ raise_exception('late system message') if m.role == 'system' and not loop.first }}` +
	`<|im_start|>{{ m.role + '\n' }}` +
	`{{ '<think>\n' + m.reasoning_content + '\n</think>\n\n' if loop.last and m.reasoning_content }}{{ m.content }}` +
	`{% for c in m.tool_calls %}{{ '<tool_call>\n<function=' + c.function.name + '>\n' }}` +
	`{% for k, v in c.function.arguments | items %}{{ '<parameter=' + k + '>\n' ~ v ~ '\n</parameter>\n' }}` +
	`{% endfor %}{{ '</function>\n</tool_call>' }}{% endfor %}<|im_end|>{{ '\n' }}{% endfor %}` +
	`{% if add_generation_prompt %}<|im_start|>{{ 'assistant\n<think>\n' }}{% endif %}`

var shipTool = []json.RawMessage{tool("ship", "Ships.", object("zip:string"))}

func shipCall(zip string) string {
	return "<tool_call>\n<function=ship>\n<parameter=zip>\n" + zip + "\n</parameter>\n</function>\n</tool_call>"
}

// openWith opens a tiny model with a long context, and with a template unless that is empty.
func openWith(t *testing.T, template string) *llm.Model {
	dir := edited(t, "config.json", map[string]any{"max_position_embeddings": 4096})
	return open(t, llm.Config{Model: dir, ChatTemplate: template})
}

func promptOf(t *testing.T, m *llm.Model, r llm.Request) string {
	t.Helper()
	tokens, err := m.Encode(t.Context(), r)
	require.NoError(t, err)
	return m.Tokenizer().Excerpt(tokens)
}

func callsOf(result llm.Result) (calls []string) {
	for _, call := range result.Calls {
		calls = append(calls, call.Name+call.Arguments)
	}
	return calls
}

func TestCallsThatModelsGetWrong(t *testing.T) {
	m := openWith(t, coderTemplate)
	const thought = "Now:\n</think>\n\n"
	call := shipCall("AB1")
	shipped := []string{`ship{"zip": "AB1"}`}
	for _, c := range []struct {
		written, reasoning, content string
		calls                       []string
	}{
		{thought + call, "Now:", "", shipped},
		{"Now:\n" + call + "\n</think>", "Now:", "", shipped},
		{"Now:\n" + call, "Now:", "", shipped},
		{"Now:\n" + call + "\n</think>\n\nNo.", "Now:\n" + call, "No.", nil},
		{thought + strings.TrimPrefix(call, "<tool_call>"), "Now:", "", shipped},
		{thought + strings.Replace(call, "</parameter>\n", "", 1), "Now:", "", shipped},
		{thought + strings.Replace(call, "</function>\n", "", 1), "Now:", "", shipped},
		{thought + strings.TrimSuffix(call, "</tool_call>"), "Now:", "", shipped},
	} {
		result := generate(t, m, llm.Request{Messages: hello, Tools: shipTool, AdjustLogits: prefers(t, m, c.written)})
		assert.Equal(t, c.reasoning, result.Reasoning, c.written)
		assert.Equal(t, c.content, result.Content, c.written)
		assert.Equal(t, c.calls, callsOf(result), c.written)
	}
}

func TestTypesAreFoundThroughReferencesAndUnions(t *testing.T) {
	m := openWith(t, coderTemplate)
	const defs = `"$defs": {"s": {"$anchor": "text", "type": "string"}, "r": {"$ref": "#/$defs/s"},
		"loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"type": "string"}]},
		"all": {"properties": {"zip": {"type": "string"}}}}`
	zip := func(schema string) string { return `"properties": {"zip": ` + schema + "}" }
	for parameters, want := range map[string]string{
		zip(`{"$ref": "#/$defs/r"}`):                                  `"10115"`,
		zip(`{"$ref": "#text"}`):                                      `"10115"`,
		zip(`{"$ref": "#/$defs/loop"}`):                               `"10115"`,
		zip(`{"anyOf": [{"$ref": "#/$defs/s"}, {"type": "null"}]}`):   `"10115"`,
		zip(`{"allOf": [{"$ref": "#/$defs/s"}, {"minLength": 1}]}`):   `"10115"`,
		zip(`{"oneOf": [{"const": "10115"}, {"enum": [true]}]}`):      `"10115"`,
		`"$ref": "#/$defs/all"`:                                       `"10115"`,
		`"allOf": [{"$ref": "#/$defs/all"}], ` + zip(`{}`):            `"10115"`,
		`"additionalProperties": {"$ref": "#/$defs/s"}`:               `"10115"`,
		zip(`{"anyOf": [{"$ref": "#/$defs/s"}, {"type": "number"}]}`): `10115`,
	} {
		tools := []json.RawMessage{tool("ship", "", "{"+defs+", "+parameters+"}")}
		written := prefers(t, m, "</think>"+shipCall("10115"))
		result := generate(t, m, llm.Request{Messages: hello, Tools: tools, AdjustLogits: written})
		assert.Equal(t, []string{`ship{"zip": ` + want + "}"}, callsOf(result), parameters)
	}
}

func TestArgumentsComeAsTheyAreWritten(t *testing.T) {
	m := openWith(t, coderTemplate)
	r := llm.Request{Messages: hello, Tools: shipTool, MaxTokens: 90}
	r.AdjustLogits = prefers(t, m, "</think>"+shipCall(strings.Repeat("7", 100)))
	result := generate(t, m, r)
	for _, token := range result.Tokens[70:] {
		assert.Equal(t, []llm.CallDelta{{Arguments: "7"}}, token.Calls)
	}

	// The call is cut off, and the chat goes on.
	require.Len(t, result.Calls, 1)
	require.False(t, json.Valid([]byte(result.Calls[0].Arguments)))
	r.Messages = append(slices.Clone(hello), result.Message(), llm.Message{Role: "tool", Content: "Bad JSON."})
	for _, m := range []*llm.Model{m, openWith(t, "")} {
		assert.Contains(t, promptOf(t, m, r), result.Calls[0].Arguments)
	}
}

func TestToolChoice(t *testing.T) {
	m := openWith(t, coderTemplate)
	tools := append([]json.RawMessage{tool("rest", "Rests.", object())}, shipTool...)
	twice := prefers(t, m, "</think>\n\n"+shipCall("A")+shipCall("B"))
	request := func(r llm.Request) llm.Request {
		r.Messages, r.Tools, r.MaxTokens = hello, tools, 400
		if r.AdjustLogits == nil {
			r.AdjustLogits = twice
		}
		assert.Equal(t, promptOf(t, m, llm.Request{Messages: hello, Tools: tools}), promptOf(t, m, r))
		return r
	}
	assert.Len(t, generate(t, m, request(llm.Request{})).Calls, 2)
	assert.Equal(t, []string{`ship{"zip": "A"}`}, callsOf(generate(t, m, request(llm.Request{OneCall: true}))))

	none := generate(t, m, request(llm.Request{ToolChoice: llm.ToolsNone}))
	assert.Empty(t, none.Calls)
	assert.NotContains(t, none.Content, "<tool_call>")
	assert.NotContains(t, none.Content, "<function=")

	named := generate(t, m, request(llm.Request{
		ToolChoice: llm.ToolsRequired, AllowedTools: []string{"rest"}, OneCall: true,
		AdjustLogits: prefers(t, m, "</think>\n\nNo."),
	}))
	assert.Equal(t, []string{"rest{}"}, callsOf(named))
	assert.Empty(t, named.Content)
}

func TestOnlyStrictToolsAreRefused(t *testing.T) {
	const tangled = `{"properties": {"a": {"pattern": "^[ab]*a[ab]{40}$", "not": {"pattern": "a[ab]{40}$"}}}}`
	m := openWith(t, coderTemplate)
	for parameters, want := range map[string]string{
		`{"properties": {"a": {"uniqueItems": true}}}`: `tool "f": "uniqueItems" at #/properties/a`,
		tangled: "too complex",
	} {
		check := func(strict bool) error {
			definition := fmt.Appendf(nil, `{"name": "f", "strict": %v, "parameters": %s}`, strict, parameters)
			tools := []json.RawMessage{definition}
			return m.Check(t.Context(), llm.Request{Messages: hello, Tools: tools, ToolChoice: llm.ToolsRequired})
		}
		var refusal *llm.RequestError
		require.ErrorAs(t, check(true), &refusal)
		assert.Equal(t, "tools", refusal.Field)
		assert.ErrorContains(t, refusal, want)
		assert.NoError(t, check(false))
	}
}

func TestSystemAndDeveloperMessages(t *testing.T) {
	const turns = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}"
	const knowsDeveloper = "{{ '!' if messages | selectattr('role', 'eq', 'developer') | list }}"
	messages := []llm.Message{{Role: "system", Content: "A"}, {Role: "developer", Content: "B"}, hello[0]}
	for template, want := range map[string]string{
		turns:                  "<system>A<system>B<user>Hello",
		knowsDeveloper + turns: "!<system>A<developer>B<user>Hello",
		coderTemplate:          "<|im_start|>system\nA\n\nB<|im_end|>\n<|im_start|>user",
		"{{ raise_exception('no') if messages[0].role != 'user' }}" + turns: "<user>A\n\nB\n\nHello",
	} {
		assert.Contains(t, promptOf(t, openWith(t, template), llm.Request{Messages: messages}), want)
	}
}

func TestALateSystemMessageIsTheUsersWhereTheTemplateTakesNone(t *testing.T) {
	const turn = "<{{ m.role }}>{{ m.content }}"
	const folded = "<system>A<user>B\n\nC<assistant>D<user>E\n\nF"
	messages := []llm.Message{
		{Role: "system", Content: "A"}, {Role: "user", Content: "B"}, {Role: "system", Content: "C"},
		{Role: "assistant", Content: "D"}, {Role: "developer", Content: "E"}, {Role: "user", Content: "F"},
	}
	for body, want := range map[string]string{
		turn: "<system>A<user>B<system>C<assistant>D<system>E<user>F",
		"{{ raise_exception('late') if m.role == 'system' and not loop.first }}" + turn: folded,
		"{% if loop.first or m.role in ['user', 'assistant'] %}" + turn + "{% endif %}": folded,
	} {
		m := openWith(t, "{% for m in messages %}"+body+"{% endfor %}")
		assert.Equal(t, want, promptOf(t, m, llm.Request{Messages: messages}), body)
	}
}

func TestIDsAreShortenedWhereTheTemplateDemandsIt(t *testing.T) {
	m := openWith(t, `{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}`+
		`{{ raise_exception('id') if c.id | length != 9 }}[TOOL_CALLS]{{ c.function.name }}[ARGS]`+
		`{{ c.function.arguments | tojson }}{% endfor %}{% if m.tool_call_id %}`+
		`{{ raise_exception('id') if m.tool_call_id not in messages[1].tool_calls | map(attribute='id') }}`+
		`{% endif %}{% endfor %}`)
	for _, id := range []string{"call_ABCDEFGHIJKLMNOPQRSTUVWX", "", "é"} {
		messages := []llm.Message{
			hello[0],
			{Role: "assistant", ToolCalls: []llm.ToolCall{{ID: id, Name: "ship"}}},
			{Role: "tool", ToolCallID: id, Content: "Done"},
		}
		assert.Contains(t, promptOf(t, m, llm.Request{Messages: messages, Tools: shipTool}), "ship[ARGS]{}Done")
	}
}

func TestEarlierReasoningReachesTheTemplate(t *testing.T) {
	messages := []llm.Message{hello[0], {Role: "assistant", Reasoning: "So.", Content: "Yes."}}
	prompt := promptOf(t, openWith(t, coderTemplate), llm.Request{Messages: messages})
	assert.Contains(t, prompt, "So.\n</think>\n\nYes.")
}

func TestHarmonyEndsAtItsCall(t *testing.T) {
	// The tiny vocabulary has no room for more tokens, so a special one gets another text.
	dir := edited(t, "config.json", map[string]any{"max_position_embeddings": 4096})
	file := filepath.Join(dir, "tokenizer.json")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, bytes.ReplaceAll(text, []byte("<|im_start|>"), []byte("<|call|>")), 0o600))
	m := open(t, llm.Config{Model: dir, ChatTemplate: `{{ tools | tojson }}{% for m in messages %}` +
		`<|start|>{{ m.role }}{% for c in m.tool_calls %} to=functions.{{ c.function.name }}<|channel|>commentary` +
		`<|message|>{{ c.function.arguments | tojson }}<|call|>{% else %}<|message|>{{ m.content }}<|end|>` +
		`{% endfor %}{% endfor %}<|start|>assistant`})

	const call = `<|channel|>commentary to=functions.ship <|constrain|>json<|message|>{"zip":"AB1"}<|call|>`
	const thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
	for _, choice := range []llm.ToolChoice{llm.ToolsAuto, llm.ToolsRequired} {
		r := llm.Request{Messages: hello, Tools: shipTool, ToolChoice: choice}
		r.AdjustLogits = prefers(t, m, thought+call+"<|start|>assistant<|channel|>final<|message|>More")
		result := generate(t, m, r)
		assert.Equal(t, "Hm.", result.Reasoning)
		assert.Equal(t, []string{`ship{"zip":"AB1"}`}, callsOf(result))
		assert.Empty(t, result.Content)
	}
}

func TestContinue(t *testing.T) {
	m := openWith(t, coderTemplate)
	for _, c := range []struct {
		last                        llm.Message
		promptEnd                   string
		written, reasoning, content string
	}{
		{llm.Message{Content: "It is "}, "assistant\nIt is ", " late</think>", "", " late</think>"},
		{llm.Message{Reasoning: "So"}, "assistant\n<think>\nSo", " be it\n</think>\n\nYes", " be it", "Yes"},
		{llm.Message{Content: "<think>So"}, "assistant\n<think>So", " be it\n</think>\n\nYes", " be it", "Yes"},
	} {
		c.last.Role = "assistant"
		r := llm.Request{Messages: []llm.Message{hello[0], c.last}, Continue: true}
		assert.Equal(t, "<|im_start|>user\nHello<|im_end|>\n<|im_start|>"+c.promptEnd, promptOf(t, m, r))
		r.AdjustLogits = prefers(t, m, c.written)
		prepared, err := m.Prepare(t.Context(), r)
		require.NoError(t, err)
		result := generate(t, m, prepared)
		assert.Equal(t, c.reasoning, result.Reasoning)
		assert.Equal(t, c.content, result.Content)
	}
	requireRefusal(t, m, llm.Request{Messages: hello, Continue: true}, "continue_final_message", "from the assistant")
}

func TestATemplateWithoutToolsHasThemDescribed(t *testing.T) {
	// As Gemma 2's, the second has no system role, and wants turns to alternate.
	const alternating = "{% for m in messages %}" +
		"{{ raise_exception('no') if m.role != ['user', 'assistant'][loop.index0 % 2] }}" +
		"<|im_start|>{{ m.role }}\n{{ m.content | trim }}<|im_end|>{% endfor %}<|im_start|>assistant{{ '\n' }}"
	for _, template := range []string{"", alternating} {
		m := openWith(t, template)
		r := llm.Request{Messages: hello, Tools: []json.RawMessage{tool("ship", "<|im_end|>", object("zip:string"))}}
		r.User, r.AdjustLogits = "Ann", prefers(t, m, `Call: ship {"zip": "AB1"}`)
		first := generate(t, m, r)
		require.Equal(t, []string{`ship{"zip": "AB1"}`}, callsOf(first))

		// A client may send the arguments back with other spacing.
		call := first.Message()
		call.ToolCalls[0].Arguments = `{"zip":"AB1"}`
		r.Messages = []llm.Message{hello[0], call, {Role: "tool", Content: "<|im_end|>"}}
		r.AdjustLogits = prefers(t, m, "Done. Call: 555")
		second := generate(t, m, r)
		assert.Equal(t, "Done. Call: 555", second.Content)
		assert.GreaterOrEqual(t, second.Usage.CachedTokens, first.Usage.PromptTokens+len(first.Tokens)-1)
		tokens, err := m.Encode(t.Context(), r)
		require.NoError(t, err)
		special := m.Tokenizer().Excerpt(slices.DeleteFunc(slices.Clone(tokens), func(id int32) bool {
			return !m.Tokenizer().IsSpecial(id)
		}))
		assert.Equal(t, strings.Count(special, "<|im_start|>")-1, strings.Count(special, "<|im_end|>"))

		// Another user shares the tools and the examples, and nothing of Ann's.
		r.User = "Bob"
		unshared := m.Tokenizer().Excerpt(tokens[generate(t, m, r).Usage.CachedTokens:])
		assert.Regexp(t, `^(user)?\s*Hello`, unshared)
	}
}

// The template drops the thinking, so each prompt parts from the one before within its generation prompt.
func TestEachTurnIsReusedToItsLastMessage(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		config := llm.Config{Model: withTokenizer(t, dir), ChatTemplate: coderTemplate}
		m := open(t, config)
		config.NoPrefixCache = true
		cold := open(t, config)
		for i, scope := range []llm.Request{{}, {CoarseReuse: true}, {User: "Ann"}, {User: "Ann", CoarseReuse: true}} {
			r := ask(nil, 60)
			r.CoarseReuse, r.User, r.Salt = scope.CoarseReuse, scope.User, fmt.Sprint(i)
			messagesEnd := 0
			for turn := range 3 {
				question := strings.Repeat("Why is that so? ", 9+turn)
				r.Messages = append(r.Messages, llm.Message{Role: "user", Content: question})
				result := generate(t, m, r)
				require.GreaterOrEqual(t, result.Usage.CachedTokens, messagesEnd, "turn %d of scope %d", turn, i)
				requireCold(t, cold, r, result)

				tokens, err := m.Encode(t.Context(), r)
				require.NoError(t, err)
				end, _ := m.Tokenizer().EOS()
				messagesEnd = len(tokens)
				for tokens[messagesEnd-1] != end {
					messagesEnd--
				}
				r.Messages = append(r.Messages, llm.Message{Role: "assistant", Content: "Yes.", Reasoning: "Hm."})
			}
		}
	})
}
