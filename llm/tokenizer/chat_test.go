package tokenizer

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var toolTemplates = []string{"tools", "tools-xml", "tools-python", "tools-bare"}

var greeting = Chat{Messages: []Message{{Role: "user", Content: "hi"}}}

func TestTemplateIsFoundInEachPlace(t *testing.T) {
	for name, folder := range map[string]files{
		"own file first": {templateFile: "a", configFile: `{"chat_template": "b"}`},
		"config second":  {configFile: `{"chat_template": "a"}`, templateJSONFile: `{"chat_template": "b"}`},
		"named list": {configFile: `{"chat_template": [{"name": "tool_use", "template": "b"},
			{"name": "default", "template": "a"}]}`},
		"JSON file": {configFile: `{"chat_template": null}`, templateJSONFile: `{"chat_template": "a"}`},
	} {
		folder[tokenizerFile] = tiny(t, `{}`)
		tok := mustLoad(t, folder)
		ids, err := tok.EncodeChat(greeting)
		require.NoError(t, err, name)
		assert.Equal(t, "a", tok.Decode(ids), name)
	}
}

func TestFaultyTemplateFailsOnlyChats(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{templateFile, "a\n{{ 'b' ", "line 2: the tag is not closed"},
		{templateFile, "{% raw %}a", "line 1: the raw block is not closed"},
		{templateFile, "{#\n#}\na\n{{ 1 + }}", "line 4"},
		{templateFile, "{{ [1] | tojson(separators=[]) }}", "cannot be unpacked"},
		{templateFile, "{{ 'a' | trim('b' }}", "line 1"},
		{templateFile, "{{ 1 +\n2 }}{{ [1][1: }}", "line 2"},
		{templateFile, "{{ strftime_now('%Q') }}", `"%Q" is not supported`},
		{templateFile, "{{ range(1000000000000) }}", "range is longer than 100000"},
		{templateFile, "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "macros nest more than 100 deep"},
		{templateFile, "{% set n = [] %}{{ n.append(n) }}{{ n | tojson }}", "values nest more than 100 deep"},
		{templateFile, strings.Repeat("a", 256<<10+1), "the limit is 262144"},
		{templateFile, "\xFF", "invalid UTF-8"},
		{configFile, `{"chat_template": [{"name": "rag", "template": "a"}]}`, `no template named "default"`},
		{configFile, `{"chat_template": 1}`, "neither a string nor a list"},
		{templateJSONFile, `{"chat_`, "cut short"},
	} {
		tok := mustLoad(t, files{tokenizerFile: tiny(t, `{}`), c.file: c.text})
		assert.Equal(t, []int32{2}, encode(t, tok, "a"))
		assert.True(t, tok.HasTemplate())
		_, err := tok.EncodeChat(greeting)
		assert.ErrorContains(t, err, c.file+": ")
		assert.ErrorContains(t, err, c.want)
		assert.NotErrorAs(t, err, new(*ChatError))
	}
}

// The choices are those of transformers, which fails where none is given here.
func TestToolsChooseTheirOwnTemplate(t *testing.T) {
	const (
		usualFile, toolsFile = moreTemplatesDir + "/default.jinja", moreTemplatesDir + "/tool_use.jinja"
		both                 = `{"chat_template": [{"name": "default", "template": "a"},
			{"name": "tool_use", "template": "b"}]}`
	)
	for _, c := range []struct {
		folder          files
		usual, forTools string
	}{
		{files{configFile: both}, "a", "b"},
		{files{configFile: `{"chat_template": [{"name": "tool_use", "template": "b"}]}`}, "", "b"},
		{files{configFile: both, templateFile: "1"}, "1", "1"},
		{files{configFile: both, templateFile: "1", toolsFile: "-"}, "1", "-"},
		{files{configFile: both, toolsFile: "-"}, "", "-"},
		{files{templateFile: "a", usualFile: "1", moreTemplatesDir + "/rag.jinja": "b"}, "1", "1"},
	} {
		c.folder[tokenizerFile] = tiny(t, `{}`)
		tok := mustLoad(t, c.folder)
		text, err := tok.render(offering(`{}`))
		require.NoError(t, err)
		assert.Equal(t, c.forTools, text)
		text, err = tok.render(greeting)
		assert.Equal(t, c.usual, text)
		if c.usual == "" {
			assert.ErrorContains(t, err, `no template named "default"`)
		}
	}
}

func TestReasoningGoesWhereTheTemplateLooksForIt(t *testing.T) {
	chat := chatOf(Message{Role: "assistant", Reasoning: "so"})
	for source, want := range map[string]string{
		"{{ messages[0].thinking }}":                                        "so",
		"{{ messages[0]['reasoning'] }}":                                    "so",
		"{{ messages[0].get('thought') }}":                                  "so",
		"{{ messages[0].reasoning_content }}{{ messages[0].thinking }}":     "so",
		"{{ thinking }}{{ messages[0] | list | join(' ') }} {# thinking #}": "role content reasoning_content ",
	} {
		text, err := withTemplate(t, loadFamily(t, "gpt2"), source).render(chat)
		require.NoError(t, err)
		assert.Equal(t, want, text, source)
	}
}

func TestTheDeadlineGrowsWithTheChat(t *testing.T) {
	tok := withTemplate(t, loadFamily(t, "gpt2"), "{% set long = 'é' * 500000 %}"+
		"{% for i in range(v) %}{{ '' if long | length }}{% endfor %}")
	tok.template.baseTime = 0
	_, err := tok.EncodeChat(setting("v", "99999"))
	assert.ErrorContains(t, err, "chat template in test: line 1: rendering takes too long")

	long := setting("v", "20")
	long.Messages = userSays(strings.Repeat("a", 4<<20)).Messages
	_, err = tok.EncodeChat(long)
	assert.NoError(t, err)
}

func TestWithTemplate(t *testing.T) {
	base := loadFamily(t, "gpt2")
	ids, err := withTemplate(t, base, "\uFEFF{% if true %}\r\na\r\n{% endif %}b\r\n").EncodeChat(greeting)
	require.NoError(t, err)
	assert.Equal(t, "a\nb", base.Decode(ids))

	_, err = base.EncodeChat(greeting)
	assert.EqualError(t, err, "the model has no chat template")
	_, err = base.WithTemplate("mine.jinja", "\n{{ a")
	assert.EqualError(t, err, "chat template in mine.jinja: line 2: the tag is not closed")
	_, err = base.WithTemplate("mine.jinja", "\xFF\xFEa\x00")
	assert.ErrorContains(t, err, "invalid UTF-8")
}

func setting(name, value string) Chat {
	return Chat{Messages: greeting.Messages, Variables: map[string]json.RawMessage{name: json.RawMessage(value)}}
}

func offering(tools ...string) Chat {
	return Chat{Messages: greeting.Messages, Tools: rawJSON(tools...)}
}

func calling(arguments string) Chat {
	calls := []ToolCall{{Name: "f"}, {Name: "g", Arguments: arguments}}
	return Chat{Messages: []Message{{Role: "assistant", ToolCalls: calls}}}
}

func requireFault(t *testing.T, tok *Tokenizer, chat Chat, field, want string) {
	t.Helper()
	_, err := tok.EncodeChat(chat)
	var fault *ChatError
	require.ErrorAs(t, err, &fault, want)
	assert.Equal(t, field, fault.Field, want)
	assert.ErrorContains(t, err, want)
}

func TestEncodeChatNamesTheFieldAtFault(t *testing.T) {
	tok := withTemplate(t, loadFamily(t, "smollm2"), `
		{{ raise_exception('no ' + eos_token) if messages[0].role == 'system' }}
		{% for tool in tools or [] %}{{ tool.parameters.items() }}{% endfor %}
		{{ messages[0].name.missing() if messages[0].name }}
		{{ style.strip() if style }}`)
	for _, c := range []struct {
		chat        Chat
		field, want string
	}{
		{Chat{}, "messages", "the chat has no messages"},
		{
			Chat{Messages: []Message{{}, {Content: "ab\xC3"}}}, "messages",
			"messages[1].content: invalid UTF-8 at byte 2 (0xC3)",
		},
		{
			Chat{Messages: []Message{{Role: "system"}}, Tools: rawJSON(`{}`)},
			"messages", "refuses the chat: no <|im_end|>",
		},
		{Chat{Messages: []Message{{Name: "Ann"}}}, "messages", "cannot take these messages"},
		{calling("\xFF"), "messages", "messages[0].tool_calls[1].function.arguments: invalid UTF-8"},
		{offering(`{"parameters": {}}`, `7`), "tools", "tools[1]: not a JSON object"},
		{offering("{\"\xFF\": 1}"), "tools", "tools[0]: invalid UTF-8"},
		{offering(`{"parameters": 7}`), "tools", `"items" is not callable`},
		{
			offering(`{"a":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + "}"),
			"tools", "nests more than 64 deep",
		},
		{setting("style", `nul`), "chat_template_kwargs", "chat_template_kwargs.style: invalid JSON"},
		{setting("style", `7`), "chat_template_kwargs", "not callable"},
	} {
		requireFault(t, tok, c.chat, c.field, c.want)
	}
}

func TestVariablesReplaceNothingOfOurs(t *testing.T) {
	tok := mustLoad(t, files{tokenizerFile: tiny(t, `{}`), configFile: `{"image_token": "<x>"}`, templateFile: "a"})
	names := []string{"messages", "tools", "bos_token", "image_token", "namespace", "raise_exception", "_a"}
	for _, name := range names {
		requireFault(t, tok, setting(name, `1`), "chat_template_kwargs", `cannot set "`+name+`"`)
	}
}

// The expected text is from Python's json.dumps(json.loads(…)) and str.
func TestJSONIsReadAsInPython(t *testing.T) {
	tok := withTemplate(t, loadFamily(t, "gpt2"), "{{ v | tojson }} {{ v.a }}")
	text, err := tok.render(setting("v",
		`{"b": 1, "a": [-0.0, 1e999, -99999999999999999999, "\u0007\u200b"], "b": 1E2}`))
	require.NoError(t, err)
	assert.Equal(t, `{"b": 100.0, "a": [-0.0, Infinity, -99999999999999999999, "\u0007`+"\u200b"+`"]} `+
		`[-0.0, inf, -99999999999999999999, '\x07\u200b']`, text)
}

func TestAChatCannotMakeATemplateRunAway(t *testing.T) {
	const huge = "1000000000000"
	long := `"` + strings.Repeat(`a\n`, 100_000) + `"`
	for _, c := range []struct{ source, value, want string }{
		{"{{ 'a' * v }}", huge, "longer than"},
		{"{{ [[1]] | tojson(indent=v) }}", huge, "longer than"},
		{"{{ 'a' | indent(v) }}", huge, "longer than"},
		{"{{ v | indent(v) }}", long, "longer than"},
		{"{{ v | list | tojson(indent=v) }}", long, "longer than"},
		{"{{ v.replace('a', v) }}", long, "longer than"},
		{"{{ v | join(v) }}", long, "longer than"},
		{"{% for c in v %}{{ v }}{% endfor %}", long, "longer than"},
		{"{% for c in v %}{{ 'b' in v }}{% endfor %}", long, "copy or search"},
		{"{% set n = namespace(s='') %}{% for c in v %}{% set n.s = n.s + c %}{% endfor %}", long, "copy or search"},
		{
			"{% set n = namespace(s='a') %}{% for i in range(v) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
			"99", "longer than",
		},
		{
			"{% set n = namespace(s=1) %}{% for i in range(v) %}{% set n.s = [n.s, n.s] %}{% endfor %}{{ n.s }}",
			"99", "longer than",
		},
	} {
		tok := withTemplate(t, loadFamily(t, "gpt2"), "{% if v %}"+c.source+"{% endif %}")
		requireFault(t, tok, setting("v", c.value), "chat_template_kwargs", c.want)
	}

	tok := withTemplate(t, loadFamily(t, "gpt2"), "{{ [1, 2][-v:v:2] }}{{ 'é'[-v:v] }}")
	text, err := tok.render(setting("v", huge))
	require.NoError(t, err)
	assert.Equal(t, "[1]é", text)
}

func TestLongChatsFitTheBudget(t *testing.T) {
	chat := Chat{
		Messages: slices.Repeat([]Message{{Role: "user", Content: strings.Repeat("page ", 50)}}, 20_000),
		Tools:    slices.Repeat(rawJSON(`{"description": "`+strings.Repeat("a", 2000)+`"}`), 128),
	}
	for _, name := range toolTemplates {
		text, err := withTemplate(t, loadFamily(t, "lfm2"), chatTemplate(t, name)).render(chat)
		require.NoError(t, err, name)
		assert.Equal(t, 50*20_000, strings.Count(text, "page"), name)
	}
}
