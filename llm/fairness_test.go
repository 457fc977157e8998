package llm_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

// stepsToAnswer returns the steps from a request's arrival to its end, when it arrives some steps after a load.
func stepsToAnswer(t *testing.T, m *llm.Model, load []llm.Request, after int64, request llm.Request) int64 {
	arrived := make(chan func() ([]llm.Result, error), 1)
	var steps, ended int64
	var done func() bool
	m.BeforeStep(func() {
		steps++
		if steps == after {
			var wait func() ([]llm.Result, error)
			wait, done = m.SubmitOne(t.Context(), request)
			arrived <- wait
		}
		if steps > after && ended == 0 && done() {
			ended = steps - 1
		}
	})
	ctx, cancel := context.WithCancel(t.Context())
	_, _, err := m.Submit(ctx, load)
	require.NoError(t, err)
	results, err := (<-arrived)()
	require.NoError(t, err)
	requireCold(t, open(t, llm.Config{Model: m.Config().Model}), request, results...)
	require.Eventually(t, func() bool { return m.Counters().Steps > after+20 }, time.Minute, time.Millisecond)
	cancel()
	require.NoError(t, m.Close())
	require.Positive(t, ended)
	return ended - after
}

func TestAShortRequestIsAnsweredWithinAFewStepsWhateverElseIsThere(t *testing.T) {
	many := func(n, prompt, samples int) (load []llm.Request) {
		for i := range n {
			request := seeded(ask(text(i, prompt), 0), i)
			request.Samples, request.TopLogProbs = samples, 0
			load = append(load, request)
		}
		return load
	}
	long := copyOf(t, "llama", "config.json", map[string]any{"max_position_embeddings": 8192})
	endless := shifting(long)
	endless.CacheBlocks = 30
	for name, c := range map[string]struct {
		config llm.Config
		load   []llm.Request
	}{
		"many samples":       {llm.Config{Model: long}, append(many(1, 5, 1), many(3, 6, 64)...)},
		"every step is full": {llm.Config{Model: long, MaxSequences: 1}, many(100, 5, 1)},
		"endless chats": {
			llm.Config{Model: long, MaxSequences: 4, MaxContext: 32, ContextShift: true}, many(8, 5, 1),
		},
		"chats fill the memory": {endless, many(8, 5, 1)},
		"long prompts":          {llm.Config{Model: long, MaxBatchTokens: 64}, many(50, 4000, 1)},
		"all memory taken":      {llm.Config{Model: long, CacheBlocks: 40}, many(50, 300, 1)},
		"all state blocks held": {
			llm.Config{Model: "testdata/lfm2", MaxStateBlocks: 4, ContextShift: true}, many(9, 70, 1),
		},
	} {
		t.Run(name, func(t *testing.T) {
			steps := stepsToAnswer(t, open(t, c.config), c.load, 220, ask(text(500, 12), 1))
			require.LessOrEqual(t, steps, int64(3))
		})
	}
}

func TestSittingOutStepsChangesNoAnswer(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		config := llm.Config{Model: dir, MaxContext: 48, ContextShift: true, MaxSequences: 2}
		var requests []llm.Request
		for i := range 5 {
			requests = append(requests, seeded(ask(text(i, 10), 120), i))
		}
		requests[1].Samples = 2
		alone := open(t, config)
		for i, results := range together(t, open(t, config), requests...) {
			requireCold(t, alone, requests[i], results...)
		}
	}, "llama")
}

func TestSamplesThatOutgrowTheCacheGoInWavesAndLoseNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold := openCold(t, dir)
		request := seeded(ask(text(1, 45), 80), 1)
		request.Samples = 9
		for _, config := range []llm.Config{{}, {NoPrefixCache: true}} {
			config.Model, config.CacheMemory = dir, 2*cold.Runtime().Bytes(128)
			m := open(t, config)
			request.CoarseReuse = true
			requireCold(t, cold, request, generateAll(t, m, request)...)
			requireIdle(t, m)
		}
	}, "llama")
}

func TestAFullQueueStillTakesOtherTenantsAndUsers(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/llama", MaxQueue: 8, MaxSequences: 1, ContextShift: true})
	submit := func(tenant, user string) error {
		request := llm.Request{Tokens: text(1, 3), IgnoreEOS: true, Tenant: tenant, User: user}
		_, _, err := m.Submit(t.Context(), []llm.Request{request})
		return err
	}
	taken := func(tenant string, user func(i int) string) (n int) {
		for i := range 20 {
			if err := submit(tenant, user(i)); err == nil {
				n++
			}
		}
		return n
	}
	require.NoError(t, submit("a", "greedy"))
	require.Eventually(t, func() bool { return m.Counters().Running == 1 }, time.Minute, time.Millisecond)
	require.Equal(t, 8, taken("a", func(int) string { return "greedy" }))
	require.Equal(t, 4, taken("a", func(int) string { return "other" }), "half of the tenant's share")
	require.Equal(t, 4, taken("b", func(i int) string { return fmt.Sprint(i) }), "however many users it names")
}

func TestAStreamThatIsNotReadPausesAndHoldsUpNobody(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/llama", CacheBlocks: 4})
	request := ask(text(1, 10), 100)
	request.MaxUnread = 8
	var tokens []llm.Token
	for token, err := range m.Stream(t.Context(), request) {
		require.NoError(t, err)
		tokens = append(tokens, token)
		if len(tokens) == 1 {
			other := generate(t, m, ask(text(2, 10), 0)) // It needs the whole cache.
			require.Len(t, other.Tokens, 118)
			require.LessOrEqual(t, m.Counters().GeneratedTokens, int64(118+1+8))
		}
	}
	requireCold(t, openTiny(t), request, llm.Result{Tokens: tokens})
}
