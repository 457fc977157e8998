package grammar_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sums = `# Sums of small numbers.
root ::= term (
    ("+" | "\x2d") term  # on a line of its own
)*
term ::= [0-9]{1,2} | "(" root ")" |
    [^\x00-\u00ff]
`

func TestGBNF(t *testing.T) {
	for _, source := range []string{sums, "\ufeff" + strings.ReplaceAll(sums, "\n", "\r\n"), strings.TrimSpace(sums)} {
		g, err := gbnf(t, source)
		require.NoError(t, err)
		deep := strings.Repeat("(", 5000) + "1" + strings.Repeat(")", 5000)
		for _, text := range []string{"1", "12+(3-(4))", "日+1", deep} {
			assert.True(t, accepts(g, text), text)
		}
		for _, text := range []string{"", "123", "(1", "1)", "1+", "é"} {
			assert.False(t, accepts(g, text), text)
		}
	}
}

func TestGBNFErrors(t *testing.T) {
	for source, want := range map[string]string{
		``:                                      `no rule "root"`,
		"root ::= a\n\nb ::= \"x\"":             `line 1: the rule "a" is not defined`,
		"root ::= \"a\"\nroot ::= \"\"":         `line 2: the rule "root" is defined twice`,
		`root ::= root "a" | "b"`:               "left recursion",
		`root ::= "a"? root "b" | "c"`:          "left recursion",
		`root ::= "a" root`:                     "no text can match",
		`root ::= "a`:                           `expected a closing ", but the grammar ends`,
		`root ::= [z-a]`:                        "out of order",
		`root ::= "a"{3,2}`:                     "out of order",
		`root ::= "\q"`:                         "expected an escape",
		`root ::= <think>`:                      "tokens",
		`root = "a"`:                            "line 1: expected a rule",
		"root ::= " + strings.Repeat("(", 5000): "nests more than",
	} {
		_, err := gbnf(t, source)
		assert.ErrorContains(t, err, want, "%.40s", source)
	}
}

// FuzzGrammar takes GBNF or a regular expression. What compiles must always have a next token, or hit a limit.
func FuzzGrammar(f *testing.F) {
	f.Add(sums, []byte("0123456789"))
	f.Add(`root ::= ("a"* | b)* b{2,} .?`+"\nb ::= [^a] root?", []byte{1, 200, 3, 9})
	f.Add(`^(?i:[a-c]\u00e9|\s+){2,5}$`, []byte{7, 7, 7, 0})
	f.Fuzz(func(t *testing.T, source string, choices []byte) {
		g, err := gbnf(t, source)
		if err != nil {
			g, err = regex(t, source)
		}
		if err == nil {
			walk(t, g, choices)
		}
	})
}
