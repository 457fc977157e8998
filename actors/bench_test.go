package actors_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// bench is a runtime with one sequence, whose keys and values are zeros.
type bench struct {
	*actors.Runtime
	b        *testing.B
	layers   []messages.Layer
	sequence *actors.Sequence
	in, out  []float32
}

const benchChunk = 512

func startBench(b *testing.B, config actors.Config, tokens int) *bench {
	config.Memory = 1 << 30
	rt, err := actors.Start(config)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, rt.Close()) })
	size := benchChunk * config.Layers[0].Heads * config.Layers[0].KeyDim
	r := &bench{Runtime: rt, b: b, layers: config.Layers, in: make([]float32, size), out: make([]float32, size)}
	r.sequence, err = rt.Open(b.Context(), messages.Prompt{})
	require.NoError(b, err)
	for ; tokens > 0; tokens -= benchChunk {
		require.NoError(b, r.step(min(tokens, benchChunk)).Commit())
	}
	return r
}

func (r *bench) step(tokens int) *actors.Step {
	step, err := r.Begin(r.b.Context(), []actors.Input{{Sequence: r.sequence, Tokens: make([]int32, tokens)}})
	require.NoError(r.b, err)
	for i, l := range r.layers {
		in := messages.Rows{Data: r.in, Stride: l.Heads * l.KeyDim}
		out := messages.Rows{Data: r.out, Stride: l.Heads * l.KeyDim}
		require.NoError(r.b, step.Attend(i, in, in, in, out))
	}
	return step
}

// gemma3 has the layers of Gemma 3 1B: 26, of which every sixth is full.
func gemma3() (layers []messages.Layer) {
	for i := range 26 {
		layers = append(layers, messages.Layer{Heads: 4, KVHeads: 1, KeyDim: 256, Window: 512 * min((i+1)%6, 1)})
	}
	return layers
}

func BenchmarkGemma3CacheAt8192Tokens(b *testing.B) {
	for _, keep := range []bool{false, true} {
		b.Run(fmt.Sprint("KeepWindows=", keep), func(b *testing.B) {
			for b.Loop() {
				stats, err := startBench(b, actors.Config{Layers: gemma3(), KeepWindows: keep}, 8192).Stats(b.Context())
				require.NoError(b, err)
				b.ReportMetric(float64(stats.Held)/(1<<20), "MiB-held")
			}
		})
	}
}

// BenchmarkWindowDecode is a whole step of one token through five window layers.
func BenchmarkWindowDecode(b *testing.B) {
	for _, depth := range []int{1_000, 100_000} {
		b.Run(fmt.Sprint("depth=", depth), func(b *testing.B) {
			r := startBench(b, actors.Config{Layers: gemma3()[:5], NoPrefixCache: true}, depth+1)
			for b.Loop() {
				r.step(1).Abort()
			}
		})
	}
}

func BenchmarkSequence(b *testing.B) {
	for _, tokens := range []int{1_000, 100_000} {
		// The window makes filling quick, and keeping it makes the table whole.
		layers := []messages.Layer{{Heads: 1, KeyDim: 16, Window: 8}}
		r := startBench(b, actors.Config{Layers: layers, KeepWindows: true}, tokens)
		for _, operation := range []struct {
			name string
			run  func() error
		}{
			{"count", func() error { return errorOf(r.sequence.Count(b.Context(), tokens/4, tokens/2)) }},
			{"span", func() error { return errorOf(r.sequence.Describe(b.Context())) }},
			{"fork and close", func() error {
				twin, err := r.sequence.Fork(b.Context())
				if err == nil {
					twin.Close()
					_, err = r.Stats(b.Context()) // The pool's part counts too.
				}
				return err
			}},
		} {
			b.Run(fmt.Sprintf("%s/tokens=%d", operation.name, tokens), func(b *testing.B) {
				for b.Loop() {
					require.NoError(b, operation.run())
				}
			})
		}
	}
}
