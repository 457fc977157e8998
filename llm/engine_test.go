package llm_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
)

func TestSameBitsWithEverythingAtOnce(t *testing.T) {
	tinyModels(t, func(t *testing.T, dir string, _ fixture.Expected) {
		t.Parallel()
		cold := openCold(t, dir)
		// An answer that follows its own prompt once more gives the drafts something to find.
		echo := slices.Concat(text(1, 30), ids(generate(t, cold, ask(text(1, 30), 40))), text(1, 30))
		requests := []llm.Request{ask(text(6, 60), 110), ask(text(7, 60), 110)}
		for i, prompt := range [][]int32{
			text(2, 5), text(3, 9), echo, echo[:90], text(4, 1), slices.Concat(echo[:50], text(5, 20)),
		} {
			requests = append(requests, ask(prompt, 100), seeded(ask(prompt, 60), i))
		}
		requests[3].Samples = 2

		m := open(t, llm.Config{
			Model: dir, Workers: 3, BlockSize: 8, MaxBatchTokens: 23, Speculate: 3, CheckpointInterval: 16,
			CacheMemory: 2 * cold.Runtime().Bytes(128),
		})
		var cached int
		for i, results := range together(t, m, requests...) {
			requireCold(t, cold, requests[i], results...)
			cached += results[0].Usage.CachedTokens
		}
		counters := m.Counters()
		require.Positive(t, cached)
		require.Positive(t, counters.Preemptions)
		require.Positive(t, counters.DraftedTokens)
	})
}

func TestAcceptedDraftsSaveSteps(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold := openCold(t, dir)
		for _, request := range []llm.Request{ask(text(1, 20), 500), seeded(ask(text(1, 20), 500), 1)} {
			if request.Sampling == nil {
				request.Sampling = &llm.Sampling{}
			}
			request.Sampling.RepetitionPenalty = 0.3 // Makes a random model repeat itself.
			m := open(t, llm.Config{Model: dir, Speculate: 4})
			result := generate(t, m, request)
			requireCold(t, cold, request, result)
			c := m.Counters()
			require.Positive(t, c.AcceptedTokens)
			require.Less(t, c.AcceptedTokens, c.DraftedTokens)
			require.Equal(t, 500-c.AcceptedTokens, c.Steps)

			next := ask(slices.Concat(request.Tokens, ids(result)), 2)
			followUp := generate(t, m, next)
			requireCold(t, cold, next, followUp)
			require.Equal(t, 519, followUp.Usage.CachedTokens)
		}
	}, "llama")
}

func TestFourRequestsOutgrowThePoolTogetherAndFinish(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold := openCold(t, dir)
		m := open(t, llm.Config{Model: dir, CacheMemory: cold.Runtime().Bytes(1024)})
		require.Equal(t, 1024, m.ContextLength())
		var requests []llm.Request
		for i := range 4 {
			requests = append(requests, seeded(ask(text(i, 200), 300), i))
		}
		for i, results := range together(t, m, requests...) {
			requireCold(t, cold, requests[i], results...)
		}
		require.Positive(t, m.Counters().Preemptions)
	}, "llama")
}

func TestACrowdOfWhichEveryThirdLeaves(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold := openCold(t, dir)
		m := open(t, llm.Config{Model: dir, CacheMemory: 8 * cold.Runtime().Bytes(64), MaxBatchTokens: 32})
		var requests []llm.Request
		for i := range 120 {
			maxTokens := 14 * min(i%3, 1) // Those that leave have no end.
			requests = append(requests, seeded(ask(text(i, 10+i%40), maxTokens), i))
		}
		leavers := make(chan func())
		m.BeforeStep(func() {
			if m.Counters().Steps%6 == 0 {
				if cancel, more := <-leavers; more {
					cancel()
				}
			}
		})
		cancels, waits, err := m.Submit(t.Context(), requests)
		require.NoError(t, err)
		for i := 0; i < len(requests); i += 3 {
			leavers <- cancels[i]
		}
		close(leavers)
		for i, wait := range waits {
			if results, err := wait(); i%3 == 0 {
				require.ErrorIs(t, err, context.Canceled)
			} else {
				require.NoError(t, err)
				requireCold(t, cold, requests[i], results...)
			}
		}
		generate(t, m, requests[1]) // The last to leave is dropped before this runs.
		requireIdle(t, m)
	})
}

func TestCancellingFreesComputeAndMemoryByTheNextStep(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/lfm2", MaxBatchTokens: 10, MaxSequences: 3})
	submitted := make(chan []func(), 1)
	var sequences []int
	m.BeforeStep(func() {
		stats, err := m.Stats(t.Context())
		assert.NoError(t, err)
		sequences = append(sequences, stats.Sequences)
		if len(sequences) == 2 {
			for _, cancel := range (<-submitted)[:3] {
				cancel()
			}
		}
	})
	// After two steps these are decoding, prefilling and yet to begin; the last stays.
	cancels, waits, err := m.Submit(t.Context(), []llm.Request{
		ask(text(1, 2), 99), ask(text(2, 30), 99), ask(text(3, 9), 99), ask(text(4, 5), 1),
	})
	require.NoError(t, err)
	submitted <- cancels
	_, err = waits[3]()
	require.NoError(t, err)
	require.Equal(t, []int{4, 4, 1}, sequences)
	require.EqualValues(t, 10+10+5, m.Counters().ComputedTokens)
	requireIdle(t, m)
}

func TestRequestsThatArriveTogetherComputeTheirPrefixOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold := openCold(t, dir)
		for _, batchTokens := range []int{2048, 151, 50} {
			m := open(t, llm.Config{Model: dir, MaxBatchTokens: batchTokens})
			var requests []llm.Request
			for i := range 4 {
				requests = append(requests, ask(slices.Concat(text(9, 300), text(i, 40)), 1))
			}
			for i, results := range together(t, m, requests...) {
				requireCold(t, cold, requests[i], results...)
			}
			require.EqualValues(t, 300+4*40, m.Counters().ComputedTokens, "in steps of %d", batchTokens)
		}
	}, "llama")
}

func TestAPinGivesWayBeforeARequestIsCutOrRefused(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold := openCold(t, dir)
		m := open(t, llm.Config{Model: dir, CacheMemory: cold.Runtime().Bytes(256) + cold.Runtime().Bytes(128)})
		for i, request := range []llm.Request{
			ask(text(2, 20), m.ContextLength()-20), ask(text(3, m.ContextLength()-1), 1),
		} {
			pin, err := m.Pin(t.Context(), llm.Request{Tokens: text(1, 256)})
			require.NoError(t, err)
			generate(t, m, ask(text(4, 20), 20))
			require.True(t, pin.Held(), "there was room for both")

			requireCold(t, cold, request, generate(t, m, request))
			require.False(t, pin.Held())
			require.EqualValues(t, i+1, m.Counters().ReleasedPins)
			requireIdle(t, m)
		}
	}, "llama")
}

func TestPinsCannotTakeEveryStateBlock(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/lfm2", MaxStateBlocks: 4})
	modest, err := m.Pin(t.Context(), llm.Request{Tokens: text(9, 10), Tenant: "modest"})
	require.NoError(t, err)
	for i := range 8 {
		_, err := m.Pin(t.Context(), llm.Request{Tokens: text(i, 40), Tenant: "greedy"})
		require.NoError(t, err)
	}
	request := ask(text(20, 9), 9)
	requireCold(t, openCold(t, "testdata/lfm2"), request, generate(t, m, request))
	require.True(t, modest.Held())
}

func TestAFullQueueRefuses(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/llama", MaxQueue: 2, MaxSequences: 1})
	running, proceed := make(chan struct{}, 9), make(chan struct{})
	m.BeforeStep(func() {
		running <- struct{}{}
		<-proceed
	})
	request := ask(text(1, 3), 1)
	_, _, err := m.Submit(t.Context(), []llm.Request{request})
	require.NoError(t, err)
	<-running
	_, waits, err := m.Submit(t.Context(), []llm.Request{request, request})
	require.NoError(t, err)

	_, err = m.Generate(t.Context(), request)
	close(proceed)
	require.Equal(t, &llm.QueueFullError{Limit: 2}, err)
	_, err = waits[1]()
	require.NoError(t, err)
	together(t, m, request, request)
}

func TestTheConfigurationIsResolved(t *testing.T) {
	m := open(t, llm.Config{
		Model: "testdata/lfm2", CacheBlocks: 10, MaxStateBlocks: 7, CheckpointInterval: 64, Workers: 2,
	})
	require.Regexp(t, `^context \d+, cache \d+ KiB of f16 in blocks of 32, checkpoint interval 64, state blocks 7, `+
		`batch tokens 512, sequences 3, queue 256, drafts 0, workers 2, kernels \w+$`, m.Config().String())
	require.GreaterOrEqual(t, m.ContextLength(), 320)
	require.Equal(t, m.Config(), open(t, m.Config()).Config())
}

func TestACapOnStateLimitsWhatRunsAndNoAnswer(t *testing.T) {
	cold := openCold(t, "testdata/qwen3-next")
	m := open(t, llm.Config{Model: "testdata/qwen3-next", MaxStateBlocks: 4, Speculate: 3, CheckpointInterval: 32})
	var requests []llm.Request
	for i := range 6 {
		requests = append(requests, ask(slices.Concat(text(9, 40), text(i%4, 9)), 80))
	}
	requests[2].Beams = 2
	for i, results := range together(t, m, requests...) {
		requireCold(t, cold, requests[i], results...)
	}
}
