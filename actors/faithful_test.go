package actors_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

func TestASequenceOfAnotherIdentityIsNeverPublished(t *testing.T) {
	saved := start(t, 64, hybrid).fill(count(0, 17)...)
	var file bytes.Buffer
	require.NoError(t, saved.Save(t.Context(), &file, "other"))

	dir := t.TempDir()
	r := start(t, 64, hybrid, inFolder(dir))
	restored, err := r.Restore(t.Context(), &file, "other")
	require.NoError(t, err)
	s := &tracked{restored, r, saved.model}
	s.add(count(17, 20)...)
	s.fork().Close()
	s.Close()
	r.requireBlocks(0, 0)
	require.NoError(t, r.Close())
	paths, _ := filesIn(t, dir)
	require.Empty(t, paths)
}

func TestASequenceOfOtherKernelsIsNeverPublished(t *testing.T) {
	if len(asm.Available()) < 2 {
		t.Skip("there is only one kernel tier")
	}
	saved := start(t, 64, func(c *actors.Config) { c.Kernels = asm.Go }).fill(count(0, 17)...)
	r := start(t, 64)
	r.restore(bytes.NewReader(saved.save()), saved.model).Close()
	r.requireBlocks(0, 0)
}

func TestAFileOfOtherAttentionIsRefused(t *testing.T) {
	file := start(t, 64, withRoPE).fill(0, 1, 2).save()
	for refusal, change := range map[string]func(*messages.Layer){
		"another RoPE than":  func(l *messages.Layer) { l.RoPE = &messages.RoPE{Frequencies: []float64{1, 2, 3}} },
		"with another RoPE":  func(l *messages.Layer) { l.RoPE = &messages.RoPE{Frequencies: l.RoPE.Frequencies, Interleaved: true} },
		"another scale":      func(l *messages.Layer) { l.Scale = 0.1 },
		"other sinks":        func(l *messages.Layer) { l.Sinks = []float32{0, 0} },
		"other ALiBi slopes": func(l *messages.Layer) { l.Slopes = []float32{1, 1} },
	} {
		r := start(t, 64, withRoPE, func(c *actors.Config) { change(&c.Layers[1]) })
		require.ErrorContains(t, errorOf(r.Restore(t.Context(), bytes.NewReader(file), "model")), refusal)
		r.requireBlocks(0, 0)
	}
	spelled := start(t, 64, withRoPE, func(c *actors.Config) { c.Layers[0].Scale = float32(1 / math.Sqrt(8)) })
	require.NoError(t, errorOf(spelled.Restore(t.Context(), bytes.NewReader(file), "model")), "that is the default scale")
}

func TestNumbersThatAreNotFiniteAreNeverCommitted(t *testing.T) {
	r := start(t, 64)
	s := r.fill(0, 1, 2)
	for refusal, number := range map[string]float32{
		"70000, which is not finite in f16: use the cache type bf16 or f32": 7e4,
		"NaN, which is not finite": float32(math.NaN()),
	} {
		step := r.begin(s.with(3))
		r.attend(step, s.with(3))
		zeros, key := messages.Rows{Data: make([]float32, 16)}, messages.Rows{Data: make([]float32, 16)}
		key.Data[11] = number
		err := step.Attend(1, zeros, key, zeros, messages.Rows{Data: make([]float32, 16)})
		require.EqualError(t, err, "layer 1, input 0: the key of row 0 has the number "+refusal)
		require.ErrorContains(t, step.Commit(), "layer 1 was not computed")
		s.check()
	}
}

func TestStateThatIsNotFiniteIsNeverCommitted(t *testing.T) {
	for refusal, c := range map[string]struct {
		precision messages.Precision
		number    float32
	}{
		"layer 0, input 0: tensor 0 of the state after 1 tokens has the number NaN": {messages.Float32, float32(math.NaN())},
		"not finite in f16: use a wider Precision":                                  {messages.Float16, 1e5},
	} {
		r := start(t, 64, func(config *actors.Config) {
			config.Layers = []messages.Layer{{State: []messages.Tensor{{Shape: []int{5}, Precision: c.precision}}}}
		})
		step := r.begin(r.openPrompt(messages.Prompt{}).with(1))
		require.NoError(t, step.Recur(0, 1, func(_, _ int, s *messages.State) {
			copy(s.Kept[0].Tensors[0], []float32{0, 0, c.number, 0, 0})
		}))
		require.ErrorContains(t, step.Commit(), refusal)
		r.requireBlocks(0, 0)
	}
}

var oldestFirst = policyFunc(func(c eviction.Choice) (victims []eviction.Victim) {
	for i := range c.Count {
		victims = append(victims, eviction.Victim{Block: i})
	}
	return victims
})

func fifoBudget(c *actors.Config) {
	withRoPE(c)
	c.Eviction = eviction.Config{Policy: oldestFirst, Start: 4, Recent: 4, Max: 16}
}

func TestABudgetWaitsForThePromptsEndAcrossSavingAndSuspending(t *testing.T) {
	for _, saves := range []bool{true, false} {
		r, prompt := start(t, 200, fifoBudget), count(0, 60)
		s := r.openPrompt(messages.Prompt{Tokens: prompt})
		s.add(prompt[:30]...)
		if saves {
			s = r.restore(bytes.NewReader(s.save()), s.model)
		} else {
			suspended, err := s.Suspend(t.Context())
			require.NoError(t, err)
			resumed, err := r.Resume(t.Context(), suspended)
			require.NoError(t, err)
			s = &tracked{resumed, r, s.model.First(resumed.Reused())}
		}
		s.add(prompt[s.model.Len():50]...)
		require.Equal(t, 50, s.describe().Groups[0].Tokens)
		s.add(prompt[50:]...)
		require.Equal(t, 16, s.describe().Groups[0].Tokens)
	}
}

func TestABudgetHoldsAfterEveryEdit(t *testing.T) {
	ctx := t.Context()
	for name, edit := range map[string]func(s, other *tracked) error{
		"truncate": func(s, _ *tracked) error { return errorOf(s.Truncate(ctx, 9)) },
		"remove":   func(s, _ *tracked) error { return errorOf(s.Remove(ctx, 5, 7)) },
		"shift":    func(s, _ *tracked) error { return errorOf(s.Shift(ctx, 5, messages.End, 3)) },
		"divide":   func(s, _ *tracked) error { return errorOf(s.Divide(ctx, 0, messages.End, 2)) },
		"copy":     func(s, other *tracked) error { return errorOf(other.CopyTo(ctx, s.Sequence, 30, messages.End)) },
	} {
		r := start(t, 400, func(c *actors.Config) {
			fifoBudget(c)
			c.Layers = []messages.Layer{{Heads: 1, KeyDim: 8, RoPE: quarterTurns}}
		})
		s, other := r.openPrompt(messages.Prompt{Tokens: count(0, 1000)}), r.run(messages.Prompt{Tokens: count(7, 90), Exact: true})
		s.add(count(0, 30)...)
		require.NoError(t, edit(s, other))
		for range 60 {
			s.appendUnchecked([]int32{1})
			require.LessOrEqual(t, s.describe().Groups[0].Blocks, 16/blockSize+1, name)
		}
	}
}

func TestACopyMayNotOverlapItsTarget(t *testing.T) {
	r := start(t, 64)
	source, target := r.fill(count(0, 20)...), r.fill(count(50, 10)...)
	for _, positions := range [][2]int{{9, 12}, {5, 6}, {0, 1}} {
		require.ErrorIs(t, errorOf(source.CopyTo(t.Context(), target.Sequence, positions[0], positions[1])), messages.ErrOrder)
		target.check()
	}
	require.NoError(t, errorOf(source.CopyTo(t.Context(), target.Sequence, 10, 12)))
}

func TestExplainSaysWhatOpenDelivers(t *testing.T) {
	for name, layers := range mixtures {
		dir, rng, onDisk := t.TempDir(), rand.New(rand.NewPCG(3, 4)), 0
		prompt := func() messages.Prompt {
			p := messages.Prompt{Tokens: append(count(0, rng.IntN(60)), count(100*rng.IntN(3), 1+rng.IntN(9))...)}
			p.Granularity.Multiple = 8 * rng.IntN(2)
			return p
		}
		first := start(t, 400, layers, inFolder(dir))
		for range 20 {
			first.run(prompt()).Close()
		}
		require.NoError(t, first.Close())

		for round := range 25 {
			r := start(t, 6+rng.IntN(40), layers, inFolder(dir))
			r.fill(count(900, 3)...) // It holds some of the memory.
			for range 4 {
				if paths, _ := filesIn(t, dir); round > 10 && len(paths) > 0 && rng.IntN(5) == 0 {
					damage(t, paths[rng.IntN(len(paths))])
				}
				p := prompt()
				reuse, err := r.Explain(t.Context(), p)
				require.NoError(t, err)
				s := r.openPrompt(p)
				require.Equal(t, reuse.Tokens, s.Reused(), "%s, round %d", name, round)
				s.Close()
				onDisk += reuse.OnDisk
			}
			require.NoError(t, r.Close())
		}
		require.Positive(t, onDisk, name)
	}
}

// damage flips a byte of a file's blocks.
func damage(t *testing.T, path string) {
	file, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		return
	}
	require.NoError(t, err)
	file[len(file)-5] ^= 1
	require.NoError(t, os.WriteFile(path, file, 0o600))
}

func TestAnEndLeftAsAGuessDoesNotShowThatAnotherPromptWentOn(t *testing.T) {
	r := start(t, 64)
	coarse := func(tokens ...int32) messages.Prompt {
		return messages.Prompt{Tokens: slices.Concat(count(0, 9), tokens), Granularity: messages.Granularity{Multiple: 32}}
	}
	for _, guess := range []int32{70, 71} {
		r.run(coarse(guess)).Close()
	}
	r.run(coarse(70, 5, 6, 7, 8)).Close()
	right, err := r.Explain(t.Context(), coarse(70, 99, 99))
	require.NoError(t, err)
	wrong, err := r.Explain(t.Context(), coarse(71, 99, 99))
	require.NoError(t, err)
	require.Equal(t, wrong, right)
}

func TestAPurgeRemovesTheModelsFilesOfEveryLayout(t *testing.T) {
	dir := t.TempDir()
	q8 := func(c *actors.Config) { c.Type = asm.Q8 }
	for _, salt := range []string{"a", "b"} {
		leave(t, messages.Prompt{Tokens: count(0, 12), Salt: salt}, inFolder(dir), q8)
	}
	leave(t, messages.Prompt{Tokens: count(0, 8), Salt: "a"}, inFolder(dir), func(c *actors.Config) { c.Identity = "other" })

	r := start(t, 64, inFolder(dir))
	require.NoError(t, r.Purge(t.Context(), "a"))
	paths, _ := filesIn(t, dir)
	require.Len(t, paths, 3+2)
	require.NoError(t, r.PurgeAll(t.Context()))
	paths, _ = filesIn(t, dir)
	require.Len(t, paths, 2, "the other model's stay")
}
