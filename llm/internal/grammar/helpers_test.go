package grammar_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/grammar"
)

// The tests' vocabulary has each byte at its own value, then these two, and then longer pieces.
const endToken, markerToken = 256, 257

var tokens = func() []grammar.Token {
	all := make([]grammar.Token, 256)
	for b := range all {
		all[b].Text = string([]byte{byte(b)})
	}
	all = append(all, grammar.Token{Text: "<end>", Special: true, Ends: true})
	all = append(all, grammar.Token{Text: "<m>", Special: true})
	for _, piece := range []string{
		"ab", "ab", "abc", "ba", "aaaa", "aaaaaaaa", "Ab", "AB", "a b", "a\n", "12", "b1", `a"`, `",`, "<m", "m>",
		"<m>", "é", "éé", "aé", "日本", "日\xe6", "\x9c\xac", "\xa9a", "\xf0\x9f", "\x98\x80", "\u2028", "\xff\xfe", "",
		"\n\n", "é\ta", "a\"\n",
	} {
		all = append(all, grammar.Token{Text: piece})
	}
	return all
}()

var vocabulary = grammar.NewVocabulary(tokens)

func regex(t testing.TB, pattern string) (*grammar.Grammar, error) {
	return grammar.Build(t.Context(), func(b *grammar.Builder) (*grammar.Expr, error) { return b.Regex(pattern, nil) })
}

func gbnf(t testing.TB, source string) (*grammar.Grammar, error) {
	return grammar.Build(t.Context(), func(b *grammar.Builder) (*grammar.Expr, error) { return b.GBNF(source) })
}

// feed gives a matcher a text byte by byte, and reports whether it takes all.
func feed(m *grammar.Matcher, text string) bool {
	return !slices.ContainsFunc([]byte(text), func(b byte) bool { return m.Accept(int32(b)) != nil })
}

func accepts(g *grammar.Grammar, text string) bool {
	m := g.NewMatcher(vocabulary)
	return feed(m, text) && m.CanEnd()
}

func allowed(t require.TestingT, m *grammar.Matcher) (ids []int32) {
	require.NoError(t, m.Mask(func(mask grammar.Mask) {
		for id := range int32(len(tokens)) {
			if mask.Allows(id) {
				ids = append(ids, id)
			}
		}
	}))
	return ids
}
