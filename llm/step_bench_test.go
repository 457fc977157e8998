package llm

import (
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

// BenchmarkStepOverhead times a whole decode step of the engine on a model that
// computes next to nothing, which leaves scheduling and messaging.
func BenchmarkStepOverhead(b *testing.B) {
	for _, sequences := range []int{1, 32, 1000} {
		b.Run(fmt.Sprint(sequences), func(b *testing.B) {
			benchmarkSteps(b, idleModel(b, sequences), sequences)
		})
	}
}

// BenchmarkStepOfARealModel is what that overhead is to be held against.
func BenchmarkStepOfARealModel(b *testing.B) {
	if os.Getenv("QUIRE_REAL_MODELS") != "1" {
		b.Skip("set QUIRE_REAL_MODELS=1 to download real models")
	}
	for _, sequences := range []int{1, 32} {
		b.Run(fmt.Sprint(sequences), func(b *testing.B) {
			m, err := Open(b.Context(), Config{})
			require.NoError(b, err)
			defer func() { require.NoError(b, m.Close()) }()
			stepped := *m // with an engine that has no goroutine
			stepped.engine = newEngine(m, m.engine.samplers[0].kernels)
			benchmarkSteps(b, &stepped, sequences)
		})
	}
}

func benchmarkSteps(b *testing.B, m *Model, sequences int) {
	for range sequences {
		j, err := m.answerJob(b.Context(), Request{Tokens: []int32{0}, IgnoreEOS: true})
		require.NoError(b, err)
		require.NoError(b, m.engine.inbox.put(j))
	}
	m.engine.step()
	b.ReportAllocs()
	for b.Loop() {
		m.engine.step()
		for _, j := range m.engine.scheduler.Admitted() {
			j.outbox.tokens = j.outbox.tokens[:0]
		}
	}
	require.EqualValues(b, (b.N+1)*sequences, m.Counters().ComputedTokens)
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*sequences), "ns/sequence")
}

// idleModel has one layer that sees one token, and an engine that the caller steps.
func idleModel(b *testing.B, sequences int) *Model {
	layers := []messages.Layer{{Heads: 1, KeyDim: 1, Window: 1}}
	runtime, err := actors.Start(actors.Config{Layers: layers, Memory: 64 << 20})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, runtime.Close()) })
	kernels, err := asm.Select(asm.Auto)
	require.NoError(b, err)

	zeros := make([]float32, sequences)
	in, out := messages.Rows{Data: zeros, Stride: 1}, messages.Rows{Data: slices.Clone(zeros), Stride: 1}
	forward := func(step *actors.Step, _ *batch) ([]float32, error) {
		return zeros, step.Attend(0, in, in, in, out)
	}
	endless := limit{tokens: math.MaxInt32}
	m := &Model{
		weights: &model.Model{Info: model.Info{Vocabulary: 1}},
		runtime: runtime,
		limits:  limits{context: endless, longest: endless},
	}
	m.config = m.resolve(Config{MaxBatchTokens: sequences, MaxSequences: sequences, MaxQueue: sequences})
	m.engine = newEngine(m, kernels)
	m.engine.forward = forward
	return m
}
