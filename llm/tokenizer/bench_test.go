package tokenizer

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const longRun = 131_072

// BenchmarkEncode includes the runs on which a naive BPE takes quadratic time.
func BenchmarkEncode(b *testing.B) {
	for _, family := range []string{"smollm2", "llama2", "llama3", "gemma3"} {
		tok := loadFamily(b, family)
		for _, c := range []struct{ name, unit string }{
			{"letters", "a"}, {"spaces", " "}, {"digits", "7"}, {"newlines", "\n"},
			{"prose", "The quire is a gathering of 24 pages, folded once.\n"},
		} {
			text := strings.Repeat(c.unit, longRun/len(c.unit))
			b.Run(family+"/"+c.name, func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					encode(b, tok, text)
				}
			})
		}
	}
}

// BenchmarkStream pushes one long run of byte tokens.
func BenchmarkStream(b *testing.B) {
	tok := loadFamily(b, "llama2")
	ids := encode(b, tok, strings.Repeat("😀", longRun/4))
	for b.Loop() {
		s := tok.NewStream(nil)
		for _, id := range ids {
			s.Push(id)
		}
		require.Empty(b, s.Flush())
	}
}
