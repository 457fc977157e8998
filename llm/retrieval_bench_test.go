package llm_test

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/quire/quire/llm"
)

// BenchmarkEmbed embeds short and long texts with a tiny model, or with that of QUIRE_EMBEDDING_MODEL.
func BenchmarkEmbed(b *testing.B) {
	m := open(b, llm.Config{Model: cmp.Or(os.Getenv("QUIRE_EMBEDDING_MODEL"), retrievalData+"bert")})
	for _, words := range []int{16, 160} {
		b.Run(fmt.Sprint(words, " words"), func(b *testing.B) {
			var request llm.TextRequest
			for i := range 2560 / words {
				request.Texts = append(request.Texts, strings.Repeat("the ", words/2+i*7%words))
			}
			b.ReportAllocs()
			for b.Loop() {
				embed(b, m, request)
			}
			b.ReportMetric(float64(b.N*len(request.Texts))/b.Elapsed().Seconds(), "texts/s")
		})
	}
}
