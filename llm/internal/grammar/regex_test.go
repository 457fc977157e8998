package grammar_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/grammar"
)

func pick[T any](rng *rand.Rand, items ...T) T { return items[rng.IntN(len(items))] }

func randomPattern(rng *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(rng, "a", "b", "é", "日", "😀",
			"[a-z]", "[a-zA-Z]", `[^"]`, `[^\n]`, `\d`, "[b-本]", "(?i:ab)", "(?s:.)", `[^\x00-\x1f"]`, `"`, `\n`)
	}
	x, y := randomPattern(rng, depth-1), randomPattern(rng, rng.IntN(depth))
	return pick(rng, x+y, x+y, "(?:"+x+"|"+y+")", "(?:"+x+")"+pick(rng, "*", "+", "?", "{2}", "{1,5}", "{3,}"))
}

func randomText(rng *rand.Rand) string {
	var text strings.Builder
	for range rng.IntN(6) {
		text.WriteString(pick(rng, "a", "a", "b", "A", "é", "日", "😀", "1", `"`, "\n"))
	}
	return text.String()
}

func TestRegexAgreesWithPackageRegexp(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	matches := 0
	for range 300 {
		pattern := pick(rng, "", "^") + randomPattern(rng, 3) + pick(rng, "", "$")
		whole, err := regex(t, pattern)
		require.NoError(t, err, pattern)
		search, err := grammar.Build(t.Context(), func(b *grammar.Builder) (*grammar.Expr, error) {
			return b.Search(pattern, nil)
		})
		require.NoError(t, err, pattern)
		wantWhole, wantSearch := regexp.MustCompile("^(?:"+pattern+")$"), regexp.MustCompile(pattern)
		for range 30 {
			text := randomText(rng)
			require.Equal(t, wantWhole.MatchString(text), accepts(whole, text), "%s on %q", pattern, text)
			require.Equal(t, wantSearch.MatchString(text), accepts(search, text), "%s in %q", pattern, text)
			if accepts(whole, text) {
				matches++
			}
		}
	}
	require.Greater(t, matches, 100)
}

// A mask takes whole slices of the vocabulary by the shape of an expression. This holds it to trying each token.
func TestMasksAllowJustTheTokensThatFit(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	for range 300 {
		pattern := randomPattern(rng, 3)
		g, err := regex(t, pattern)
		require.NoError(t, err)
		m := g.NewMatcher(vocabulary)
		text := ""
		for range 12 {
			var want []int32
			for id, token := range tokens {
				if token.Ends && m.CanEnd() || !token.Special && token.Text != "" && feed(m.Clone(), token.Text) {
					want = append(want, int32(id))
				}
			}
			require.Equal(t, want, allowed(t, m), "%s after %q", pattern, text)
			id := pick(rng, pick(rng, want...), want[len(want)-1])
			require.NoError(t, m.Accept(id))
			if id == endToken {
				require.True(t, utf8.ValidString(text), "%s gives %q", pattern, text)
				require.Regexp(t, "^(?:"+pattern+")$", text)
				break
			}
			text += tokens[id].Text
		}
	}
}

func TestRegexHasTheEscapesOfECMA(t *testing.T) {
	for _, c := range []struct{ pattern, accepted, refused string }{
		{`\u00e9\ud83d\ude00\u{1F600}`, "é😀😀", "e"},
		{`\s[\s]`, "\u00a0\ufeff", "a "},
		{`\S[^\s]`, "a日", "a\u3000"},
		{`.`, "😀", "\u2028"},
		{`^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`, "-1.", "-."},
		{`^(?=.*[)|])(?!(a|\()b).{3}$`, "b|b", "ab)"},
		{`^(?=.*[)|])(?!(a|\()b).{3}$`, "a()", "bbb"},
	} {
		g, err := regex(t, c.pattern)
		require.NoError(t, err)
		assert.True(t, accepts(g, c.accepted), c.pattern)
		assert.False(t, accepts(g, c.refused), c.pattern)
	}
}

func TestRegexErrors(t *testing.T) {
	for pattern, want := range map[string]string{
		`a^b`: "only at its ends", `\ba`: `no \b`, `(a`: "missing closing )", `(a)\1`: "invalid escape",
		`^(?=a)a|b`: "(?=", `^(?!a)*b`: "(?!", `^(?=a`: "(?=",
		`[^\s\S]`: "no text can match", strings.Repeat("a", 1<<17): "more than 65536 bytes",
	} {
		_, err := regex(t, pattern)
		assert.ErrorContains(t, err, want)
	}
}
