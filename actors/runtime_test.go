package actors_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

func TestBadConfigs(t *testing.T) {
	layer := func(l messages.Layer) func(*actors.Config) {
		return func(c *actors.Config) { c.Layers = []messages.Layer{twoLayers[0], l} }
	}
	for _, bad := range []struct {
		message string
		spoil   func(*actors.Config)
	}{
		{"no layers are declared", func(c *actors.Config) { c.Layers = nil }},
		{"a budget of 767 bytes is too small: the first 4 tokens need 768", func(c *actors.Config) { c.Memory = 767 }},
		{"of memory that the machine or container has", func(c *actors.Config) { c.Memory = math.MaxInt64 }},
		{"block size 48 is not a power of two from 4 to 256", func(c *actors.Config) { c.BlockSize = 48 }},
		{"a cache folder needs an Identity", func(c *actors.Config) { c.CacheDir = t.TempDir() }},
		{"layer 1: window 0 must be", layer(messages.Layer{Heads: 1, KeyDim: 8, Chunked: true})},
		{"layer 1: RoPE has 3 frequencies", layer(messages.Layer{Heads: 1, KeyDim: 5, RoPE: rightAngles})},
		{"given both as 1048576 bytes and as 9 blocks", func(c *actors.Config) { c.Blocks = 9 }},
		{"a step needs 2 state blocks", func(c *actors.Config) { c.MaxStateBlocks = 1 }},
		{"layer 1: it declares both state and attention", layer(messages.Layer{Heads: 1, State: recurrent.State})},
		{
			`layer 1: state "conv" has shape [3 -1], but must have a fixed size`,
			layer(messages.Layer{State: []messages.Tensor{{Name: "conv", Shape: []int{3, -1}}}}),
		},
		{"-1 workers", func(c *actors.Config) { c.Workers = -1 }},
		{"cannot run the unknown(9) kernels", func(c *actors.Config) { c.Kernels = 9 }},
		{
			"1 workers are asked for, but the shared ones are 0",
			func(c *actors.Config) { c.Workers, c.SharedWorkers = 1, new(actors.Workers) },
		},
		{
			"layer 1: 5 query heads are not a multiple of 2 KV heads",
			layer(messages.Layer{Heads: 5, KVHeads: 2, KeyDim: 8}),
		},
		{
			"layer 1: key size 8 and value size 1025: each must be 1 to",
			layer(messages.Layer{Heads: 1, KeyDim: 8, ValueDim: 1025}),
		},
	} {
		config := actors.Config{Layers: twoLayers, BlockSize: blockSize, Memory: 1 << 20}
		bad.spoil(&config)
		_, err := actors.Start(config)
		require.ErrorContains(t, err, bad.message)
	}
}

func TestLateCallsReturnErrors(t *testing.T) {
	r := start(t, 16)
	s, idle := r.fill(0, 1), r.fill(5)
	step := r.begin(s.with(2))
	require.NoError(t, r.Close())
	require.NoError(t, r.Close())

	_, err := naive.Attend(step, r.layers, r.typ, 0, naive.Growth{Sequence: s.model, New: 1})
	require.EqualError(t, err, "the runtime is closed")
	require.ErrorIs(t, step.Commit(), messages.ErrClosed)
	_, err = r.Open(t.Context(), messages.Prompt{})
	require.ErrorIs(t, err, messages.ErrClosed)
	_, err = r.Stats(t.Context())
	require.ErrorIs(t, err, messages.ErrClosed)
	_, err = r.tryBegin(idle.with(6))
	require.ErrorIs(t, err, messages.ErrClosed)
	_, err = idle.Fork(t.Context())
	require.ErrorIs(t, err, messages.ErrClosed)
}

func TestClosingUnderAttentionIsNoFault(t *testing.T) {
	for range 20 {
		r := start(t, 1024)
		s := r.openPrompt(messages.Prompt{})
		step := r.begin(s.with(count(0, 1000)...))
		begun := make(chan struct{})
		go func() {
			<-begun
			_ = r.Close() // The cleanup checks it.
		}()
		in, out := messages.Rows{Data: make([]float32, 16_000)}, messages.Rows{Data: make([]float32, 16_000)}
		err := step.Attend(1, in, in, in, out)
		for close(begun); err == nil; {
			err = step.Attend(1, in, in, in, out)
		}
		require.ErrorIs(t, err, messages.ErrClosed)
	}
}

func TestRuntimesShareWorkers(t *testing.T) {
	workers, err := actors.StartWorkers(3, nil)
	require.NoError(t, err)
	defer workers.Close()
	shared := func(c *actors.Config) { c.Workers, c.SharedWorkers = 0, workers }
	first := start(t, 64, shared)
	second := start(t, 64, func(c *actors.Config) { *c = first.Config() })

	a, b := first.fill(count(0, 50)...), second.fill(count(9, 50)...)
	step := first.begin(a.with(1))
	require.Equal(t, 3, step.Workers())
	b.add(2)
	first.attend(step, a.with(1))
	require.NoError(t, first.Close())
	b.add(3)

	step = second.begin(b.with(4))
	workers.Close()
	require.EqualError(t, step.Parallel(9, func(int, int) {}), "the pool of workers is closed")
}
