package llm_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
)

func TestBeamsAreTransformers(t *testing.T) {
	for _, name := range []string{"llama", "lfm2"} {
		t.Run(name, func(t *testing.T) {
			want, err := fixture.Read("testdata/" + name + "/expected.json")
			require.NoError(t, err)
			dir := copyOf(t, name, "generation_config.json", map[string]any{"eos_token_id": want.Beams.EOS})
			config := llm.Config{Model: dir, KVType: asm.F32, BlockSize: 4}
			request := llm.Request{Tokens: want.Prompt, MaxTokens: 12, Beams: 3, Samples: 3}
			check := func(results []llm.Result) {
				require.Len(t, results, 3)
				for i, result := range results {
					require.Equal(t, want.Beams.Sequences[i], ids(result))
					require.InDelta(t, want.Beams.Scores[i], result.Score, 1e-3)
				}
			}
			roomy := open(t, config)
			check(generateAll(t, roomy, request))
			config.MaxBatchTokens = 2 // fewer than the beams
			check(generateAll(t, open(t, config), request))

			// An older request grows until it pushes the search out, at each of several depths.
			bytes := roomy.Runtime().Bytes
			for slack := range 4 {
				config.MaxBatchTokens, config.NoPrefixCache = 0, slack%2 == 1
				config.CacheMemory = bytes(len(want.Prompt)+4*slack+8) + 3*bytes(1)
				m := open(t, config)
				check(together(t, m, ask(text(1, 3), 14), request)[1])
				require.Positive(t, m.Counters().Preemptions)
			}
		})
	}
}

func TestSamplesShareTheirPromptAndDependOnTheirIndexAlone(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold, request := openCold(t, dir), seeded(ask(text(1, 100), 30), 7)
		request.Samples = 4
		four := generateAll(t, cold, request)
		require.EqualValues(t, 100+4*29, cold.Counters().ComputedTokens)
		require.NotEqual(t, ids(four[0]), ids(four[1]))
		for request.Samples = range 3 {
			requireCold(t, cold, request, four[:max(request.Samples, 1)]...)
		}
	}, "llama")
}

func TestSamplesAndBeamsArePreemptedAndResumedTogether(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold, samples, beams := openCold(t, dir), seeded(ask(text(1, 250), 70), 7), ask(text(2, 250), 70)
		samples.Samples, beams.Samples, beams.Beams = 3, 3, 3
		bytes := open(t, llm.Config{Model: dir, BlockSize: 8}).Runtime().Bytes
		for _, request := range []llm.Request{samples, beams} {
			for _, noCache := range []bool{false, true} {
				// There is no room for three copies of the prompt.
				budget := bytes(152) + bytes(256) + 2*bytes(40)
				m := open(t, llm.Config{Model: dir, CacheMemory: budget, NoPrefixCache: noCache, BlockSize: 8})
				requireCold(t, cold, request, together(t, m, ask(text(3, 150), 90), request)[1]...)
				require.Positive(t, m.Counters().Preemptions)
			}
		}
	}, "llama")
}

func TestBeamsThatOutgrowTheBudgetEndWithLength(t *testing.T) {
	m, beams := open(t, llm.Config{Model: "testdata/llama", CacheBlocks: 6}), ask(text(1, 20), 0)
	beams.Samples, beams.Beams = 3, 3
	results := generateAll(t, m, beams)
	require.Len(t, results, 3)
	for _, result := range results {
		require.Equal(t, llm.Length, result.Finish)
		require.Greater(t, len(result.Tokens), 64-20)
		require.Equal(t, m.Tokenizer().Decode(ids(result)), result.Text)
	}
	beams.Beams = 7
	_, err := m.Generate(t.Context(), beams)
	require.EqualError(t, err, "7 sequences on a prompt of 20 tokens need 46 KiB, but the cache's budget is 39 KiB")
}
