package reply

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// FuzzReply checks in every format that cuts change nothing,
// and that a reply without markers or calls comes out as it went in.
func FuzzReply(f *testing.F) {
	for _, text := range []string{
		"<think>\na\n</think>\n\nb " + callG,
		`<tool_call>{"name": "f", "arguments": "{\"s\": \"</tool_call>\"}"}</tool_call>é`,
		xml(parameter("s", "12") + parameter("o", "{'a': None}") + parameter("si", "[1]")),
		python(`[f(a=-.5e3, b=(1,), c={1: None}, d='\x41\101\ud83d\ude00', e="""a"""), g()]`),
		"<|channel|>analysis<|message|>a<|end|><|start|>assistant to=functions.f<|channel|>x<|message|>{}",
		`<|tool_call>call:f{s:<|"|>a<|"|>}<tool_call|>[TOOL_CALLS]g[ARGS]{}[TOOL_CALLS][` + bareCallG + "]",
		"<think><tool_call>f<arg_key>o</arg_key><arg_value>{'a': 1}</arg_value></tool_call></think>Call: g {}",
		bareCallG + "; " + bareCallG + "; so",
	} {
		f.Add(text, []byte{0, 2, 7})
	}
	all := slices.Collect(maps.Values(allFormats(f)))
	f.Fuzz(func(t *testing.T, text string, cuts []byte) {
		var pieces []string
		rest := text
		for i := 0; rest != "" && len(cuts) > 0; i++ {
			n := min(1+int(cuts[i%len(cuts)]%32), len(rest))
			pieces = append(pieces, rest[:n])
			rest = rest[n:]
		}
		for _, format := range all {
			whole := parse(t, newParser(format, nil, tools), text)
			require.Equal(t, whole, parse(t, newParser(format, nil, tools), append(pieces, rest)...))
			for _, call := range whole.Calls {
				require.NotEmpty(t, call.Name)
				require.True(t, utf8.ValidString(call.Name+call.Arguments), "%q", call)
			}
			inText := func(marker string) bool { return marker != "" && strings.Contains(text, firstTag(marker)) }
			plain := !slices.ContainsFunc(slices.Concat(format.layout.markup(), format.special), inText)
			if format.calls != nil && whole.Calls == nil && utf8.ValidString(text) && plain {
				require.Equal(t, Delta{Content: text}, whole)
			}
		}
	})
}
