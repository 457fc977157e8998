package actors_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

const slidingDim = 32

// slidingHead is one head of random tokens, with attention in float64 on unrounded keys to judge by.
type slidingHead struct {
	rope                  messages.RoPE
	queries, keys, values [][]float64 // by token, before RoPE
}

func newSlidingHead(tokens int) *slidingHead {
	h := &slidingHead{}
	rng := rand.New(rand.NewPCG(5, 6))
	for i := range slidingDim / 2 {
		h.rope.Frequencies = append(h.rope.Frequencies, math.Pow(10000, -2*float64(i)/slidingDim))
	}
	for _, all := range []*[][]float64{&h.queries, &h.keys, &h.values} {
		for range tokens {
			x := make([]float64, slidingDim)
			for i := range x {
				x[i] = rng.NormFloat64()
			}
			*all = append(*all, x)
		}
	}
	return h
}

func (h *slidingHead) rotated(x []float64, position int) []float64 {
	x = slices.Clone(x)
	for i, frequency := range h.rope.Frequencies {
		sin, cos := math.Sincos(frequency * float64(position))
		x[i], x[i+slidingDim/2] = x[i]*cos-x[i+slidingDim/2]*sin, x[i+slidingDim/2]*cos+x[i]*sin
	}
	return x
}

// exact returns the last token's output, where the tokens stand at positions from 0 up.
func (h *slidingHead) exact(tokens []int) []float64 {
	query := h.rotated(h.queries[tokens[len(tokens)-1]], len(tokens)-1)
	out := make([]float64, slidingDim)
	total := 0.0
	for position, token := range tokens {
		score := 0.0
		for i, x := range h.rotated(h.keys[token], position) {
			score += x * query[i] / math.Sqrt(slidingDim)
		}
		total += math.Exp(score)
		for i, x := range h.values[token] {
			out[i] += math.Exp(score) * x
		}
	}
	for i := range out {
		out[i] /= total
	}
	return out
}

func (h *slidingHead) append(r *rig, s *actors.Sequence, token int) []float32 {
	step, err := r.Begin(r.t.Context(), []actors.Input{{Sequence: s, Tokens: []int32{int32(token)}}})
	require.NoError(r.t, err)
	row := func(x []float64) (rows messages.Rows) {
		for _, number := range x {
			rows.Data = append(rows.Data, float32(number))
		}
		return rows
	}
	position := step.Positions()[0]
	out := make([]float32, slidingDim)
	query, key := row(h.rotated(h.queries[token], position)), row(h.rotated(h.keys[token], position))
	require.NoError(r.t, step.Attend(0, query, key, row(h.values[token]), messages.Rows{Data: out}))
	require.NoError(r.t, step.Commit())
	return out
}

// relativeError returns the error of the last tokens' outputs. held says which tokens each sees.
func (h *slidingHead) relativeError(outputs map[int][]float32, held map[int][]int) float64 {
	var wrong, right float64
	for token, out := range outputs {
		for i, want := range h.exact(held[token]) {
			wrong += math.Pow(float64(out[i])-want, 2)
			right += want * want
		}
	}
	return math.Sqrt(wrong / right)
}

func TestAnyNumberOfShiftsRoundsAKeyOnce(t *testing.T) {
	const tokens, kept, window, judged = 600, 4, 128, 24
	h := newSlidingHead(tokens)
	for _, typ := range []asm.Type{asm.F16, asm.BF16, asm.Q8} {
		configure := func(c *actors.Config) {
			c.Type = typ
			c.Layers = []messages.Layer{{Heads: 1, KeyDim: slidingDim, RoPE: &h.rope}}
		}
		rotating := func(c *actors.Config) {
			c.Eviction = eviction.Config{Policy: byLayer, Start: kept, Recent: 4, Max: window, Rotate: true}
		}
		rigs := map[string]*rig{"shifts": start(t, 999, configure), "eviction": start(t, 999, configure, rotating)}
		for name, r := range rigs {
			s := r.openPrompt(messages.Prompt{})
			fresh := start(t, 999, configure, withoutPrefixCache)
			shifted := map[int][]float32{}
			unshifted := map[int][]float32{}
			heldBy := map[int][]int{}
			var held []int
			for token := range tokens {
				if name == "shifts" && len(held) == window {
					require.NoError(t, errorOf(s.Remove(t.Context(), kept, kept+1)))
					require.NoError(t, errorOf(s.Shift(t.Context(), kept, messages.End, -1)))
					held = slices.Delete(held, kept, kept+1)
				} else if len(held) == window+blockSize {
					held = slices.Delete(held, kept, kept+blockSize)
				}
				held = append(held, token)
				out := h.append(r, s.Sequence, token)
				if token < tokens-judged {
					continue
				}
				shifted[token] = out
				heldBy[token] = slices.Clone(held)
				cold := fresh.openPrompt(messages.Prompt{})
				for _, each := range held {
					unshifted[token] = h.append(fresh, cold.Sequence, each)
				}
				cold.Close()
			}
			got, plain := h.relativeError(shifted, heldBy), h.relativeError(unshifted, heldBy)
			t.Logf("%s, %s: %.4f%% against %.4f%% unshifted", typ, name, 100*got, 100*plain)
			require.Less(t, got, 2*plain, "%s, %s", typ, name)
		}
	}
}

func TestAShiftedForkSharesItsBlocks(t *testing.T) {
	r := start(t, 6, withRoPE)
	s := r.fill(count(0, 20)...)
	fork := s.fork()
	fork.shift(0, 7)
	fork.add(1)
	r.requireBlocks(6, 0)
}

// The files hold the sequence that rotatedSequence returns, with its keys rotated over some of its gaps.
func TestFilesWithRotatedKeysAreMigrated(t *testing.T) {
	for name, tokens := range map[string]int{"rotated-v1.kv": 9, "rotated-gaps-v1.kv": 10} {
		s := rotatedSequence(t, tokens)
		file, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		require.Contains(t, string(file), `"rotated":true`)
		restored := start(t, 200, budget(byLayer, true)).restore(bytes.NewReader(file), s.model)
		require.Equal(t, s.describe(), restored.describe())
		restored.grow(9)
	}
}

func rotatedSequence(t *testing.T, decoded int) *tracked {
	s := start(t, 200, budget(byLayer, true)).fill(count(0, 38)...)
	s.grow(decoded)
	return s
}
