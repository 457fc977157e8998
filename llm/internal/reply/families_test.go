package reply

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/tokenizer"
)

// family is how a family's published template writes calls, in Jinja of our own. The call is f, with id c.id.
type family struct{ open, call, separator, close string }

const (
	jsonArgs   = `{{ f.arguments | tojson }}`
	jsonObject = `{"name": "{{ f.name }}", "arguments": ` + jsonArgs
	bare       = `{{ v if v is string else v | tojson }}`
	// gemmaValue writes a value with sorted keys, and strings between markers.
	gemmaValue = `{% macro g(v) %}{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}{{ '{' }}` +
		`{% for k, w in v | dictsort %}{{ k }}:{{ g(w) }}{{ ',' if not loop.last }}{% endfor %}}` +
		`{% elif v is sequence %}[{% for w in v %}{{ g(w) }}{{ ',' if not loop.last }}{% endfor %}]` +
		`{% else %}{{ v | tojson }}{% endif %}{% endmacro %}`
)

func each(argument string) string {
	return `{% for k, v in f.arguments | items %}` + argument + `{% endfor %}`
}

var families = map[string]family{
	"Hermes": {call: "<tool_call>¶" + jsonObject + "}¶</tool_call>", separator: "¶"},
	"Qwen XML": {
		call: "<tool_call>¶<function={{ f.name }}>¶" +
			each("<parameter={{ k }}>¶{{ v | tojson if v is iterable and v is not string else v }}¶</parameter>¶") +
			"</function>¶</tool_call>",
		separator: "¶",
	},
	"LFM2": {
		"<|tool_call_start|>[",
		"{{ f.name }}(" + each("{{ k }}={{ v | tojson if v is iterable else v }}{{ ', ' if not loop.last }}") + ")",
		", ", "]<|tool_call_end|>",
	},
	"Llama 3":      {call: `{"name": "{{ f.name }}", "parameters": ` + jsonArgs + "}", separator: "; "},
	"Gemma 4":      {call: "<|tool_call>call:{{ f.name }}{{ g(f.arguments) }}<tool_call|>"},
	"Granite 3":    {"<|tool_call|>[", jsonObject + "}", ", ", "]"},
	"Mistral list": {"[TOOL_CALLS] [", jsonObject + `, "id": "{{ c.id }}"}`, ", ", "]"},
	"Mistral id":   {call: "[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]" + jsonArgs},
	"Mistral":      {call: "[TOOL_CALLS]{{ f.name }}[ARGS]" + jsonArgs},
	"DeepSeek V3": {
		"<｜tool▁calls▁begin｜>",
		"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{{ f.name }}¶```json¶{{ f.arguments + '' }}¶```<｜tool▁call▁end｜>",
		"¶", "<｜tool▁calls▁end｜>",
	},
	"DeepSeek V3.1": {
		"<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>{{ f.name }}<｜tool▁sep｜>" + jsonArgs + "<｜tool▁call▁end｜>",
		"", "<｜tool▁calls▁end｜>",
	},
	"DSML": {
		"<｜DSML｜function_calls>¶",
		`<｜DSML｜invoke name="{{ f.name }}">¶` +
			each(`<｜DSML｜parameter name="{{ k }}" string="{{ (v is string) | tojson }}">`+bare+"</｜DSML｜parameter>¶") +
			"</｜DSML｜invoke>",
		"¶", "¶</｜DSML｜function_calls>",
	},
	"GLM": {
		call: "<tool_call>{{ f.name }}" + each("<arg_key>{{ k }}</arg_key><arg_value>"+bare+"</arg_value>") +
			"</tool_call>",
	},
	"Kimi K2": {
		"<|tool_calls_section_begin|>",
		"<|tool_call_begin|>functions.{{ f.name }}:{{ loop.index0 }}<|tool_call_argument_begin|>" + jsonArgs +
			"<|tool_call_end|>",
		"", "<|tool_calls_section_end|>",
	},
	"OLMo 3": {
		"<function_calls>", "{{ f.name }}(" + each("{{ k }}={{ v | tojson }}{{ ', ' if not loop.last }}") + ")",
		"¶", "</function_calls>",
	},
}

const harmonyTemplate = `{{ tools | tojson }}{% for m in messages %}{% if m.tool_calls %}` +
	`<|start|>assistant to=functions.{{ m.tool_calls[0].function.name }}<|channel|>commentary json<|message|>` +
	`{{ m.tool_calls[0].function.arguments | tojson }}<|call|>{% elif m.role == 'assistant' %}` +
	`<|start|>assistant<|channel|>final<|message|>{{ m.content }}<|end|>{% else %}` +
	`<|start|>{{ m.role }}<|message|>{{ m.content }}<|end|>{% endif %}{% endfor %}` +
	`{{ '<|start|>assistant' if add_generation_prompt }}`

func (f family) template() string {
	source := gemmaValue + `{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}¶{{ m.content }}` +
		`{% for c in m.tool_calls %}{% set f = c.function %}{% if loop.first %}` + f.open + `{% else %}` + f.separator +
		`{% endif %}` + f.call + `{% if loop.last %}` + f.close + `{% endif %}{% endfor %}<|im_end|>{% endfor %}` +
		`{{ '<|im_start|>assistant\n' if add_generation_prompt }}{# </think> #}`
	return strings.ReplaceAll(source, "¶", `{{ '\n' }}`)
}

// specialLooking matches the markers that vocabularies have as special tokens.
var specialLooking = regexp.MustCompile(`<\|[\w:"]+\|?>|<\w+\|>|<｜[^｜<>]+｜>|｜DSML｜|\[/?[A-Z_]{4,}\]`)

func formatOf(t testing.TB, source string, specials ...string) *Format {
	return Detect(model(t, source, append(specials, specialLooking.FindAllString(source, -1)...)...))
}

// allFormats has a format for each family above, for harmony, and for a template without tools.
func allFormats(t testing.TB) map[string]*Format {
	detectAll.Do(func() { detected = detectFormats(t) })
	return detected
}

var (
	detectAll sync.Once
	detected  map[string]*Format
)

func detectFormats(t testing.TB) map[string]*Format {
	all := map[string]*Format{"harmony": formatOf(t, harmonyTemplate), "plain": formatOf(t, template(t, "chatml"))}
	for name, f := range families {
		all[name] = formatOf(t, f.template())
	}
	return all
}

func (f *Format) name() string {
	if f.calls == nil {
		return "harmony"
	}
	return f.calls.name
}

func TestEachFamily(t *testing.T) {
	for name, f := range allFormats(t) {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, name, f.name())
			checkRendering(t, f)
			checkWalks(t, f, 12)
		})
	}
}

// TestPublicTemplates checks the *.jinja files of a folder, such as llama.cpp's models/templates.
func TestPublicTemplates(t *testing.T) {
	dir := os.Getenv("QUIRE_CHAT_TEMPLATES")
	if dir == "" {
		t.Skip("QUIRE_CHAT_TEMPLATES names no folder")
	}
	files, err := filepath.Glob(filepath.Join(dir, "*.jinja"))
	require.NoError(t, err)
	counts := map[string]int{}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			source, err := os.ReadFile(file)
			require.NoError(t, err)
			var specials []string
			if strings.Contains(strings.ToLower(file), "lfm2") { // Their format shows only in the vocabulary.
				specials = []string{"<|tool_call_start|>", "<|tool_call_end|>"}
			}
			f := formatOf(t, string(source), specials...)
			messages := []tokenizer.Message{question, {Role: "assistant", Content: "No."}, question}
			if f.render(tokenizer.Chat{Messages: messages}) == "" && !f.template.listsTools {
				counts["no chat"]++
				t.Skip("it renders no plain chat")
			}
			t.Log(f.name())
			checkRendering(t, f)
			checkWalks(t, f, 6)
			if f.calls == &plainSyntax {
				counts["plain"]++
			} else {
				counts["own format"]++
			}
		})
	}
	t.Logf("of %d templates: %v", len(files), counts)
}

var shipping = []json.RawMessage{
	json.RawMessage(`{"type": "function", "function": {"name": "ship", "description": "Ships.", "strict": true,
		"parameters": {"type": "object", "required": ["address", "count"], "properties": {
			"address": {"type": "string", "description": "Where."},
			"count": {"type": "integer", "minimum": 1, "maximum": 99, "description": "How many."},
			"items": {"type": "array", "maxItems": 2, "description": "What.", "items": {"type": "string"}},
			"note": {"description": "Any.", "type": "string", "enum": ["7", "null"]},
			"rush": {"type": "boolean", "description": "Whether."}}}}}`),
	json.RawMessage(`{"type": "function", "function": {"name": "rest-now", "description": "Rests.",
		"parameters": {"type": "object", "properties": {}, "required": []}}}`),
}

func prompt(t *testing.T, f *Format, tools []json.RawMessage, messages ...tokenizer.Message) []int32 {
	t.Helper()
	chat, err := f.Adapt(tokenizer.Chat{Messages: messages, Tools: tools}, false)
	require.NoError(t, err)
	ids, err := f.tokenizer.EncodeChat(chat)
	require.NoError(t, err)
	require.NoError(t, f.tokenizer.CheckChat(chat))
	return ids
}

// checkRendering has the template write calls. They must parse back, and be what the grammar allows.
func checkRendering(t *testing.T, f *Format) {
	calls := []tokenizer.ToolCall{
		{ID: "call_1", Name: "ship", Arguments: `{"address": "1 é St", "count": 12, "note": "7", "rush": true}`},
		{ID: "toolu_02", Name: "rest-now", Arguments: "{}"},
	}
	chat := []tokenizer.Message{
		{Role: "developer", Content: "Be brief."}, question, {Role: "assistant", ToolCalls: calls},
		{Role: "tool", ToolCallID: "call_1", Content: "Shipped"},
		{Role: "tool", ToolCallID: "toolu_02", Content: "Rested"},
	}
	whole := f.tokenizer.Excerpt(prompt(t, f, shipping, chat...))
	require.Contains(t, whole, "Rested")
	if f.calls == nil || f.calls.single {
		calls = calls[:1]
	}
	text, found := strings.CutPrefix(whole, f.tokenizer.Excerpt(prompt(t, f, shipping, chat[:2]...)))
	if !found || f.calls != nil && !f.calls.isBare() {
		_, text, _ = strings.Cut(whole, probeQuestion)
		text = text[max(strings.Index(text, f.calls.openers()[0]), 0):]
	}

	rules := &Rules{Tools: shipping, Callable: shipping, MustCall: true}
	if f.calls == nil {
		rules.Start.State = starting
	}
	if f.name() != "LFM2" || !strings.Contains(text, "'") { // Some of its templates write strings with apostrophes.
		text = acceptedStart(t, f, rules, text)
	}
	got := parseEachWay(t, f, rules, text).Calls
	require.Len(t, got, len(calls), text)
	for i, call := range calls {
		assert.Equal(t, call.Name, got[i].Name)
		assert.JSONEq(t, call.Arguments, got[i].Arguments, text)
	}

	chat[2].ToolCalls = []tokenizer.ToolCall{{ID: "call_1", Name: "ship", Arguments: `{"address": "AB`}}
	cutOff := strings.NewReplacer(`\"`, `"`).Replace(f.tokenizer.Excerpt(prompt(t, f, shipping, chat[:4]...)))
	assert.Contains(t, cutOff, `{"address": "AB`)
}
