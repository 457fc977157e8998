package actors_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// scaleRig has a layer that costs the same at any depth, and a table as long as the
// sequence. So all that can grow is the bookkeeping.
type scaleRig struct {
	*testing.B
	rt *actors.Runtime
}

// must fails on an error. Unlike require, it adds next to nothing to the timings.
func (r scaleRig) must(err error) {
	if err != nil {
		r.Fatal(err)
	}
}

func (r scaleRig) open(tokens []int32) actors.Input {
	s, err := r.rt.Open(r.Context(), messages.Prompt{Tokens: tokens})
	r.must(err)
	return actors.Input{Sequence: s, Tokens: tokens[s.Reused():]}
}

func (r scaleRig) step(batch ...actors.Input) {
	step, err := r.rt.Begin(r.Context(), batch)
	r.must(err)
	rows := messages.Rows{Data: make([]float32, len(step.Positions()))}
	r.must(step.Attend(0, rows, rows, rows, messages.Rows{Data: make([]float32, len(rows.Data))}))
	r.must(step.Commit())
}

// crowd takes n sequences through one step together, dumps the runtime and closes them.
func (r scaleRig) crowd(n int, prompt func(i int) []int32) {
	var batch []actors.Input
	for i := range n {
		batch = append(batch, r.open(prompt(i)))
	}
	r.step(batch...)
	r.must(errorOf(r.rt.Dump(r.Context())))
	for _, input := range batch {
		input.Sequence.Close()
	}
}

// BenchmarkTenfold reports how many times longer a job takes at ten times its size.
func BenchmarkTenfold(b *testing.B) {
	for _, job := range []struct {
		name  string
		usual int
		run   func(r scaleRig, n int)
	}{
		{"sequences of their own", 1000, func(r scaleRig, n int) {
			r.crowd(n, func(i int) []int32 { return count(-i, 40) })
		}},
		{"sequences computing one prompt", 1000, func(r scaleRig, n int) {
			r.crowd(n, func(int) []int32 { return count(0, 40) })
		}},
		{"sequences reusing one prompt", 1000, func(r scaleRig, n int) {
			r.crowd(1, func(int) []int32 { return count(0, 50) })
			r.crowd(n, func(i int) []int32 { return append(count(0, 40), int32(-i)) })
		}},
		{"forks of one sequence", 1000, func(r scaleRig, n int) {
			batch := []actors.Input{r.open(count(0, 33))}
			r.step(batch...)
			batch[0].Tokens = []int32{1}
			r.step(batch...) // The slots that they share now end beyond those that are published.
			for range n {
				twin, err := batch[0].Sequence.Fork(r.Context())
				r.must(err)
				batch = append(batch, actors.Input{Sequence: twin, Tokens: []int32{1}})
			}
			r.step(batch...)
		}},
		{"blocks filled and evicted", 10_000, func(r scaleRig, n int) {
			for i := range n / 10 {
				input := r.open(count(-i, 10*actors.DefaultBlockSize))
				r.step(input)
				input.Sequence.Close()
			}
			r.must(r.rt.Forget(r.Context()))
		}},
		{"tokens prefilled and reused", 100_000, func(r scaleRig, n int) {
			input := r.open(count(0, n))
			for at := 0; at < n; at += 500 {
				r.step(actors.Input{Sequence: input.Sequence, Tokens: input.Tokens[at:][:500]})
			}
			r.step(r.open(count(0, n)))
		}},
		{"tokens decoded", 10_000, func(r scaleRig, n int) {
			input := r.open([]int32{0})
			for range n {
				r.step(input)
			}
		}},
	} {
		b.Run(job.name, func(b *testing.B) {
			best := [2]float64{math.Inf(1), math.Inf(1)}
			for b.Loop() {
				for i, n := range []int{job.usual, 10 * job.usual} {
					layers := []messages.Layer{{Heads: 1, KeyDim: 1, Window: 8}}
					rt, err := actors.Start(actors.Config{Layers: layers, KeepWindows: true, Memory: 1 << 30})
					require.NoError(b, err)
					start := time.Now()
					job.run(scaleRig{b, rt}, n)
					best[i] = min(best[i], time.Since(start).Seconds())
					require.NoError(b, rt.Close())
				}
			}
			b.ReportMetric(1000*best[0], "ms-usual")
			b.ReportMetric(best[1]/best[0], "times-longer")
		})
	}
}
