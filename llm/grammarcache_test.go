package llm

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/grammar"
)

func TestTheGrammarCacheKeepsTheLatestWithinItsLimits(t *testing.T) {
	for _, length := range []int{1, 10_000} {
		g, err := grammar.Build(t.Context(), func(b *grammar.Builder) (*grammar.Expr, error) {
			return b.Literal(strings.Repeat("a", length)), nil
		})
		require.NoError(t, err)
		var c grammarCache
		key := func(i int) [32]byte { return [32]byte{byte(i), byte(i >> 8)} }
		for i := range 1000 {
			c.put(key(i), g)
			require.Same(t, g, c.get(key(0)))
		}
		require.Len(t, c.entries, min(maxCachedGrammars, maxCachedGrammarBytes/g.Bytes()))
		require.Nil(t, c.get(key(1)))
		require.Same(t, g, c.get(key(999)))
	}
}
