package reply

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/grammar"
	"github.com/quire/quire/llm/internal/schema"
)

// tokensOf returns a vocabulary of all bytes, and of a format's markup both as text and as special tokens.
func tokensOf(f *Format) (tokens []grammar.Token) {
	for c := range 256 {
		tokens = append(tokens, grammar.Token{Text: string([]byte{byte(c)})})
	}
	for _, markup := range f.layout.markup() {
		for _, piece := range pieces(markup) {
			tokens = append(tokens, grammar.Token{Text: piece}, grammar.Token{Text: firstTag(piece)})
		}
	}
	for _, special := range f.special {
		tokens = append(tokens, grammar.Token{Text: special, Special: true})
	}
	return tokens
}

func build(t *testing.T, f *Format, r *Rules) (*grammar.Grammar, error) {
	require.True(t, f.NeedsGrammar(r))
	return grammar.Build(t.Context(), func(b *grammar.Builder) (*grammar.Expr, error) { return f.Grammar(b, r) })
}

func newMatcher(t *testing.T, f *Format, r *Rules) *grammar.Matcher {
	g, err := build(t, f, r)
	require.NoError(t, err)
	return g.NewMatcher(grammar.NewVocabulary(tokensOf(f)))
}

// acceptedStart returns the longest start of a text that is a whole reply under some rules.
func acceptedStart(t *testing.T, f *Format, r *Rules, text string) (start string) {
	m := newMatcher(t, f, r)
	for i := 0; i < len(text) && m.Accept(int32(text[i])) == nil; i++ {
		if m.CanEnd() {
			start = text[:i+1]
		}
	}
	return start
}

// walk returns the tokens of a random reply, which is full of markup. It reports whether that has ended.
func walk(t *testing.T, m *grammar.Matcher, tokens []grammar.Token, rng *rand.Rand) (texts []string, ended bool) {
	for range 600 {
		if m.Finished() || m.CanEnd() && rng.IntN(6) == 0 {
			return texts, true
		}
		var all, structural []int32
		require.NoError(t, m.Mask(func(mask grammar.Mask) {
			for id := range int32(len(tokens)) {
				if mask.Allows(id) {
					all = append(all, id)
				}
				if mask.Allows(id) && (id > 255 || strings.ContainsRune("\"\n]}),", id)) {
					structural = append(structural, id)
				}
			}
		}))
		if len(structural) > 0 && rng.IntN(2) == 0 {
			all = structural
		}
		id := all[rng.IntN(len(all))]
		require.NoError(t, m.Accept(id))
		texts = append(texts, tokens[id].Text)
	}
	return nil, false
}

func requireValid(t *testing.T, source []byte, text, reply string) {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(source)))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("test:///schema", document))
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(t, err, "%q of %q", text, reply)
	require.NoError(t, compiler.MustCompile("test:///schema").Validate(value), "%q of %q", text, reply)
}

func contentOf(source string) func(*grammar.Builder) (*grammar.Expr, error) {
	return func(b *grammar.Builder) (*grammar.Expr, error) { return schema.Compile(b, []byte(source), schema.JSON) }
}

var (
	unions = json.RawMessage(`{"name": "mix", "strict": true, "parameters": {"$defs": {"zip": {"type": "string"}},
		"type": "object", "required": ["either", "zip"], "properties": {
			"either": {"anyOf": [{"type": "string", "pattern": "^[0-9{}]{1,2}$"}, {"const": 5},
				{"type": "object", "required": ["k"], "properties": {"k": {"type": "null"}}}]},
			"zip": {"$ref": "#/$defs/zip"}}}}`)
	open = json.RawMessage(`{"name": "open", "parameters": {"type": "object"}}`)
)

// checkWalks parses random replies of a format's grammars, which must keep to the rules.
func checkWalks(t *testing.T, f *Format, walks int) {
	const content = `{"type": "object", "required": ["says"], "properties": {"says": {"type": "string"}},
		"additionalProperties": false}`
	tools := append(slices.Clone(shipping), unions, open)
	tokens := tokensOf(f)
	rng := rand.New(rand.NewPCG(1, 2))
	for i, r := range []Rules{
		{Callable: tools},
		{Callable: tools, MustCall: true},
		{Callable: tools[2:3], MustCall: true, OneCall: true},
		{Callable: tools[:1], Content: contentOf(content)},
		{},
	} {
		r.Tools, r.Start = tools, f.Start(nil)
		start := newMatcher(t, f, &r)
		ends := 0
		for range walks {
			texts, ended := walk(t, start.Clone(), tokens, rng)
			if !ended {
				continue
			}
			ends++
			reply := strings.Join(texts, "")
			got := parse(t, f.NewParser(&r), texts...)
			require.Equal(t, got, parse(t, f.NewParser(&r), reply), "%q", reply)
			for _, call := range got.Calls {
				require.Contains(t, r.toolbox().byName, call.Name, "%q", reply)
				requireValid(t, r.toolbox().byName[call.Name].Parameters, call.Arguments, reply)
			}
			switch {
			case r.MustCall || r.Content != nil && got.Calls != nil:
				require.Empty(t, got.Content, "%q", reply)
				require.NotEmpty(t, got.Calls, "%q", reply)
			case r.Content != nil:
				requireValid(t, []byte(content), got.Content, reply)
			}
		}
		require.Positive(t, ends, "rules %d", i)
	}
}

func TestWhatAGrammarAllows(t *testing.T) {
	f := formatOf(t, families["Hermes"].template())
	call := func(name, arguments string) string {
		return fmt.Sprintf("<tool_call>\n{\"name\": %q, \"arguments\": %s}\n</tool_call>", name, arguments)
	}
	rest, ship := call("rest-now", "{}"), call("ship", `{"address": "a", "count": 1}`)
	for i, c := range []struct {
		rules            Rules
		allowed, refused []string
	}{
		{
			Rules{Callable: shipping},
			[]string{"Hi", "Hi\n" + ship + "\n" + rest, "<think>" + call("x", "") + "</think>" + rest},
			[]string{call("ship", "{}"), call("x", "{}"), "<think>" + rest + "</think>\n"},
		},
		{
			Rules{Callable: shipping, MustCall: true},
			[]string{ship, "<think>a</think>\n\n" + rest},
			[]string{"a", "a" + ship},
		},
		{Rules{Callable: shipping, OneCall: true}, []string{rest}, []string{rest + "\n" + rest}},
		{Rules{Callable: shipping[1:]}, []string{rest}, []string{ship, call("rest-now", `{"a": 1}`)}},
		{Rules{}, []string{"Hi <tool"}, []string{rest, "a" + rest}},
		{
			Rules{Callable: shipping, Content: contentOf(`{"type": "string"}`)},
			[]string{`"a"`, rest},
			[]string{`"a"` + rest},
		},
	} {
		r := c.rules
		r.Tools, r.Start = shipping, f.Start(nil)
		for _, text := range c.allowed {
			assert.Equal(t, text, acceptedStart(t, f, &r, text), i)
		}
		for _, text := range c.refused {
			assert.NotEqual(t, text, acceptedStart(t, f, &r, text), i)
		}
	}
}

func TestOnlyAStrictToolFailsAGrammar(t *testing.T) {
	const unique = `{"type": "object", "properties": {"a": {"type": "array", "uniqueItems": true}}}`
	for name, f := range allFormats(t) {
		rules := func(parameters string, strict bool) *Rules {
			tools := []json.RawMessage{fmt.Appendf(nil,
				`{"function": {"name": "sort", "strict": %v, "parameters": %s}}`, strict, parameters)}
			return &Rules{Start: f.Start(nil), Tools: tools, Callable: tools, MustCall: true}
		}
		_, err := build(t, f, rules(unique, true))
		assert.ErrorContains(t, err, `tool "sort": "uniqueItems" at #/properties/a`, name)
		for _, parameters := range []string{unique, "7", "false", `{"type": "string"}`, `{"$ref": "#/nowhere"}`} {
			_, err = build(t, f, rules(parameters, false))
			assert.NoError(t, err, "%s: %s", name, parameters)
		}
	}
}

func TestManyToolsFitAGrammar(t *testing.T) {
	toolsOf := func(count int, strict bool) (tools []json.RawMessage) {
		for i := range count {
			tools = append(tools, fmt.Appendf(nil, `{"name": "tool_%d", "strict": %v, "parameters": {"properties": {
				"path%[1]d": {"type": "string"}, "limit": {"type": "integer", "maximum": %[1]d}, "any": {}}}}`,
				i, strict))
		}
		return tools
	}
	for _, name := range []string{"Hermes", "Qwen XML", "Gemma 4", "harmony", "plain"} {
		f := allFormats(t)[name]
		r := rulesFor(f, toolsOf(128, true))
		_, err := build(t, f, r)
		assert.NoError(t, err, name)

		r = rulesFor(f, toolsOf(1000, false))
		r.MustCall = true
		require.True(t, r.Relax())
		_, err = build(t, f, r)
		assert.NoError(t, err, name)
	}
}

func TestConstrainedContentIsVerbatim(t *testing.T) {
	for name, f := range allFormats(t) {
		content := "\nx " + strings.Join(f.layout.markup(), " ") + " \n"
		r := rulesFor(f, shipping)
		r.Content = func(b *grammar.Builder) (*grammar.Expr, error) { return b.Literal(content), nil }
		before := []string{"", "<think>a" + f.EndOfThinking()}
		switch name {
		case "plain":
			before = before[:1]
		case "harmony":
			before = []string{harmonyHeader("final")}
		}
		for _, start := range before {
			require.Equal(t, start+content, acceptedStart(t, f, r, start+content), name)
			assert.Equal(t, content, parseEachWay(t, f, r, start+content).Content, name)
		}
	}
}
