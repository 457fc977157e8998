package schema_test

import (
	"testing"

	"github.com/quire/quire/llm/internal/grammar"
	"github.com/quire/quire/llm/internal/schema"
)

func compile(t testing.TB, source string) (*grammar.Grammar, error) {
	return grammar.Build(t.Context(), func(b *grammar.Builder) (*grammar.Expr, error) {
		return schema.Compile(b, []byte(source), schema.JSON)
	})
}

// endToken follows the 256 single bytes in byteVocabulary.
const endToken = 256

var byteVocabulary = func() *grammar.Vocabulary {
	tokens := make([]grammar.Token, endToken+1)
	for b := range endToken {
		tokens[b].Text = string([]byte{byte(b)})
	}
	tokens[endToken].Ends = true
	return grammar.NewVocabulary(tokens)
}()

func accepts(g *grammar.Grammar, text string) bool {
	m := g.NewMatcher(byteVocabulary)
	for _, b := range []byte(text) {
		if m.Accept(int32(b)) != nil {
			return false
		}
	}
	return m.CanEnd()
}
