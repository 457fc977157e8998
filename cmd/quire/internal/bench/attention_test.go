package bench

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
)

func TestDecodeCasesCycleThroughAGigabyte(t *testing.T) {
	cases := standardCases(Options{})
	require.Len(t, cases, 13)
	for _, w := range slices.Concat(cases[:4], cases[8:]) {
		require.Regexp(t, "^(decode|shared|rows)/", w.name())
		require.GreaterOrEqual(t, w.bytesRead()*float64(w.layers), 1e9)
	}
}

func TestSharedSequencesOwnOnlyTheirLastBlock(t *testing.T) {
	shape := attention.Shape{Heads: 2, KVHeads: 1, Layout: asm.Layout{BlockSize: 32, KeyDim: 8, ValueDim: 8}}
	w := workload{Shape: shape, sequences: 3, depth: 64, tokens: 1, layers: 1, kind: "shared"}
	users := map[*byte][]int{}
	for _, s := range w.call(make([]byte, w.bytes())).Sequences {
		for position, block := range s.Blocks {
			users[&block[0]] = append(users[&block[0]], position)
		}
	}
	require.ElementsMatch(t, [][]int{{0, 0, 0}, {1, 1, 1}, {2}, {2}, {2}}, slices.Collect(maps.Values(users)))
}

func TestAPrefixMustMatchACase(t *testing.T) {
	require.ErrorContains(t, Attention(t.Context(), Options{}, "encode", nil), `no case begins with "encode"`)
}

func TestOnlyVisiblePairsCount(t *testing.T) {
	shape := attention.Shape{Heads: 2, KVHeads: 1, Layout: asm.Layout{KeyDim: 8, ValueDim: 8}}
	w := workload{Shape: shape, sequences: 1, depth: 10, tokens: 3}
	require.InDelta(t, (11+12+13)*2*(8+8)*2, w.flops(), 0)
}

func TestSmallCasesRunOnEveryTier(t *testing.T) {
	for _, tier := range asm.Available()[1:] { // The go tier's probe of the FMA peak takes too long.
		shape := attention.Shape{Heads: 6, KVHeads: 2, Layout: asm.Layout{BlockSize: 32, KeyDim: 64, ValueDim: 64}}
		cases := []workload{
			{shape, 2, 600, 1, 8, "decode"}, {shape, 1, 40, 20, 1, "prefill"}, {shape, 3, 64, 1, 2, "shared"},
		}
		var results []Result
		require.NoError(t, measureAll(t.Context(), Options{Kernels: tier}, cases, 0, func(r Result) error {
			results = append(results, r)
			return nil
		}))
		require.Equal(t, "decode/6x2x64/sequences=2/depth=600", results[0].Name)
		require.Equal(t, "prefill/6x2x64/tokens=20/depth=40", results[1].Name)
		require.Equal(t, "shared/6x2x64/sequences=3/depth=64", results[2].Name)
		require.Equal(t, "GFLOP/s", results[2].Unit)
		for i, r := range results {
			require.Equal(t, i == 0, r.Cached > 0)
			require.InEpsilon(t, r.Rate/r.Limit, r.Share, 1e-9)
		}
	}
}

func TestMeanShareIsGeometric(t *testing.T) {
	results := []Result{{Name: "decode/a", Share: 0.9}, {Name: "prefill/a", Share: 1}, {Name: "decode/b", Share: 0.4}}
	require.InDelta(t, 0.6, MeanShare(results, "decode"), 1e-12)
}
