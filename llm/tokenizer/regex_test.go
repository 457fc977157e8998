package tokenizer

import (
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/quire/quire/internal/race"
)

func randomRegex(t *rapid.T, depth int) string {
	pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "syntax") }
	var expr strings.Builder
	for i := range rapid.IntRange(1, 3).Draw(t, "terms") {
		if i > 0 {
			expr.WriteString(pick("", "", "|"))
		}
		if depth > 0 && rapid.Bool().Draw(t, "group") {
			expr.WriteString(pick("(?:", "(", "(?i:", "(?>", "(?=", "(?!", "(?<=", "(?<!"))
			expr.WriteString(randomRegex(t, depth-1) + ")")
		} else {
			expr.WriteString(pick("a", "b", "aé", "é", ".", "[^a]", `\s`, `\p{L}`, "^", "$", `\A`, `\z`, `\Z`))
		}
		expr.WriteString(pick("", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,2}", "{1,2}?"))
	}
	return expr.String()
}

func TestRegexMatchesAsRegexp2Does(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			expr := randomRegex(t, 2)
			theirs := regexp2.MustCompile(expr, regexp2.Multiline)
			ours, err := compileRegex(expr)
			require.NoError(t, err)
			text := rapid.StringOfN(rapid.RuneFrom([]rune("abAé \n")), 0, 8, -1).Draw(t, "text")
			for from := range text + "." {
				want := [2]int{none, none}
				match, err := theirs.FindStringMatchStartingAt(text, from)
				require.NoError(t, err)
				if match != nil {
					start, length := match.ByteRange()
					want = [2]int{start, start + length}
				}
				start, end := ours(text, from, newMeter(0))
				require.Equal(t, want, [2]int{start, end}, "%#q in %q from %d", expr, text, from)
			}
		}
	})
}

func TestAPatternCannotRunAway(t *testing.T) {
	if race.Enabled {
		t.Skip("slow under the race detector, and on one goroutine")
	}
	const (
		endless = `"pattern": {"Regex": "(?:a|a?a)+[b1]-"}`
		tooSlow = "a pattern of the tokenizer takes too long"
	)
	splitter := func(pattern string) string {
		return `{"pre_tokenizer": {"type": "Split", "behavior": "Isolated", ` + pattern + `}}`
	}
	run := strings.Repeat("a", 60)
	for _, c := range []struct{ fields, text, want string }{
		{splitter(endless), run, tooSlow},
		{`{"normalizer": {"type": "Replace", "content": "b", ` + endless + `}}`, run, tooSlow},
		{splitter(`"pattern": {"Regex": "(?:ab?)+"}`), strings.Repeat("a", maxRegexDepth), "repeats too often"},
	} {
		_, err := mustLoad(t, files{tokenizerFile: tiny(t, c.fields)}).Encode(c.text)
		assert.ErrorContains(t, err, c.want, c.fields)
	}

	_, err := load(t, files{tokenizerFile: tiny(t, `{"added_tokens": [{"id": 59, "content": "`+run+`"}],
		"decoder": {"type": "Replace", "content": "b", `+endless+`}}`)})
	assert.ErrorContains(t, err, "decoder: "+tooSlow)
}

func TestRealPatternsStayFarBelowTheLimitOnSteps(t *testing.T) {
	for _, expr := range []string{gpt2Words, llama3Words, qwen2Words, qwen35Words, tekkenWords} {
		words, err := compileRegex(expr)
		require.NoError(t, err)
		for _, unit := range []string{"a", "A", " ", "7", "\n", " \n", "\t.", "'", "aA", "书", "\u0301", "a, 1. "} {
			text := strings.Repeat(unit, 2000) + "!"
			m := newMeter(len(text))
			partition(text, words, m, func(part) {})
			assert.Less(t, m.steps, int64(len(text))*stepsPerByte/10, "%q", unit)
		}
	}
}

func TestPatternsThatAreNotImplementedAreRefused(t *testing.T) {
	for expr, want := range map[string]string{
		`(a)\1`:                              "backreferences",
		`(?(a)b|c)`:                          "not supported",
		strings.Repeat("a", maxRegexBytes+1): "past the limit of 65536",
	} {
		_, err := compileRegex(expr)
		assert.ErrorContains(t, err, want)
	}
}
