package actors_test

import (
	"bytes"
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// exporting returns a source that exports from a runtime, and then changes the bytes.
func (r *rig) exporting(change func([]byte) []byte) messages.Source {
	return func(ctx context.Context, prompt messages.Prompt, have int) (io.ReadCloser, error) {
		var data bytes.Buffer
		err := r.Export(ctx, &data, prompt, have, "model")
		return io.NopCloser(bytes.NewReader(change(data.Bytes()))), err
	}
}

func (r *rig) pull(from *rig, prompt messages.Prompt) int {
	r.t.Helper()
	tokens, err := r.Import(r.t.Context(), from.exporting(bytes.Clone), prompt, "model")
	require.NoError(r.t, err)
	return tokens
}

func (r *rig) explain(prompt messages.Prompt) int {
	reuse, err := r.Explain(r.t.Context(), prompt)
	require.NoError(r.t, err)
	return reuse.Tokens
}

func withStateAlone() map[string]func(*actors.Config) {
	all := maps.Clone(mixtures)
	all["state only"] = func(c *actors.Config) { c.Layers, c.CheckpointInterval = []messages.Layer{recurrent}, 16 }
	return all
}

func TestAfterAnImportAPromptReusesWhatItWouldAtTheSource(t *testing.T) {
	for name, layers := range withStateAlone() {
		rng := rand.New(rand.NewPCG(5, 6))
		prompt := func() messages.Prompt {
			p := messages.Prompt{Tokens: append(count(0, rng.IntN(60)), count(100*rng.IntN(3), 1+rng.IntN(9))...)}
			p.Granularity.Multiple = 8 * rng.IntN(2)
			p.Salt, p.Keys = "salt", []messages.Key{{From: 2, To: 5, Key: "1:user"}}
			return p
		}
		donor := start(t, 400, layers)
		for range 20 {
			donor.run(prompt()).Close()
		}
		imported := 0
		for round := range 20 {
			r := start(t, 400, layers)
			for range rng.IntN(3) {
				r.run(prompt()).Close()
			}
			p := prompt()
			had, offered := r.explain(p), donor.explain(p)
			added := r.pull(donor, p)
			require.Equal(t, max(offered-had, 0), added, "%s, round %d", name, round)
			require.GreaterOrEqual(t, r.hit(p), had+added, "%s, round %d", name, round)
			require.Zero(t, r.stats().Held)
			imported += added
			require.NoError(t, r.Close())
		}
		require.Positive(t, imported, name)
		require.Zero(t, donor.stats().Held)
	}
}

func TestAnImportKeepsWhatCameBeforeAFault(t *testing.T) {
	prompt := messages.Prompt{Tokens: count(0, 17)}
	donor := start(t, 64)
	donor.run(prompt)
	for name, fault := range map[string]struct {
		change func([]byte) []byte
		tokens int
	}{
		"damaged":    {func(data []byte) []byte { data[len(data)-5] ^= 1; return data }, 12},
		"cut short":  {func(data []byte) []byte { return data[:len(data)-blockBytes-100] }, 8},
		"no listing": {func(data []byte) []byte { return data[:10] }, 0},
	} {
		r := start(t, 64)
		tokens, err := r.Import(t.Context(), donor.exporting(fault.change), prompt, "model")
		require.Error(t, err, name)
		require.Equal(t, fault.tokens, tokens, name)
		require.Equal(t, fault.tokens, r.hit(prompt), name)
	}
}

func TestOnlyTheSameBitsAreImported(t *testing.T) {
	prompt := messages.Prompt{Tokens: count(0, 17)}
	donor := start(t, 64, func(c *actors.Config) { c.Kernels = asm.Go })
	donor.run(prompt)
	others := map[string]func(*actors.Config){
		"type":       func(c *actors.Config) { c.Kernels, c.Type = asm.Go, asm.BF16 },
		"block size": func(c *actors.Config) { c.Kernels, c.BlockSize = asm.Go, 8 },
		"identity":   func(c *actors.Config) { c.Kernels, c.Identity = asm.Go, "another" },
	}
	if len(asm.Available()) > 1 {
		others["tier"] = func(*actors.Config) {}
	}
	for name, other := range others {
		r := start(t, 64, other)
		for _, identity := range []string{"model", "another"} {
			_, err := r.Import(t.Context(), donor.exporting(bytes.Clone), prompt, identity)
			require.ErrorContains(t, err, "identity", name)
		}
		require.Zero(t, r.explain(prompt), name)
	}
}

func TestAnImportEndsWithItsContextThoughTheSourceHangs(t *testing.T) {
	prompt := messages.Prompt{Tokens: count(0, 17)}
	donor, r := start(t, 64), start(t, 64)
	donor.run(prompt)
	var data bytes.Buffer
	require.NoError(t, donor.Export(t.Context(), &data, prompt, 0, "model"))

	ctx, cancel := context.WithCancel(t.Context())
	reader, writer := io.Pipe()
	go func() {
		_, _ = writer.Write(data.Bytes()[:data.Len()-100])
		cancel()
	}()
	source := func(context.Context, messages.Prompt, int) (io.ReadCloser, error) { return reader, nil }
	tokens, err := r.Import(ctx, source, prompt, "model")
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 12, tokens)
	r.requireBlocks(0, 3)
}

func TestAnExportHoldsNoBlock(t *testing.T) {
	prompt := messages.Prompt{Tokens: count(0, 17)}
	r := start(t, 5)
	r.run(prompt).Close()
	takeAllMemory := writerFunc(func(listing []byte) (int, error) {
		r.fill(count(100, 20)...)
		return len(listing), nil
	})
	err := r.Export(t.Context(), takeAllMemory, prompt, 0, "model")
	require.ErrorContains(t, err, "evicted")
	r.requireBlocks(5, 0)
}

// prefixCounts counts how often each prefix is held.
type prefixCounts struct {
	sync.Mutex
	held map[messages.PrefixEvent]int
}

func (r *rig) watch() *prefixCounts {
	w := &prefixCounts{held: map[messages.PrefixEvent]int{}}
	require.NoError(r.t, r.WatchPrefixes(r.t.Context(), func(e messages.PrefixEvent) {
		w.Lock()
		defer w.Unlock()
		key := messages.PrefixEvent{Digest: e.Digest, Tokens: e.Tokens}
		w.held[key] += map[bool]int{true: 1, false: -1}[e.Gained]
		maps.DeleteFunc(w.held, func(_ messages.PrefixEvent, times int) bool { return times == 0 })
	}))
	return w
}

// await waits until just the whole blocks of a prompt are held, each some times.
func (w *prefixCounts) await(r *rig, tokens []int32, times int) {
	r.t.Helper()
	digests, err := r.PrefixDigests(messages.Prompt{Tokens: tokens})
	require.NoError(r.t, err)
	require.Len(r.t, digests, len(tokens)/blockSize)
	want := map[messages.PrefixEvent]int{}
	for i, digest := range digests {
		want[messages.PrefixEvent{Digest: digest, Tokens: (i + 1) * blockSize}] = times
	}
	eventually(r.t, "the watcher agrees", func() bool {
		w.Lock()
		defer w.Unlock()
		return maps.Equal(want, w.held)
	})
}

func TestAWatcherFollowsMemoryAndTheFolder(t *testing.T) {
	dir := t.TempDir()
	leave(t, messages.Prompt{Tokens: count(0, 10)}, inFolder(dir))
	r := start(t, 64, inFolder(dir))
	w := r.watch()
	w.await(r, count(0, 10), 1)
	r.fill(count(0, 18)...).Close()
	w.await(r, count(0, 18), 2)
	w = r.watch()
	w.await(r, count(0, 18), 2)
	r.requireBlocks(0, 5)
	require.NoError(t, r.Forget(t.Context()))
	w.await(r, count(0, 18), 1)
	require.NoError(t, r.PurgeAll(t.Context()))
	w.await(r, nil, 0)
}

func TestValuablePrefixesMoveWithTheirKeysAndEnds(t *testing.T) {
	for name, layers := range mixtures {
		keyed := func(tokens []int32) messages.Prompt {
			p := byTens(tokens)
			p.Salt, p.Keys = "salt", []messages.Key{{From: 1, To: 3, Key: "2:a"}, {From: 2, To: 3, Key: "b"}}
			return p
		}
		donor, r := start(t, 200, layers), start(t, 200, layers)
		donor.run(keyed(count(0, 23))).Close()
		prompts, err := donor.ValuablePrefixes(t.Context(), 100, 1<<30)
		require.NoError(t, err)
		for _, prompt := range prompts {
			r.pull(donor, prompt)
		}
		next := keyed(count(0, 29))
		require.Positive(t, donor.explain(next), name)
		require.Equal(t, donor.explain(next), r.hit(next), name)
	}
}

func TestSharedPrefixesAreWorthMostAndThenRecentOnes(t *testing.T) {
	r := start(t, 200)
	for i := range 3 {
		r.fill(append(count(0, 8), count(100*(i+1), 4)...)...).Close()
	}
	for _, first := range []int{1000, 2000} {
		r.fill(count(first, 8)...).Close()
		r.requireBlocks(0, 5+first/500)
	}
	starts := func(most, blocks int) (tokens [][]int32) {
		prompts, err := r.ValuablePrefixes(t.Context(), most, int64(blocks)*blockBytes)
		require.NoError(t, err)
		for _, prompt := range prompts {
			tokens = append(tokens, prompt.Tokens[:len(prompt.Tokens)-1])
		}
		return tokens
	}
	require.Equal(t, [][]int32{count(0, 8), count(2000, 8), count(1000, 8)}, starts(3, 100))
	require.Equal(t, [][]int32{count(0, 8), count(2000, 8), append(count(0, 8), count(300, 4)...)}, starts(100, 5))
}
