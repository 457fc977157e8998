package model_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

// run is one sequence of a tiny model, on a runtime of its own.
type run struct {
	*actors.Sequence
	t       *testing.T
	model   *model.Model
	runtime *actors.Runtime
}

func startRun(t *testing.T, name string, config actors.Config) run {
	m, rt := start(t, "../testdata/"+name, config)
	sequence, err := rt.Open(t.Context(), messages.Prompt{})
	require.NoError(t, err)
	return run{sequence, t, m, rt}
}

// feed appends tokens in steps of a size, and returns the logits after the last.
func (r run) feed(tokens []int32, stepSize int) (logits []float32) {
	for chunk := range slices.Chunk(tokens, stepSize) {
		step, err := r.runtime.Begin(r.t.Context(), []actors.Input{{Sequence: r.Sequence, Tokens: chunk}})
		require.NoError(r.t, err)
		logits, err = r.model.Forward(step, chunk, []int{len(chunk) - 1})
		require.NoError(r.t, err)
		require.NoError(r.t, step.Commit())
	}
	return slices.Clone(logits)
}

func (r run) pruned() bool {
	description, err := r.Describe(r.t.Context())
	require.NoError(r.t, err)
	return slices.ContainsFunc(description.Groups, func(h messages.Holding) bool {
		return h.Tokens < description.Length
	})
}

func coldLogits(t *testing.T, name string, tokens []int32) []float32 {
	return startRun(t, name, actors.Config{}).feed(tokens, len(tokens))
}

func randomTokens(count int) []int32 {
	random, tokens := rand.New(rand.NewPCG(uint64(count), 0)), make([]int32, count)
	for i := range tokens {
		tokens[i] = random.Int32N(301)
	}
	return tokens
}

func TestWindowModelsDoNotDependOnBatching(t *testing.T) {
	tokens := randomTokens(300)
	for _, name := range []string{"gemma3", "gemma3-nested", "qwen3-window"} {
		want := coldLogits(t, name, tokens)
		for _, stepSize := range []int{1, 7, 65} {
			require.Equal(t, want, startRun(t, name, actors.Config{}).feed(tokens, stepSize),
				"%s by %d", name, stepSize)
		}
	}
}

func TestShiftingEverythingKeepsTheLogits(t *testing.T) {
	tokens, next := randomTokens(300), randomTokens(1)
	for name, prunes := range map[string]bool{
		"gemma3": true, "gemma3-nested": true, "qwen3-window": true, "llama-yarn": false,
		"deepseek-v3": false, "gemma4": true, "gpt-oss": true,
	} {
		t.Run(name, func(t *testing.T) {
			r := startRun(t, name, actors.Config{})
			r.feed(tokens, 50)
			require.Equal(t, prunes, r.pruned())
			shifted, err := r.Shift(t.Context(), 0, messages.End, 50)
			require.NoError(t, err)
			require.Equal(t, len(tokens), shifted)

			got, worst := r.feed(next, 1), 0.0
			for id, want := range coldLogits(t, name, slices.Concat(tokens, next)) {
				worst = max(worst, math.Abs(float64(want-got[id])))
			}
			t.Logf("the largest difference is %.1e", worst)
			require.Less(t, worst, 2e-4)
		})
	}
}

func TestLearnedPositionsRefuseAShift(t *testing.T) {
	tokens := randomTokens(20)
	r := startRun(t, "gpt2", actors.Config{})
	r.feed(tokens[:10], 10)
	_, err := r.Shift(t.Context(), 0, messages.End, 50)
	require.ErrorContains(t, err, "RoPE")
	require.Equal(t, coldLogits(t, "gpt2", tokens), r.feed(tokens[10:], 10))
}

func TestARemovalBehindTheWindowNamesOneThatWorks(t *testing.T) {
	tokens, next := randomTokens(500), randomTokens(20)
	r := startRun(t, "gemma3", actors.Config{})
	r.feed(tokens, 50)
	_, err := r.Remove(t.Context(), 100, messages.End)
	var pruned *messages.PrunedError
	require.ErrorAs(t, err, &pruned)

	removed, err := r.Remove(t.Context(), pruned.Nearest, messages.End)
	require.NoError(t, err)
	require.Equal(t, len(tokens)-pruned.Nearest, removed)
	require.Equal(t, coldLogits(t, "gemma3", slices.Concat(tokens[:pruned.Nearest], next)), r.feed(next, 1))
}

func TestKeptWindowsAllowADeepRemoval(t *testing.T) {
	tokens, next := randomTokens(500), randomTokens(20)
	r := startRun(t, "gemma3", actors.Config{KeepWindows: true})
	r.feed(tokens, 50)
	removed, err := r.Remove(t.Context(), 100, messages.End)
	require.NoError(t, err)
	require.Equal(t, 400, removed)
	require.Equal(t, coldLogits(t, "gemma3", slices.Concat(tokens[:100], next)), r.feed(next, 1))
}
