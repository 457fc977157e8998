package llm_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/messages"
)

// spoiler is a run of tokens that no other prompt or answer in this test has.
var spoiler = []int32{299, 298, 297}

func hasSpoiler(tokens []int32) bool {
	i := slices.Index(tokens, spoiler[0])
	return i >= 0 && slices.Equal(tokens[i:min(i+len(spoiler), len(tokens))], spoiler)
}

// spoilState puts a NaN into the first layer's new state, for each input that has the spoiler. Keys, values and
// logits stay finite, so only the commit can notice.
func spoilState(step *actors.Step, tokens []int32) error {
	return step.Recur(0, 1, func(_, _ int, state *messages.State) {
		if hasSpoiler(tokens[state.Row:][:state.Tokens]) {
			state.Kept[len(state.Kept)-1].Tensors[0][1] = float32(math.NaN())
		}
	})
}

func TestANaNInOneRequestsStateSparesItsBatch(t *testing.T) {
	const dir = "testdata/qwen3-next"
	// The first fails at the end of its prompt, where its logits are read. The others fail in mid-prompt: at
	// once, or when their batch mates are decoding.
	spoiled := []llm.Request{ask(slices.Concat(text(1, 4), spoiler), 5)}
	for i, before := range []int{2, 3, 150} {
		spoiled = append(spoiled, ask(slices.Concat(text(2+i, before), spoiler, text(9, 300)), 5))
	}
	samples := seeded(ask(text(10, 9), 30), 1)
	samples.Samples = 3
	beams := llm.Request{Tokens: text(11, 6), MaxTokens: 30, IgnoreEOS: true, Beams: 3}
	drafting := ask(slices.Repeat(text(12, 4), 5), 60)
	sound := []llm.Request{samples, beams, drafting, ask(text(13, 200), 3)}

	m := open(t, llm.Config{Model: dir, MaxBatchTokens: 128, Speculate: 3})
	m.AfterForward(spoilState)
	_, waits, err := m.Submit(t.Context(), slices.Concat(spoiled, sound))
	require.NoError(t, err)
	for _, wait := range waits[:len(spoiled)] {
		_, err := wait()
		require.ErrorAs(t, err, new(*messages.NotFiniteError))
	}
	cold := openCold(t, dir)
	for i, wait := range waits[len(spoiled):] {
		results, err := wait()
		require.NoError(t, err)
		requireCold(t, cold, sound[i], results...)
	}
	requireIdle(t, m)

	reuse, err := m.Explain(t.Context(), spoiled[0])
	require.NoError(t, err)
	require.Zero(t, reuse.Tokens, "the spoiled state is not cached")
	_, err = m.Generate(t.Context(), spoiled[0])
	require.ErrorAs(t, err, new(*messages.NotFiniteError), "alone it fails likewise")
	require.NoError(t, m.Health(t.Context()))
}

// A draft model with a NaN either cannot store its keys, values and state, or only guesses badly.
func TestANaNInTheDraftModelIsBlamedOnItOrChangesNoAnswer(t *testing.T) {
	const target = "testdata/llama"
	cold, request := openCold(t, target), drawn(ask([]int32{0, 5, 6}, 6), 1)
	request.Sampling.TopK = 2
	failures, answers := 0, 0
	eachTensorSpoiled(t, "qwen3", func(dir, tensor string) {
		m, err := llm.Open(t.Context(), llm.Config{Model: target, DraftModel: dir, CacheBlocks: 4})
		require.NoError(t, err)
		defer func() { require.NoError(t, m.Close()) }()
		result, err := m.Generate(t.Context(), request)
		if err == nil {
			answers++
			requireCold(t, cold, request, result)
			require.NoError(t, m.Health(t.Context()), tensor)
			return
		}
		failures++
		require.ErrorAs(t, err, new(*messages.NotFiniteError), tensor)
		require.ErrorContains(t, err, "the draft model", tensor)
		require.ErrorContains(t, m.Health(t.Context()), "the draft model", tensor)
	})
	require.Positive(t, failures)
	require.Positive(t, answers)
}

// The spoiled embedding is token 0's. The draft model guesses that token, and the answer never has it.
func TestAWrongDraftThatIsNotFiniteChangesNoAnswer(t *testing.T) {
	request := ask([]int32{5, 6, 7}, 8)
	request.LogitBias = map[int32]float64{0: 100}
	request.AdjustLogits = func(_ int, _ []int32, logits []float32) { logits[0] = float32(math.Inf(-1)) }
	eachTensorSpoiled(t, "qwen3-next", func(dir, tensor string) {
		if strings.Contains(tensor, "embed_tokens") {
			m := open(t, llm.Config{Model: dir, DraftModel: "testdata/llama"})
			requireCold(t, openCold(t, dir), request, generate(t, m, request))
		}
	})
}
