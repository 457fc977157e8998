package model_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

func bertTwins() *twins {
	const inner = 2 * width
	w := newTwins("bert", set{
		"feed_forward_length": inner, "attention.layer_norm_epsilon": 1e-5,
		"attention.causal": false, "pooling_type": 1,
	})
	w.floats.Metadata["bert.block_count"] = 1
	w.quantized.Tensors, w.floats.Tensors = w.quantized.Tensors[:1], w.floats.Tensors[:1] // It has no final norm.
	w.matrix("position_embd.weight", 128, width)
	w.vector("token_types.weight", 0, 2, width)
	for _, stem := range []string{"token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"} {
		w.vector(stem+".weight", 1, width)
		w.vector(stem+".bias", 0, width)
	}
	dense := func(stem string, out, in int) {
		w.matrix("blk.0."+stem+".weight", out, in)
		w.vector("blk.0."+stem+".bias", 0, out)
	}
	for _, stem := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
		dense(stem, width, width)
	}
	dense("ffn_up", inner, width)
	dense("ffn_down", width, inner)
	return w
}

func allocatedBy(f func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func TestRowBytesIsAllOfAnEncodersScratch(t *testing.T) {
	if race.Enabled {
		t.Skip("reporting to the race detector allocates")
	}
	const texts, length, slack = 16, 16, 64 << 10
	w := bertTwins()
	floats := written(t, &w.floats)
	other, rt := start(t, floats, actors.Config{Workers: 1})
	allocatedByPool := func(m *model.Model, count int) int64 {
		inputs, ranges := make([]actors.Input, count), make([]model.Text, count)
		tokens := randomTokens(length)
		for i := range inputs {
			s, err := rt.Open(t.Context(), messages.Prompt{})
			require.NoError(t, err)
			inputs[i] = actors.Input{Sequence: s, Tokens: tokens}
			ranges[i] = model.Text{From: i * length, To: (i + 1) * length}
		}
		step, err := rt.Begin(t.Context(), inputs)
		require.NoError(t, err)
		defer step.Abort()
		tokens = slices.Repeat(tokens, count)
		_, err = other.Pool(step, tokens, ranges) // grows the step's own memory
		require.NoError(t, err)
		return allocatedBy(func() {
			_, err := m.Pool(step, tokens, ranges)
			require.NoError(t, err)
		})
	}

	for name, c := range map[string]struct {
		path    string
		options model.Options
	}{
		"floats":    {path: floats},
		"quantized": {path: written(t, &w.quantized)},
		"bf16":      {floats, model.Options{BF16Products: true, Kernels: asm.Go}},
	} {
		m, err := c.options.Load(t.Context(), c.path)
		require.NoError(t, err)
		require.InDelta(t, m.RowBytes*texts*length, allocatedBy(func() { m.Reserve(texts * length) }), slack, name)
		allocatedByPool(m, 1) // grows the model's memory that does not depend on the rows
		require.Less(t, allocatedByPool(m, texts), int64(slack), name)
		require.NoError(t, m.Close())
	}
}
