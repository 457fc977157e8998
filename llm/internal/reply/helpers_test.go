package reply

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/tokenizer"
)

const testdata = "../../tokenizer/testdata"

// TestMain seeds the property tests; -rapid.seed=0 draws a new seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var tools = []json.RawMessage{
	json.RawMessage(`{"type": "function", "function": {"name": "f", "parameters": {"properties": {
		"any": true, "s": {"type": "string"}, "n": {"type": "integer"}, "b": {"type": "boolean"},
		"o": {"type": "object"}, "e": {"enum": ["1", "2"]}, "sn": {"type": ["string", "null"]},
		"si": {"anyOf": [{"type": "string"}, {"type": "integer"}]}}}}}`),
	json.RawMessage(`{"name": "g"}`),
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testdata, path))
	require.NoError(t, err)
	return data
}

func template(t testing.TB, name string) string {
	t.Helper()
	return string(readFile(t, "chats/"+name+".jinja"))
}

// model returns a small tokenizer with a chat template and more special tokens.
func model(t testing.TB, source string, specials ...string) *tokenizer.Tokenizer {
	t.Helper()
	config, err := json.Marshal(map[string]any{
		"chat_template": source, "additional_special_tokens": specials,
		"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>",
	})
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tokenizer_config.json"), config, 0o600))
	require.NoError(t,
		os.WriteFile(filepath.Join(dir, "tokenizer.json"), readFile(t, "families/smollm2/tokenizer.json"), 0o600))
	tok, err := tokenizer.Load(dir)
	require.NoError(t, err)
	return tok
}

// formats returns a format for each syntax, by the name of its template.
func formats(t testing.TB) map[string]*Format {
	t.Helper()
	return map[string]*Format{
		"tools":        Detect(model(t, template(t, "tools"))),
		"tools-xml":    Detect(model(t, template(t, "tools-xml"))),
		"tools-python": Detect(model(t, template(t, "tools-python"), "<|tool_call_start|>", "<|tool_call_end|>")),
		"tools-bare":   Detect(model(t, template(t, "tools-bare"))),
	}
}

// parse pushes each piece, flushes, and joins the deltas. It checks the offsets of the content.
func parse(t require.TestingT, p *Parser, pieces ...string) Delta {
	var all Delta
	characters := []rune(strings.Join(pieces, ""))
	settled := 0
	add := func(d Delta) {
		require.Len(t, p.Offsets(), len(d.Content))
		for i, c := range d.Content {
			require.GreaterOrEqual(t, p.Offsets()[i], settled)
			require.Equal(t, c, characters[p.Offsets()[i]])
		}
		settled = max(settled, p.Settled())
		require.True(t, utf8.ValidString(d.Reasoning) && utf8.ValidString(d.Content), "%q", d)
		all.Reasoning += d.Reasoning
		all.Content += d.Content
		for _, piece := range d.Calls {
			require.True(t, utf8.ValidString(piece.Arguments), "%q", piece)
			if piece.Name != "" {
				require.Len(t, all.Calls, piece.Index)
				all.Calls = append(all.Calls, piece)
			} else {
				require.Len(t, all.Calls, piece.Index+1)
				all.Calls[piece.Index].Arguments += piece.Arguments
			}
		}
	}
	for _, piece := range pieces {
		add(p.Push(piece))
	}
	add(p.Flush())
	return all
}

// parseEachWay requires that a reply gives the same parts whole and byte by byte, and returns them.
func parseEachWay(t require.TestingT, f *Format, r *Rules, text string) Delta {
	bytes := make([]string, len(text))
	for i := range bytes {
		bytes[i] = text[i : i+1]
	}
	whole := parse(t, f.NewParser(r), text)
	require.Equal(t, whole, parse(t, f.NewParser(r), bytes...), text)
	return whole
}

func rulesFor(f *Format, tools []json.RawMessage) *Rules {
	return &Rules{Start: f.Start(nil), Tools: tools, Callable: tools}
}

func newParser(f *Format, prompt []int32, tools []json.RawMessage) *Parser {
	return f.NewParser(&Rules{Start: f.Start(prompt), Tools: tools, Callable: tools})
}
