package llm_test

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/messages"
)

func TestLaterProcessesReuseTheCacheFolder(t *testing.T) {
	tinyModels(t, func(t *testing.T, dir string, fixture fixture.Expected) {
		config := llm.Config{Model: dir, CacheDir: t.TempDir()}
		request := llm.Request{
			Tokens: fixture.Tokens[:200], MaxTokens: 30, IgnoreEOS: true, TopLogProbs: 30, Salt: "alice",
		}
		first := open(t, config)
		cold := generate(t, first, request)
		require.NoError(t, first.Close())

		later := open(t, config)
		reuse, err := later.Explain(t.Context(), request)
		require.NoError(t, err)
		require.Equal(t, messages.Reuse{Tokens: 199, OnDisk: 199, Matched: 199, Reason: messages.LastToken}, reuse)
		warm := generate(t, later, request)
		require.Equal(t, 199, warm.Usage.CachedTokens)
		require.Equal(t, answer(cold), answer(warm))

		request.Salt = "bob"
		require.Zero(t, generate(t, later, request).Usage.CachedTokens)
	})
}

func TestTheCacheFolderIsTiedToAllThatChangesTheBits(t *testing.T) {
	folder, request := t.TempDir(), llm.Request{Tokens: slices.Repeat([]int32{5, 6, 7}, 30), MaxTokens: 1}
	cached := func(config llm.Config) int {
		config.CacheDir = folder
		m := open(t, config)
		defer func() { require.NoError(t, m.Close()) }()
		return generate(t, m, request).Usage.CachedTokens
	}
	require.Zero(t, cached(llm.Config{Model: "testdata/llama"}))
	require.Equal(t, 89, cached(llm.Config{Model: "testdata/llama", Workers: 3, MaxBatchTokens: 9}))

	fineTune := t.TempDir()
	require.NoError(t, os.CopyFS(fineTune, os.DirFS("testdata/llama")))
	require.Equal(t, 89, cached(llm.Config{Model: fineTune}), "so far it is the same model elsewhere")
	path := filepath.Join(fineTune, "model.safetensors")
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	binary.LittleEndian.PutUint32(file[len(file)-4000:], math.Float32bits(0.125))
	require.NoError(t, os.WriteFile(path, file, 0o600))

	others := []llm.Config{
		{Model: fineTune},
		{Model: edited(t, "config.json", map[string]any{"rms_norm_eps": 0.02})},
		{Model: "testdata/llama", KVType: asm.BF16},
		{Model: "testdata/llama", BlockSize: 16},
	}
	if len(asm.Available()) > 1 {
		others = append(others, llm.Config{Model: "testdata/llama", Kernels: asm.Go})
	}
	for _, config := range others {
		require.Zero(t, cached(config), "%+v", config)
	}
}

func TestContextShiftRunsPastTheContext(t *testing.T) {
	tinyModels(t, func(t *testing.T, dir string, fixture fixture.Expected) {
		probe := open(t, llm.Config{Model: dir, BlockSize: 8, KeepWindows: true})
		request := llm.Request{
			Tokens:    fixture.Tokens[:40],
			MaxTokens: 24,
			IgnoreEOS: true,
			Sampling:  &llm.Sampling{Temperature: 2},
			Seed:      new(uint64(1)),
		}
		unshifted := generate(t, probe, request)
		stats, err := probe.Stats(t.Context())
		require.NoError(t, err)

		// The budget holds the context and no more, so shifting has to work in place.
		m := open(t, llm.Config{
			Model: dir, BlockSize: 8, CacheMemory: stats.Evictable, MaxContext: 64, ContextShift: true, KeepTokens: 5,
		})
		request.MaxTokens = 600
		shifted := generate(t, m, request)
		require.Len(t, shifted.Tokens, 600)
		require.Equal(t, ids(unshifted), ids(shifted)[:24])
		require.Equal(t, (639-64)/24*24+24, shifted.Usage.DroppedTokens)
		requireIdle(t, m)
	})
}

func TestContextShiftOnAWindowModelAtAnyBudget(t *testing.T) {
	stride := int64(7)
	if race.Enabled {
		stride = 49
	}
	for kib := int64(30); kib < 110; kib += stride {
		m := open(t, llm.Config{
			Model: "testdata/gemma3", BlockSize: 8 << (kib % 2 * 2), CacheMemory: kib << 10, ContextShift: true,
		})
		result := generate(t, m, llm.Request{Tokens: []int32{5, 6}, MaxTokens: 600, IgnoreEOS: true})
		require.Len(t, result.Tokens, 600, "with %d KiB", kib)
	}
}

// A model that cannot shift computes the kept tokens again, so its next token is that of a cold run on them.
func TestContextShiftFallsBackToPrefill(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/gpt2", MaxContext: 40, ContextShift: true, KeepTokens: 6})
	prompt := slices.Repeat([]int32{5, 9, 7}, 10)
	result := generate(t, m, llm.Request{Tokens: prompt, MaxTokens: 11, IgnoreEOS: true, TopLogProbs: 20})

	all := slices.Concat(prompt, ids(result)[:10])
	shifted := llm.Request{Tokens: slices.Concat(all[:6], all[23:]), MaxTokens: 1, TopLogProbs: 20}
	cold := generate(t, open(t, llm.Config{Model: "testdata/gpt2"}), shifted)
	require.Equal(t, cold.Tokens[0].Top, result.Tokens[10].Top)
}

func TestContextShiftCutsLongPromptsAlike(t *testing.T) {
	want, err := fixture.Read("testdata/llama/expected.json")
	require.NoError(t, err)
	m := open(t, llm.Config{Model: "testdata/llama", BlockSize: 4, MaxContext: 100, ContextShift: true, KeepTokens: 20})
	first := generate(t, m, llm.Request{Tokens: want.Tokens[:230], MaxTokens: 1, TopLogProbs: 20})
	require.Equal(t, [2]int{70, 160}, [2]int{first.Usage.PromptTokens, first.Usage.DroppedTokens})
	kept := slices.Concat(want.Tokens[:20], want.Tokens[180:230])
	cold := generate(t, openTiny(t), llm.Request{Tokens: kept, MaxTokens: 1, TopLogProbs: 20})
	require.Equal(t, cold.Tokens[0].Top, first.Tokens[0].Top)
	require.Equal(t, 70, generate(t, m, llm.Request{Tokens: want.Tokens[:250], MaxTokens: 1}).Usage.CachedTokens)

	_, err = llm.Open(t.Context(), llm.Config{
		Model: "testdata/llama", MaxContext: 100, ContextShift: true, KeepTokens: 99,
	})
	require.EqualError(t, err, "a context of 100 tokens has no room to shift if 99 are kept")
}

func TestWindowsStretchABudgetThatHasNoRoomForAWholeChunk(t *testing.T) {
	want, err := fixture.Read("testdata/gemma3/expected.json")
	require.NoError(t, err)
	request := llm.Request{Tokens: want.Tokens, MaxTokens: 5, IgnoreEOS: true, TopLogProbs: 20}
	roomy := open(t, llm.Config{Model: "testdata/gemma3", BlockSize: 8})
	cold := generate(t, roomy, request)
	stats, err := roomy.Stats(t.Context())
	require.NoError(t, err)

	tight := open(t, llm.Config{Model: "testdata/gemma3", BlockSize: 8, CacheMemory: stats.Evictable * 7 / 10})
	require.Equal(t, answer(cold), answer(generate(t, tight, request)))
}
