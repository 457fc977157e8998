package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/attention"
)

// BenchmarkScores runs each standard case alternately with and without scores, and reports the
// median time that scoring adds.
func BenchmarkScores(b *testing.B) {
	cases := slices.DeleteFunc(standardCases(Options{}), func(w workload) bool { return w.kind == "rows" })
	require.NoError(b, onRig(b.Context(), Options{}, cases, func(r *attentionRig, w workload) error {
		counts := []int{8, w.tokens}
		if w.decodes() {
			counts = []int{1}
		}
		for _, queries := range counts {
			plain, scored := w.call(r.memory), w.call(r.memory)
			for i := range scored.Sequences {
				scored.Sequences[i].Scores = make([]float32, w.depth+w.tokens)
				scored.Sequences[i].Scored = queries
			}
			b.Run(fmt.Sprintf("%s/scored=%d", w.name(), queries), func(b *testing.B) {
				seconds := func(call *attention.Call) float64 {
					start := time.Now()
					require.NoError(b, r.attend(w, call))
					return time.Since(start).Seconds()
				}
				var ratios []float64
				for b.Loop() {
					ratios = append(ratios, seconds(scored)/seconds(plain))
				}
				b.ReportMetric(100*(median(ratios)-1), "%-added")
			})
		}
		return nil
	}))
}
