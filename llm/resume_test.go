package llm_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

// viaWire returns a request as another replica gets it.
func viaWire(t *testing.T, r llm.Request) (decoded llm.Request) {
	data, err := r.MarshalBinary()
	require.NoError(t, err)
	require.NoError(t, decoded.UnmarshalBinary(data))
	return decoded
}

// requireResumes breaks a request off after random numbers of tokens, and goes on each time on
// another of the models. The pieces must be the answers of an unbroken run.
func requireResumes(t *testing.T, models []*llm.Model, request llm.Request, longestPiece int) {
	t.Helper()
	want := generateAll(t, models[0], request)
	r, err := models[0].Prepare(t.Context(), request)
	require.NoError(t, err)
	rng, got := rand.New(rand.NewPCG(1, 2)), make([]llm.Result, len(want))
	pieces := 0
	for unfinished := len(want); unfinished > 0; pieces++ {
		left := 1 + rng.IntN(longestPiece)
		for token, err := range models[(pieces+1)%len(models)].Stream(t.Context(), viaWire(t, r)) {
			require.NoError(t, err)
			r.Note(token)
			result := &got[token.Sample]
			result.Tokens, result.Usage = append(result.Tokens, token), token.Usage
			if token.Finish != "" {
				unfinished--
			}
			left--
			if left == 0 {
				break
			}
		}
	}
	require.Greater(t, pieces, 1)
	for i := range want {
		require.Equal(t, answer(want[i]), answer(got[i]))
		require.Equal(t, want[i].Usage.GeneratedTokens, got[i].Usage.GeneratedTokens)
		require.Equal(t, want[i].Usage.DroppedTokens, got[i].Usage.DroppedTokens)
	}
}

func openPair(t *testing.T, config llm.Config) []*llm.Model {
	other := config
	other.NoPrefixCache, other.MaxBatchTokens, other.Speculate = true, 23, 3
	return []*llm.Model{open(t, config), open(t, other)}
}

func TestAResumedAnswerGoesOnAsIfUnbroken(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		models := openPair(t, llm.Config{Model: withTokenizer(t, dir)})
		r := seeded(ask(text(1, 40), 30), 0)
		r.Samples, r.Sampling.FrequencyPenalty, r.LogitBias = 3, 0.5, map[int32]float64{5: math.Inf(-1)}
		requireResumes(t, models, r, 12)

		r.Schema, r.MaxTokens, r.Sampling = json.RawMessage(order), 0, &llm.Sampling{Temperature: 1.5}
		requireResumes(t, models, r, 25)
	}, "llama")
}

func TestAResumedAnswerMakesTheSameShifts(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		r := seeded(ask(text(1, 70), 260), 1)
		r.Samples = 2
		config := llm.Config{Model: dir, ContextShift: true, MaxContext: 48, BlockSize: 8}
		requireResumes(t, openPair(t, config), r, 60)
	}, "llama")
}

func TestAResumedChatKeepsItsThinkingCallsAndStops(t *testing.T) {
	dir := edited(t, "config.json", map[string]any{"max_position_embeddings": 4096})
	models := openPair(t, llm.Config{Model: dir, ChatTemplate: coderTemplate})
	chat := llm.Request{
		Messages: hello, User: "\xff", ThinkingBudget: 7, MaxTokens: 90, TopLogProbs: 2, Seed: new(uint64(0)),
		Sampling: &llm.Sampling{Temperature: 1},
	}
	calling := chat
	calling.Tools, calling.ToolChoice = shipTool, llm.ToolsRequired
	require.NotEmpty(t, generate(t, models[0], calling).Calls)
	requireResumes(t, models, calling, 3)

	chat.Regex, chat.Stop = "(abcab|d){9}abcabe", []string{"abcabe"}
	require.Equal(t, "abcabe", answer(generate(t, models[0], chat))[len(generate(t, models[0], chat).Tokens)-1].Stop)
	requireResumes(t, models, chat, 2)
}

func TestProgressThatCannotBeResumedIsRefused(t *testing.T) {
	m := openTiny(t)
	for want, change := range map[string]func(*llm.Request){
		"resumes 1 answers, but has 2": func(r *llm.Request) { r.Samples = 2 },
		"beam search":                  func(r *llm.Request) { r.Beams = 2 },
		"has finished":                 func(r *llm.Request) { r.Resume[0].Finished = true },
		"outside the vocabulary":       func(r *llm.Request) { r.Resume[0].Tokens[0] = -1 },
		"fewer than 2":                 func(r *llm.Request) { r.MaxTokens = 2 },
		"would have ended it":          func(r *llm.Request) { r.StopTokens = []int32{8} },
		"cannot be followed":           func(r *llm.Request) { r.Regex = "xyz" },
	} {
		r := ask(text(1, 5), 10)
		r.Resume = []llm.Progress{{Tokens: []int32{7, 8}}}
		change(&r)
		var refusal *llm.RequestError
		require.ErrorAs(t, m.Check(t.Context(), r), &refusal, want)
		require.ErrorContains(t, refusal, want)
	}
}
