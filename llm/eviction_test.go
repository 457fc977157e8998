package llm_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/llm"
)

// evicting returns a configuration with blocks of 8, and for a budget 8 + 16 + 16 tokens.
func evicting(t *testing.T, dir, policy string) llm.Config {
	c, err := eviction.Preset(policy, 8)
	require.NoError(t, err)
	if c.Budgeted() {
		c.Start, c.Recent, c.Max = 8, 16, 40
	}
	return llm.Config{Model: dir, BlockSize: 8, KVType: asm.F32, Eviction: c}
}

func score(t *testing.T, m *llm.Model, tokens []int32, prompt int) (logProbs []float64) {
	t.Helper()
	scored, err := m.Score(t.Context(), llm.Request{Tokens: tokens[:prompt]}, tokens[prompt:])
	require.NoError(t, err)
	for _, token := range scored {
		logProbs = append(logProbs, token.LogProb)
	}
	return logProbs
}

func TestScoreIsWhatGeneratingGives(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		for _, config := range []llm.Config{{Model: dir, MaxBatchTokens: 50}, evicting(t, dir, "rkv")} {
			m, prompt := open(t, config), text(1, 70)
			result := generate(t, m, seeded(ask(prompt, 150), 1))
			var want []float64
			for _, token := range result.Tokens {
				want = append(want, token.LogProb)
			}
			require.Equal(t, want, score(t, open(t, config), slices.Concat(prompt, ids(result)), 70))
			require.Zero(t, m.Counters().DraftedTokens)
		}
	})
	m := openTiny(t)
	_, err := m.Score(t.Context(), llm.Request{Tokens: []int32{1}}, []int32{1, 301})
	require.ErrorContains(t, err, "token 1 of the continuation is 301")
	_, err = m.Score(t.Context(), llm.Request{Tokens: []int32{1}}, text(1, 512))
	require.ErrorContains(t, err, "have 513 tokens, but the model's context holds 512")
}

// RoPE is relative, so closing the gap before a plain window must change nothing.
func TestRotationUsesTheModelsRoPE(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		config, tokens := evicting(t, dir, "window"), text(2, 300)
		config.Eviction.Start = 0
		exact := score(t, open(t, llm.Config{Model: dir, KVType: asm.F32}), tokens, 10)
		want := score(t, open(t, config), tokens, 10)
		require.Equal(t, exact[:39], want[:39], "before the first loss")
		require.NotEqual(t, exact[39], want[39])

		config.Eviction.Rotate = true
		require.InDeltaSlice(t, want, score(t, open(t, config), tokens, 10), 1e-3)
	}, "llama")
}

func TestEveryPolicyOutlastsItsMemory(t *testing.T) {
	for _, policy := range eviction.Presets() {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			config, length := evicting(t, "testdata/llama", policy), 400
			config.CacheBlocks = 10
			if config.Eviction.Budgeted() {
				config.Eviction.Rotate, length = true, 700 // past the model's 512
			}
			m := open(t, config)
			result := generate(t, m, ask(text(3, 75), length))
			require.Len(t, result.Tokens, length)
			require.InDelta(t, 75+length-60, result.Usage.EvictedTokens, 21)
			require.GreaterOrEqual(t, m.Counters().EvictedTokens, int64(result.Usage.EvictedTokens))
			require.Zero(t, m.Counters().Preemptions)
			requireIdle(t, m)
		})
	}
}

func TestEvictionUnderABudgetIgnoresBatchMatesAndTheCache(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		config := evicting(t, dir, "snapkv")
		m, requests := open(t, config), []llm.Request{ask(text(4, 90), 60), ask(text(4, 90), 60), ask(text(4, 120), 60)}
		requests[1].Samples, requests[2].Beams = 2, 2
		config.NoPrefixCache = true
		cold := open(t, config)
		for i, results := range together(t, m, requests...) {
			requireCold(t, cold, requests[i], results...)
			require.Positive(t, results[0].Usage.EvictedTokens)
		}
	})
}

func TestAPreemptedAnswerNeedsNoMoreThanItsBudget(t *testing.T) {
	config := evicting(t, "testdata/llama", "window")
	config.CacheBlocks, config.Eviction.Max, config.Eviction.Rotate = 70, 400, true
	m := open(t, config)
	for _, results := range together(t, m, ask(text(5, 20), 600), ask(text(6, 20), 600)) {
		require.Len(t, results[0].Tokens, 600)
	}
	require.Positive(t, m.Counters().Preemptions)
}

func TestAResumedRequestStaysWithinTheModelsContext(t *testing.T) {
	config := evicting(t, "testdata/llama", "window")
	config.CacheBlocks, config.Eviction.Max, config.Eviction.Rotate = 108, 200, true
	m := open(t, config)
	pin, err := m.Pin(t.Context(), llm.Request{Tokens: text(6, 480)})
	require.NoError(t, err)
	_, waits, err := m.Submit(t.Context(), []llm.Request{ask(text(5, 3), 400), ask(text(6, 480), 400)})
	require.NoError(t, err)
	for _, wait := range waits {
		_, err := wait()
		require.NoError(t, err)
	}
	pin.Unpin()
	require.Positive(t, m.Counters().Preemptions)
}

func TestWaitingForRoomChangesNoScores(t *testing.T) {
	config := evicting(t, "testdata/llama", "snapkv")
	config.CacheBlocks = 20
	m, request := open(t, config), ask(text(4, 90), 60)
	alone := generate(t, m, request)
	require.Equal(t, answer(alone), answer(together(t, m, ask(text(9, 64), 1), request)[1][0]))
}

func TestContextShiftWorksUnderABudget(t *testing.T) {
	config := evicting(t, "testdata/llama", "window")
	config.CacheBlocks, config.ContextShift = 12, true
	require.Len(t, generate(t, open(t, config), ask(text(1, 250), 300)).Tokens, 300)
}

func TestOnlyPromptsAreSparse(t *testing.T) {
	config := llm.Config{Model: "testdata/llama", BlockSize: 8, CacheBlocks: 40, Speculate: 12, NoPrefixCache: true}
	config.SparsePrefill = eviction.Prefill{Method: eviction.XAttention, Threshold: 0.1, Block: 2, Stride: 1}
	m, requests := open(t, config), []llm.Request{ask(text(1, 3), 300), ask(text(2, 3), 300)}
	for i, results := range together(t, m, requests...) {
		requireCold(t, openTiny(t), requests[i], results...)
	}
	require.Positive(t, m.Counters().Preemptions*m.Counters().DraftedTokens)
}

func TestUnderPressureAPromptMayExceedThePool(t *testing.T) {
	config := evicting(t, "testdata/llama", "fifo")
	config.CacheBlocks = 6
	m, request := open(t, config), ask(text(7, 300), 5)
	require.Len(t, generate(t, m, request).Tokens, 5)
	request.Samples = 2
	require.Len(t, generateAll(t, m, request)[1].Tokens, 5, "samples go one after the other")
	request.Beams = 2
	_, err := m.Generate(t.Context(), request)
	require.ErrorContains(t, err, "2 sequences on a prompt of 300 tokens need", "what beams share cannot be lost")
}

func TestPinsStayExact(t *testing.T) {
	config := evicting(t, "testdata/llama", "window")
	config.SparsePrefill = eviction.Prefill{Method: eviction.XAttention, Threshold: 0.1, Block: 8, Stride: 2}
	m := open(t, config)
	pin, err := m.Pin(t.Context(), llm.Request{Tokens: text(8, 100)})
	require.NoError(t, err)
	defer pin.Unpin()
	request := ask(text(8, 105), 1)
	result := generate(t, m, request)
	require.Equal(t, 100, result.Usage.CachedTokens)
	requireCold(t, open(t, llm.Config{Model: "testdata/llama", KVType: asm.F32}), request, result)
}

func TestXAttentionTakesAPromptInOneStep(t *testing.T) {
	config := llm.Config{Model: "testdata/llama", MaxBatchTokens: 32}
	config.SparsePrefill = eviction.Prefill{Method: eviction.XAttention, Threshold: 0.3, Block: 8, Stride: 2}
	m, requests := open(t, config), []llm.Request{ask(text(9, 300), 1), ask(text(10, 200), 1)}
	results := together(t, m, requests...)
	require.EqualValues(t, 2, m.Counters().Steps)
	stats, err := m.Stats(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 500, stats.SparseTokens)

	again := generate(t, m, requests[0])
	require.Zero(t, again.Usage.CachedTokens)
	require.Equal(t, answer(results[0][0]), answer(again))
	require.NotEqual(t, answer(generate(t, openTiny(t), requests[0])), answer(again))
}

func TestUnsupportedLossySettingsAreRefusedAtStart(t *testing.T) {
	for message, spoil := range map[string]func(*llm.Config){
		"the model has learned positions": func(c *llm.Config) { c.Model = "testdata/gpt2" },
		"does not go with speculation":    func(c *llm.Config) { c.Speculate = 2 },
		"does not go with context shift":  func(c *llm.Config) { c.ContextShift = true },
		"for 48 tokens and any windows and state, which is beyond": func(c *llm.Config) {
			c.Model, c.CacheBlocks = "testdata/gemma3", 7
		},
		"beyond the cache's budget of":                    func(c *llm.Config) { c.CacheBlocks = 5 },
		"hold 520 tokens, but the model's context is 512": func(c *llm.Config) { c.Eviction.Max = 512 },
	} {
		config := evicting(t, "testdata/llama", "snapkv")
		config.Eviction.Rotate = true
		spoil(&config)
		_, err := llm.Open(t.Context(), config)
		require.ErrorContains(t, err, message)
	}
	config := evicting(t, "testdata/llama", "snapkv")
	config.CacheBlocks = 8
	_, err := open(t, config).Generate(t.Context(), ask(text(1, 64), 1))
	require.ErrorContains(t, err, "eviction starts only after it")
}
