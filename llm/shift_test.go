package llm_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
)

// shifting returns a configuration with a context of 100 tokens and an ample budget.
func shifting(dir string) llm.Config {
	return llm.Config{Model: dir, BlockSize: 8, MaxContext: 100, ContextShift: true, KeepTokens: 5, Workers: 1}
}

// withRoomFor returns a configuration whose budget is a number of full contexts.
func withRoomFor(m *llm.Model, contexts float64) llm.Config {
	config := m.Config()
	config.CacheMemory = int64(contexts * float64(m.Runtime().Bytes(config.MaxContext)))
	return config
}

func TestPreemptionChangesNoAnswerAfterShifts(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		alone := open(t, shifting(dir))
		var requests []llm.Request
		var want [][]llm.Token
		for i, prompt := range []int{10, 60, 99, 130} {
			requests = append(requests, seeded(ask(text(i, prompt), 400), i))
			want = append(want, answer(generate(t, alone, requests[i])))
		}
		for name, change := range map[string]func(*llm.Config){
			"plain":           func(*llm.Config) {},
			"one context":     func(c *llm.Config) { *c = withRoomFor(alone, 1) },
			"no prefix cache": func(c *llm.Config) { c.NoPrefixCache, c.MaxBatchTokens = true, 7 },
			"drafts":          func(c *llm.Config) { c.Speculate = 3 },
			"draft model": func(c *llm.Config) {
				c.DraftModel, c.Speculate, c.CacheMemory = "testdata/llama", 3, 2*c.CacheMemory
			},
			"cache folder": func(c *llm.Config) { *c = withRoomFor(alone, 1); c.CacheDir = t.TempDir() },
		} {
			config := withRoomFor(alone, 2.3)
			change(&config)
			m := open(t, config)
			for i, results := range together(t, m, requests...) {
				require.Equal(t, want[i], answer(results[0]), name)
			}
			require.Positive(t, m.Counters().Preemptions, name)
			require.Equal(t, config.Speculate > 0, m.Counters().DraftedTokens > 0, name)
		}
	}, "llama", "qwen3-window")
}

// Samples share their prompt's blocks as they shift, and outgrow the cache before and after.
func TestWavesChangeNoAnswerAfterShifts(t *testing.T) {
	for _, name := range []string{"llama", "gemma3", "qwen3-window"} {
		for _, kvType := range []asm.Type{asm.F16, asm.Q8} {
			if leftToPlainRuns(name) {
				continue
			}
			t.Run(fmt.Sprint(name, "/", kvType), func(t *testing.T) {
				config := shifting("testdata/" + name)
				config.KVType = kvType
				alone := open(t, config)
				request := seeded(ask(text(1, 85), 150), 1)
				request.Samples = 4
				for _, contexts := range []float64{1, 2, 3} {
					m := open(t, withRoomFor(alone, contexts))
					requireCold(t, alone, request, together(t, m, request)[0]...)
				}
			})
		}
	}
}

func TestResumingCostsNoMoreAsAnAnswerGrows(t *testing.T) {
	if leftToPlainRuns("llama") {
		t.Skip("slow under the race detector")
	}
	m := open(t, withRoomFor(open(t, shifting("testdata/llama")), 1))
	together(t, m, ask(text(1, 10), 3000), ask(text(2, 10), 3000))
	counters := m.Counters()
	require.Greater(t, counters.Preemptions, int64(10))
	require.Less(t, counters.ComputedTokens, 3*counters.GeneratedTokens)
}

func TestAShiftKeepsAndDropsWholeBlocksInPlace(t *testing.T) {
	m := open(t, shifting("testdata/llama"))
	require.Equal(t, 8, m.Config().KeepTokens)
	result := generate(t, m, ask(text(1, 99), 120))
	require.Equal(t, 3*40, result.Usage.DroppedTokens)
	require.Equal(t, int64(99+119), m.Counters().ComputedTokens, "no token is computed twice")
}
