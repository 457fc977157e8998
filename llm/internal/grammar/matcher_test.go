package grammar_test

import (
	"context"
	"errors"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/grammar"
)

// walk takes one of the allowed tokens for each choice.
func walk(t *testing.T, g *grammar.Grammar, choices []byte) {
	m := g.NewMatcher(vocabulary)
	for _, choice := range choices[:min(len(choices), 64)] {
		if errors.Is(m.Mask(func(grammar.Mask) {}), grammar.ErrTooComplex) {
			return
		}
		ids := allowed(t, m)
		if err := m.Accept(ids[int(choice)%len(ids)]); !errors.Is(err, grammar.ErrTooComplex) {
			require.NoError(t, err)
		}
	}
}

func TestOnlyAMarkerAllowsASpecialToken(t *testing.T) {
	g, err := grammar.Build(t.Context(), func(b *grammar.Builder) (*grammar.Expr, error) {
		return b.Sequence(b.TextWithout("<m>"), b.Marker("<m>"), b.AnyText(nil)), nil
	})
	require.NoError(t, err)
	assert.True(t, accepts(g, "a<m<m>b<m>"))
	assert.False(t, accepts(g, "a<m"))

	m := g.NewMatcher(vocabulary)
	assert.NotContains(t, allowed(t, m), int32(endToken))
	require.Contains(t, allowed(t, m), int32(markerToken))
	require.NoError(t, m.Accept(markerToken))
	assert.NotContains(t, allowed(t, m), int32(markerToken))
	require.Error(t, m.Accept(markerToken))
	require.NoError(t, m.Accept(endToken))
	assert.True(t, m.Finished())
}

func TestApplyBansTheOtherTokens(t *testing.T) {
	g, err := regex(t, "[ab]")
	require.NoError(t, err)
	logits := make([]float32, len(tokens)+100) // Models pad their vocabularies.
	require.NoError(t, g.NewMatcher(vocabulary).Mask(func(mask grammar.Mask) { mask.Apply(logits) }))
	for id, logit := range logits {
		assert.Equal(t, id != 'a' && id != 'b', math.IsInf(float64(logit), -1), id)
	}
}

func TestForcedText(t *testing.T) {
	const space = `(?: |\n *)?`
	g, err := regex(t, `\{`+space+`"a": ?\d,`+space+`"b": ?"(?:yes|no)"`+space+`\}`)
	require.NoError(t, err)
	for written, want := range map[string]string{
		``:                          `{"a":`,
		`{"a": 1`:                   `, "b": "`,
		`{"a":1`:                    `,"b":"`,
		"{\n  \"a\": 1":             ",\n  \"b\": \"",
		"{\n  \"a\": 1, \"b\": \"y": "es\"\n}",
		`{"a": 1, "b": "no"}`:       ``,
	} {
		m := g.NewMatcher(vocabulary)
		require.True(t, feed(m, written))
		assert.Equal(t, want, string(m.Forced(100)), written)
		assert.Equal(t, want[:min(len(want), 2)], string(m.Forced(2)), written)
	}
}

// The automaton of this pattern has 2^20 states, so a long text makes the matchers drop their cache many times.
func TestClonesOutliveTheirCache(t *testing.T) {
	const pattern = `[ab]*a[ab]{19}`
	g, err := regex(t, pattern)
	require.NoError(t, err)
	m := g.NewMatcher(vocabulary)
	require.True(t, feed(m, "abb"))
	early := m.Clone()
	want := regexp.MustCompile(pattern + "$")
	var text []byte
	for i := uint32(1); len(text) < 20_000; i = i*1664525 + 1013904223 {
		text = append(text, "ab"[i>>31])
		require.NoError(t, m.Accept(int32(text[len(text)-1])))
		if len(text) >= 20 {
			require.Equal(t, want.Match(text[len(text)-20:]), m.CanEnd())
		}
	}
	require.True(t, feed(early, strings.Repeat("b", 16)))
	require.False(t, early.CanEnd())
	require.True(t, feed(early, "b") && early.CanEnd())
}

func TestAnAmbiguousGrammarHitsTheLimitOfItsMatch(t *testing.T) {
	g, err := gbnf(t, `root ::= "a" root "b" | "a" root "c" | "a" root root | ""`)
	require.NoError(t, err)
	m := g.NewMatcher(vocabulary)
	for i := 0; i < 1000 && err == nil; i++ {
		err = m.Accept('a')
	}
	require.ErrorIs(t, err, grammar.ErrTooComplex)
}

func TestBuildingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := grammar.Build(ctx, func(b *grammar.Builder) (*grammar.Expr, error) {
		cancel()
		return b.Literal(strings.Repeat("a", 20_000)), nil
	})
	require.ErrorIs(t, err, context.Canceled)
}
