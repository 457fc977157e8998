package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	longRun = 131_072
	prose   = "The quire is a gathering of 24 pages, folded once.\n"
)

// BenchmarkEncode includes the runs on which a naive BPE or pattern takes quadratic time.
func BenchmarkEncode(b *testing.B) {
	for _, family := range []string{"smollm2", "llama2", "llama3", "gemma3", "qwen3", "tekken"} {
		tok := loadFamily(b, family)
		for _, c := range []struct{ name, unit string }{
			{"letters", "a"}, {"capitals", "A"}, {"spaces", " "}, {"digits", "7"},
			{"newlines", "\n"}, {"accents", "\u0301\u0323"},
			{"prose", prose},
		} {
			for _, size := range []int{16_000, 160_000} {
				text := strings.Repeat(c.unit, size/len(c.unit))
				b.Run(fmt.Sprint(family, "/", c.name, "/", size), func(b *testing.B) {
					b.SetBytes(int64(len(text)))
					for b.Loop() {
						encode(b, tok, text)
					}
				})
			}
		}
	}
}

func BenchmarkChat(b *testing.B) {
	tok := loadFamily(b, "qwen3")
	for _, c := range []struct{ name, unit string }{{"prose", prose}, {"specials", "<|im_end|>"}} {
		for _, count := range []int{100, 1000} {
			chat := Chat{Messages: slices.Repeat([]Message{{Role: "user", Content: strings.Repeat(c.unit, 4)}}, count)}
			b.Run(fmt.Sprint(c.name, "/", count), func(b *testing.B) {
				for b.Loop() {
					_, err := tok.EncodeChat(chat)
					require.NoError(b, err)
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
