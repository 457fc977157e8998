package bench

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

func TestModelReportsEachCaseWithItsLimit(t *testing.T) {
	var got []ModelCase
	options := ModelOptions{
		Model: "../../../../llm/testdata/lfm2/model.gguf", Depths: []int{40}, Sequences: []int{3}, Shared: true,
		Prefill: []int{0, 7}, Decode: []int{2}, BatchTokens: 16, Repeats: 3,
	}
	require.NoError(t, Model(t.Context(), options, func(r ModelResult) error {
		require.Len(t, r.Samples, 3)
		require.Contains(t, r.Samples, r.Rate)
		require.Positive(t, r.Limit)
		require.Positive(t, r.IntegerPeak)
		got = append(got, r.ModelCase)
		return nil
	}))
	require.Equal(t, []ModelCase{{"prefill", 7, 40, 3, true}, {"decode", 2, 40, 3, true}}, got)

	options.Prefill = nil
	options.Decode = []int{0}
	require.EqualError(t, Model(t.Context(), options, nil), "there is nothing to measure")
	options.Decode = []int{1, -1}
	require.ErrorContains(t, Model(t.Context(), options, nil), "depths and lengths must be 0 to")
}

func TestCacheWorkCountsSharedTokensOnce(t *testing.T) {
	layers := []messages.Layer{
		{Heads: 4, KVHeads: 2, KeyDim: 64},
		{Heads: 4, KVHeads: 2, KeyDim: 64, Window: 10},
		{State: []messages.Tensor{{Shape: []int{9}}}},
	}
	const tokenBytes, pairFlops = 2 * 128 * 2, 4 * 128 * 2
	c := ModelCase{Phase: "decode", Tokens: 2, Depth: 100, Sequences: 3}
	const seen = 3 * (101 + 102 + 10 + 10)
	require.Equal(t, model.Work{Bytes: seen * tokenBytes, Flops: seen * pairFlops}, cacheWork(layers, asm.F16, c))

	c.Shared = true
	const distinct = (100 + 3) + (100 + 6) + (9 + 3) + (8 + 6)
	require.Equal(t, model.Work{Bytes: distinct * tokenBytes, Flops: seen * pairFlops}, cacheWork(layers, asm.F16, c))
}

func TestCacheWorkOfLatentAndSharingLayers(t *testing.T) {
	decode := ModelCase{Phase: "decode", Tokens: 1, Depth: 99, Sequences: 1}
	latent := []messages.Layer{{Heads: 16, KVHeads: 1, KeyDim: 576, ValueDim: 512, Latent: true}}
	want := model.Work{Bytes: 100 * 576 * 2, Flops: 100 * 16 * (576 + 512) * 2} // Values are read with their keys.
	require.Equal(t, want, cacheWork(latent, asm.F16, decode))

	sharing := []messages.Layer{
		{Heads: 4, KVHeads: 2, KeyDim: 64},
		{Heads: 4, KVHeads: 2, KeyDim: 64, SharesKV: new(0)},
	}
	const tokenBytes, pairFlops = 2 * 128 * 2, 4 * 128 * 2
	want = model.Work{Bytes: 2 * 100 * tokenBytes, Flops: 2 * 100 * pairFlops} // Each layer reads the one cache.
	require.Equal(t, want, cacheWork(sharing, asm.F16, decode))
	prefill := ModelCase{Phase: "prefill", Tokens: 3, Sequences: 1}
	require.Equal(t, model.Work{Flops: (1 + 2 + 3) * pairFlops}, cacheWork(sharing, asm.F16, prefill))
}
