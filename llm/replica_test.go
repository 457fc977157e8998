package llm_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/messages"
)

func replicaOf(t *testing.T, m *llm.Model) *llm.Replica {
	r, err := m.Replica(t.Context())
	require.NoError(t, err)
	return r
}

func sourceOf(r *llm.Replica) messages.Source {
	return func(ctx context.Context, prompt messages.Prompt, have int) (io.ReadCloser, error) {
		reader, writer := io.Pipe()
		go func() { _ = writer.CloseWithError(r.Export(ctx, writer, prompt, have, len(prompt.Tokens))) }()
		return reader, nil
	}
}

func TestImportedBlocksGiveTheAnswerOfAColdRun(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		for _, folder := range []string{"", t.TempDir()} {
			config := llm.Config{Model: dir, CacheDir: folder}
			donor, m := open(t, config), open(t, llm.Config{Model: dir})
			first := ask(text(1, 150), 10)
			first.Tenant, first.User, first.CoarseReuse = "shop", "someone", true
			next := first
			next.Tokens = append(append(text(1, 150), ids(generate(t, donor, first))...), text(2, 9)...)
			if folder != "" {
				require.NoError(t, donor.Close())
				donor = open(t, config)
			}

			next.Source = sourceOf(replicaOf(t, donor))
			result := generate(t, m, next)
			require.Equal(t, 159, result.Usage.CachedTokens)
			require.EqualValues(t, 159, m.Counters().ImportedTokens)
			require.Zero(t, generate(t, m, llm.Request{Tokens: next.Tokens, Source: next.Source}).Usage.CachedTokens,
				"another tenant gets none of it")
			next.Source = nil
			requireCold(t, openCold(t, dir), next, result)
			requireIdle(t, donor)
		}
	}, "llama")
}

func TestASourceThatFailsIsAMiss(t *testing.T) {
	m, r := openTiny(t), ask(text(1, 50), 3)
	r.Source = func(context.Context, messages.Prompt, int) (io.ReadCloser, error) { return nil, errors.New("gone") }
	require.Len(t, generate(t, m, r).Tokens, 3)
	require.EqualValues(t, 1, m.Counters().FailedImports)
}

func TestAKindIsWhatTheBitsDependOn(t *testing.T) {
	const dir = "testdata/llama"
	m := open(t, llm.Config{Model: dir})
	base := replicaOf(t, m)
	require.Positive(t, base.Speed())
	require.Zero(t, m.Counters().ComputedTokens)
	same := replicaOf(t, open(t, llm.Config{Model: dir, Workers: 1, CacheBlocks: 1, MaxBatchTokens: 7, Speculate: 2}))
	require.Equal(t, base.Kind, same.Kind)

	others := []llm.Config{
		{Model: dir, KVType: asm.Q8}, {Model: dir, BlockSize: 8},
		{Model: edited(t, "config.json", map[string]any{"rms_norm_eps": 0.01})},
	}
	if len(asm.Available()) > 1 {
		others = append(others, llm.Config{Model: dir, Kernels: asm.Go})
	}
	for _, config := range others {
		other := replicaOf(t, open(t, config))
		require.Equal(t, base.Family, other.Family, "%+v", config)
		require.NotEqual(t, base.Kind, other.Kind, "%+v", config)
	}
	for _, config := range []llm.Config{{Model: dir, ChatTemplate: coderTemplate}, {Model: dir, ContextShift: true}} {
		require.NotEqual(t, base.Family, replicaOf(t, open(t, config)).Family)
	}
}

func TestPreparedTextsCrossToAReplica(t *testing.T) {
	config := llm.Config{Model: "testdata/retrieval/bert-modules"}
	m, other := open(t, config), open(t, config)
	require.Equal(t, replicaOf(t, m).Kind, replicaOf(t, other).Kind)
	prepared, _, err := m.PrepareTexts(t.Context(), llm.TextRequest{Texts: []string{"a b c d e f", "g"}, Prompt: "h "})
	require.NoError(t, err)
	want, err := m.Embed(t.Context(), prepared)
	require.NoError(t, err)

	data, err := prepared.MarshalBinary()
	require.NoError(t, err)
	var decoded llm.TextRequest
	require.NoError(t, decoded.UnmarshalBinary(data))
	got, err := other.Embed(t.Context(), decoded)
	require.NoError(t, err)
	require.Equal(t, want.Vectors, got.Vectors)

	config.MaxContext = 4
	_, err = open(t, config).Embed(t.Context(), decoded)
	require.ErrorContains(t, err, "text 0 has more than the 4 tokens")
}
