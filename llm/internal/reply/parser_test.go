package reply

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/quire/quire/internal/allocs"
	"github.com/quire/quire/llm/tokenizer"
)

const (
	callG     = `<tool_call>{"name": "g"}</tool_call>`
	bareCallG = `{"name": "g", "parameters": {}}`
)

var (
	onlyG = []Call{{0, "g", "{}"}}
	twoG  = []Call{{0, "g", "{}"}, {1, "g", "{}"}}
)

func xml(parameters string) string {
	return "<tool_call>\n<function=f>\n" + parameters + "</function>\n</tool_call>"
}

func parameter(key, value string) string {
	return "<parameter=" + key + ">\n" + value + "\n</parameter>\n"
}

func python(calls string) string { return "<|tool_call_start|>" + calls + "<|tool_call_end|>" }

func TestReplies(t *testing.T) {
	formats := formats(t)
	for _, c := range []struct {
		format, text string
		want         Delta
	}{
		{"tools", " a < b \n", Delta{Content: " a < b \n"}},
		{"tools", "a\xFF\xE4\xB9", Delta{Content: "a\uFFFD\uFFFD\uFFFD"}},
		{"tools", "\n<think>\n a\n\nb \n</think>\n\nc\n", Delta{Reasoning: "a\n\nb", Content: "c\n"}},
		{"tools", "<think>\n\n</think>\n\n", Delta{}},
		{"tools", "<think><think>a</thi", Delta{Reasoning: "a</thi"}},
		{"tools", "a <think>b</think>", Delta{Content: "a <think>b</think>"}},
		{"tools", "<think>" + callG + "</think>\n" + callG + "\n", Delta{Reasoning: callG, Calls: onlyG}},
		{"tools", "a\n\n" + callG + "\n" + callG + "\nb", Delta{Content: "a\nb", Calls: twoG}},
		{"tools", callG + "\nb", Delta{Content: "b", Calls: onlyG}},
		{
			"tools", "<tool_call>{\"name\n</tool_call>" + callG,
			Delta{Content: "<tool_call>{\"name\n</tool_call>", Calls: onlyG},
		},
		{"tools", "<tool_call>{" + callG, Delta{Content: "<tool_call>{", Calls: onlyG}},
		{"tools-xml", "a\n\n" + xml(""), Delta{Content: "a", Calls: []Call{{0, "f", "{}"}}}},
		{
			"tools-python", python("[g(), a.b-c(),]") + "Wait.",
			Delta{Content: "Wait.", Calls: []Call{{0, "g", "{}"}, {1, "a.b-c", "{}"}}},
		},
		{"tools-python", python("[g(), f(a=b)]"), Delta{Calls: []Call{{0, "g", "{}"}, {1, "f", `{"a": b)]`}}}},
		{"tools-bare", "<|python_tag|>" + bareCallG, Delta{Calls: onlyG}},
		{"tools-bare", "<|python_tag|>print(1)", Delta{Content: "<|python_tag|>print(1)"}},

		// Calls in the thinking count if nothing follows them.
		{"tools", "<think>Now:\n" + callG + "\n" + callG + "\n</think>\n", Delta{Reasoning: "Now:", Calls: twoG}},
		{"tools", "<think>" + callG + " or " + callG, Delta{Reasoning: callG + " or", Calls: onlyG}},
		{"tools", "<think>a " + callG + "</think>b", Delta{Reasoning: "a " + callG, Content: "b"}},
		{"tools", "<think>" + callG + " no</think>", Delta{Reasoning: callG + " no"}},
		{
			"tools-xml", "<think><function=f><parameter=s>a</think>b",
			Delta{Reasoning: "<function=f><parameter=s>a", Content: "b"},
		},
		{"tools-bare", "\n" + bareCallG + "; " + bareCallG + "\n", Delta{Calls: twoG}},
		{"tools-bare", bareCallG + "; so", Delta{Content: "; so", Calls: onlyG}},
	} {
		assert.Equal(t, c.want, parseEachWay(t, formats[c.format], rulesFor(formats[c.format], tools), c.text), c.text)
	}
}

func TestArguments(t *testing.T) {
	formats := formats(t)
	for _, c := range []struct{ format, text, want string }{
		{
			"tools", `<tool_call>{"arguments": {"b":1.0, "a":"\"</tool_call>"}, "name": "f"}</tool_call>`,
			`{"b":1.0, "a":"\"</tool_call>"}`,
		},
		{"tools", `<tool_call>{"name": "f", "arguments": "{\"a\": 1}"}</tool_call>`, `{"a": 1}`},
		{
			"tools-bare", `{"type": "function", "name": "f", "parameters": {"a": "}\\", "b": {}}}`,
			`{"a": "}\\", "b": {}}`,
		},

		{
			"tools-xml", xml(parameter("s", "12") + parameter("n", "12") + parameter("e", "1")),
			`{"s": "12", "n": 12, "e": "1"}`,
		},
		{
			"tools-xml", xml(parameter("b", "True") + parameter("o", "{'a': None}") + parameter("n", "many")),
			`{"b": true, "o": {"a": null}, "n": "many"}`,
		},
		{
			"tools-xml", xml(parameter("sn", "null") + parameter("s", "null") + parameter("si", "7")),
			`{"sn": null, "s": "null", "si": 7}`,
		},
		{
			"tools-xml", xml(parameter("any", "[1]") + parameter("new", `"a"`) + parameter("s", "")),
			`{"any": [1], "new": "\"a\"", "s": ""}`,
		},
		{
			"tools-xml", xml(parameter("s", "\n  </tool_call> </parameter> <a>\n")),
			`{"s": "\n  </tool_call> </parameter> <a>\n"}`,
		},

		// As Python's ast.literal_eval and json.dumps give them, but for the spelling of numbers.
		{
			"tools-python", python(`[f(a=-.5, b=+1., c=1e3, d=(1,), f=(), g={1: None, 'k': [True]})]`),
			`{"a": -0.5, "b": 1.0, "c": 1e3, "d": [1], "f": [], "g": {"1": null, "k": [true]}}`,
		},
		{
			"tools-python", python(`[f(a='\x41\101\u00e9\U0001F600\d\'', b="""it's "so" """, c='')]`),
			`{"a": "AA\u00e9😀\\d'", "b": "it's \"so\" ", "c": ""}`,
		},
		{"tools-python", python(`[f(a=false, b="\ud83d\ude00")]`), `{"a": false, "b": "\ud83d\ude00"}`},
		{"tools", "<tool_call>{'name': 'f', 'arguments': {'a': 'x\ny', 'b': None,}}", `{"a": "x\ny", "b": null}`},

		// Missing markup.
		{"tools", `{"name": "f", "arguments": {"a": 1}}</tool_call>`, `{"a": 1}`},
		{"tools", `<tool_call>{"name": "f", "arguments": {"a": 1}</tool_call>`, `{"a": 1}`},
		{"tools", `<tool_call>{"name": "f", "arguments": {"a": [1` + "\n</tool_call>", `{"a": [1]}`},
		{"tools", `<tool_call>{"name": "f", "arguments": {"a": 1}}`, `{"a": 1}`},
		{"tools-python", `[f(a=1)]`, `{"a": 1}`},
		{"tools-python", `<|tool_call_start|>f(a=1)<|tool_call_end|>`, `{"a": 1}`},
		{"tools-xml", xml("<parameter=s>\na\n" + parameter("n", "1")), `{"s": "a", "n": 1}`},
		{"tools-xml", "<function=f><parameter=s>a</function></tool_call>", `{"s": "a"}`},
		{"tools-xml", "<tool_call><function=f><parameter=s>\na\n</parameter></tool_call>", `{"s": "a"}`},
		{"tools-xml", "<tool_call><function=f><parameter=s>\na\n</tool_call>\n", `{"s": "a"}`},
		{"tools-xml", "<tool_call><function=f><parameter=s>\na <parameter=n>", `{"s": "a <parameter=n>"}`},
	} {
		assert.Equal(t, Delta{Calls: []Call{{0, "f", c.want}}},
			parseEachWay(t, formats[c.format], rulesFor(formats[c.format], tools), c.text), c.text)
	}
}

func TestWhatIsNoCallIsContent(t *testing.T) {
	formats := formats(t)
	for format, texts := range map[string][]string{
		"tools": {
			"<tool_", "</tool_call>", "<tool_call></tool_call>", `<tool_call>{"name": 1}</tool_call>`,
			`<tool_call>{"name": "g", "arguments": []}</tool_call>`,
			`<tool_call>{"name": "g", "args": {"a": 1}}</tool_call>`, `{"name": "Ann", "arguments": {}}`,
		},
		"tools-xml": {callG, xml("so"), "<tool_call><function=></function></tool_call>", "<function=other></function>"},
		"tools-bare": {
			`{"name": "Ann", "parameters": {}}`, `{"name": "g"}`, `{"name": "g", "age": 7}`,
			"So " + bareCallG, "; " + bareCallG,
		},
		"tools-python": {"[other(a=1)]", "f(a=1)", "[1, 2]"},
	} {
		f := formats[format]
		for _, text := range texts {
			assert.Equal(t, Delta{Content: text}, parseEachWay(t, f, rulesFor(f, tools), text))
		}
	}
	assert.Equal(t, Delta{Content: callG}, parse(t, newParser(formats["tools"], nil, nil), callG))
}

func TestMalformedArgumentsAreNeverValid(t *testing.T) {
	f := formats(t)["tools-python"]
	for _, text := range []string{
		"[f(a=b)]", "[f(a=1 b=2)]", "[f(a=01)]", "[f(a=.)]", "[f(a='b)]", "[f(a={[]: 1})]", "[f(1)]",
		"[f(a=" + strings.Repeat("[", 2000) + strings.Repeat("]", 2000) + ")]",
	} {
		calls := parseEachWay(t, f, rulesFor(f, tools), python(text)).Calls
		require.Len(t, calls, 1, text)
		assert.False(t, json.Valid([]byte(calls[0].Arguments)), text)
	}
}

func TestACallThatIsCutOffStaysUnfinished(t *testing.T) {
	formats := formats(t)
	for _, c := range []struct {
		format, text string
		want         []Call
	}{
		{"tools", `<tool_call>{"name": "f", "arguments": {"a": "b"`, []Call{{0, "f", `{"a": "b"`}}},
		{"tools", callG[:len(callG)-3], onlyG},
		{"tools", "<think>" + callG, nil},
		{"tools-xml", "<tool_call><function=f>" + parameter("s", "a") + "<param", []Call{{0, "f", `{"s": "a`}}},
	} {
		p := newParser(formats[c.format], nil, tools)
		assert.Equal(t, c.want, p.Push(c.text).Calls, c.text)
		rest := p.CutOff()
		assert.Empty(t, rest.Calls, c.text)
		assert.Empty(t, rest.Content, c.text)
	}
}

// The replies are shaped as in OpenAI's guide to the format.
func TestHarmony(t *testing.T) {
	const analysis = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
	f := formatOf(t, harmonyTemplate, harmonyConstrain)
	call := []Call{{0, "f", `{"s":"<|end|>"}`}}
	for text, want := range map[string]Delta{
		analysis + "<|channel|>final<|message|>Four.": {Reasoning: "Hm.", Content: "Four."},
		analysis + `<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"s":"<|end|>"}`: {
			Reasoning: "Hm.", Calls: call,
		},
		"<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant to=functions.f<|channel|>commentary json" +
			`<|message|>{"s":"<|end|>"}<|call|>`: {Content: "Wait.", Calls: call},
		"<|channel|>analysis to=functions.g<|message|>": {Calls: onlyG},
		"<|channel|>analysis to=python<|message|>1+1":   {Reasoning: "1+1"},
		"Four.": {Content: "Four."},
	} {
		assert.Equal(t, want, parseEachWay(t, f, rulesFor(f, tools), text), text)
	}
	assert.Equal(t, "<|call|>", f.tokenizer.Excerpt(f.EndTokens()))
}

func TestEachFamilysThinking(t *testing.T) {
	for _, text := range []string{"[THINK]a[/THINK]b", "<|channel>thought\na\n<channel|>b"} {
		f := formatOf(t, "{# "+text+" #}")
		assert.Equal(t, Delta{Reasoning: "a", Content: "b"}, parseEachWay(t, f, rulesFor(f, nil), text))
	}
}

func TestArgumentsStreamInEveryFormat(t *testing.T) {
	long := strings.Repeat("word ", 20)
	for name, f := range allFormats(t) {
		arguments := `{"address": "` + long + `END", "items": ["` + long + `END"]}`
		call := tokenizer.Message{
			Role: "assistant", ToolCalls: []tokenizer.ToolCall{{Name: "ship", Arguments: arguments}},
		}
		text := f.tokenizer.Excerpt(prompt(t, f, shipping, question, call))
		text = strings.TrimPrefix(text, f.tokenizer.Excerpt(prompt(t, f, shipping, question)))
		p := newParser(f, nil, shipping)
		for _, piece := range strings.SplitN(text, "END", 3)[:2] {
			calls := p.Push(piece).Calls
			require.Len(t, calls, 1, name)
			assert.True(t, strings.HasSuffix(calls[0].Arguments, long), name)
		}
	}
}

func TestTextComesOutAsSoonAsItIsDecided(t *testing.T) {
	p := newParser(formats(t)["tools"], nil, tools)
	for _, step := range []struct {
		text string
		want Delta
	}{
		{"<think>\na ", Delta{Reasoning: "a"}},
		{"b\n</th", Delta{Reasoning: " b"}},
		{"ink>\n\nc <", Delta{Content: "c"}},
		{"d\xC3", Delta{Content: " <d"}},
		{"\xA9\n" + `<tool_call>{"name": "g"`, Delta{Content: "é"}},
		{"}", Delta{Calls: onlyG}},
	} {
		assert.Equal(t, step.want, p.Push(step.text), step.text)
	}
}

func TestCutsChangeNothingAndNothingIsLost(t *testing.T) {
	common := []string{"<think>", "</think>", " ", "\n", "§", "<", `"`, `\`, "{", "}", "\xE4\xB9"}
	for name, own := range map[string][]string{
		"tools": {callG, "<tool_call>", "</tool_call>", `{"name": "f", "arguments": {"s": "§`, `"}}`},
		"tools-xml": {
			xml(parameter("s", "§")), "<tool_call>", "</tool_call>", "<function=f>",
			"</function>", "<parameter=s>", "</parameter>",
		},
		"tools-python": {python("[f(s='§')]"), "<|tool_call_start|>", "<|tool_call_end|>", "[f(s='", "')]"},
		"tools-bare":   {bareCallG, ";", `{"name": "f", "parameters": {"s": "§`, `"}}`},
	} {
		f := formats(t)[name]
		calls := 0
		fragment := rapid.OneOf(rapid.SampledFrom(common), rapid.SampledFrom(own))
		rapid.Check(t, func(t *rapid.T) {
			text := strings.Join(rapid.SliceOfN(fragment, 0, 20).Draw(t, "fragments"), "")
			var pieces []string
			for rest := text; rest != ""; {
				n := rapid.IntRange(1, len(rest)).Draw(t, "cut")
				pieces = append(pieces, rest[:n])
				rest = rest[n:]
			}
			whole := parse(t, newParser(f, nil, tools), text)
			require.Equal(t, whole, parse(t, newParser(f, nil, tools), pieces...), name)

			kept := whole.Reasoning + whole.Content
			for _, call := range whole.Calls {
				kept += call.Name + call.Arguments
				calls++
			}
			require.Equal(t, strings.Count(text, "§"), strings.Count(kept, "§"), name)
		})
		assert.Positive(t, calls, name)
	}
}

func TestCutsChangeNothingInAnyFormat(t *testing.T) {
	for name, f := range allFormats(t) {
		fragments := []string{
			" ", "\n", "é", "<", `"`, `'`, `\`, "{", "}", "[", "]", "(", ")", ",", ":", "1", "true", "f", "g", "s", "o",
			`{"name": "f", "arguments": `, `{"s": "`, " to=functions.f", "analysis",
		}
		for _, markup := range f.layout.markup() {
			fragments = append(fragments, strings.NewReplacer(nameHole, "f", idHole, "0").Replace(markup))
		}
		starts := []string{"", "<think>"}
		if f.calls != nil {
			call := strings.Replace(f.calls.example(), "tool_name", "f", 1)
			for end := range call {
				starts = append(starts, call[:end], "<think>"+call[:end], call+call[:end])
			}
		}
		rng := rand.New(rand.NewPCG(1, 2))
		for range 300 {
			text := starts[rng.IntN(len(starts))]
			for range rng.IntN(12) {
				text += fragments[rng.IntN(len(fragments))]
			}
			require.NotPanics(t, func() { parseEachWay(t, f, rulesFor(f, tools), text) }, "%s: %q", name, text)
		}
	}
}

// Copying the held text at each push would allocate quadratically.
func TestMemoryGrowsLinearly(t *testing.T) {
	const pushes = 20_000
	formats := formats(t)
	for _, c := range []struct{ format, start, piece string }{
		{"tools", "a", " "},
		{"tools", "<think>a", "\n"},
		{"tools", `<tool_call>"`, "</tool_call>"},
		{"tools-xml", "<tool_call><parameter=s>", "</tool_call>"},
		{"tools-python", "<|tool_call_start|>", "["},
		{"tools-bare", "{", "{}"},
		{"tools", "", " "},
		{"tools", `<tool_call>{"name": "f", "arguments": {"a": 1`, " "},
		{"tools", `<think><tool_call>{"name": "f", "arguments": {"a": "`, "b"},
		{"tools", callG, "\n"},
		{"tools-xml", "<tool_call><function=f><parameter=s></parameter>", " "},
		{"tools-xml", "<tool_call><function=f><parameter=any>[", "1,"},
	} {
		allocated := allocs.Bytes(func() {
			p := newParser(formats[c.format], nil, tools)
			p.Push(c.start)
			for range pushes {
				p.Push(c.piece)
			}
			p.Flush()
		})
		assert.Less(t, allocated, uint64(500*pushes), c.start)
	}
}
