package actors_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

func byTens(tokens []int32, boundaries ...int) messages.Prompt {
	return messages.Prompt{Tokens: tokens, Granularity: messages.Granularity{Multiple: 10, Boundaries: boundaries}}
}

// hit returns what a prompt reuses, after checking that content and that Explain gave the same count.
func (r *rig) hit(prompt messages.Prompt) int {
	r.t.Helper()
	reuse, err := r.Explain(r.t.Context(), prompt)
	require.NoError(r.t, err)
	s := r.openPrompt(prompt)
	defer s.Close()
	s.check()
	require.Equal(r.t, reuse.Tokens, s.Reused())
	return s.Reused()
}

func TestAHitEndsOnlyWhereTheGranularityAllows(t *testing.T) {
	for _, source := range []string{"memory", "folder"} {
		t.Run(source, func(t *testing.T) {
			dir := t.TempDir()
			first := start(t, 64, inFolder(dir))
			s := first.run(byTens(count(0, 26)))
			s.add(count(26, 11)...)
			s.Close()
			if source == "folder" {
				require.NoError(t, first.Close())
			}
			hit := func(prompt messages.Prompt) int {
				if source == "folder" {
					r := start(t, 64, inFolder(dir))
					defer r.Close() //nolint:errcheck // Its cleanup checks that.
					return r.hit(prompt)
				}
				return first.hit(prompt)
			}
			guess := func(right int) []int32 { return append(count(0, right), 99, 99) }

			for right, want := range map[int]int{9: 0, 10: 10, 19: 10, 25: 20, 26: 26, 29: 26, 36: 30, 37: 37} {
				require.Equal(t, want, hit(byTens(guess(right))), "with %d tokens right", right)
			}
			require.Equal(t, 13, hit(byTens(guess(16), 13, 17)))
			keyed := byTens(guess(18))
			keyed.Granularity.ExactFrom = 15
			require.Equal(t, 18, hit(keyed))
			require.Equal(t, 25, hit(byTens(count(0, 26))), "the same prompt again")
		})
	}
}

// Two caches hold secrets that differ at one index. To guesses that never match a whole span
// between two allowed lengths they must look alike, also with the guesses' own traces in them.
func TestAPartlyRightGuessLooksLikeAWrongOne(t *testing.T) {
	for name, layers := range map[string]func(*actors.Config){
		"full": withRoPE, "window": windowed(6, false), "hybrid": hybrid,
	} {
		t.Run(name, func(t *testing.T) {
			observe := func(secret int32) (seen []any) {
				dir := t.TempDir()
				r := start(t, 4000, layers, inFolder(dir))
				r.run(byTens(slices.Concat(count(0, 13), []int32{secret}, count(14, 20)), 11)).Close()
				rng := rand.New(rand.NewPCG(1, 2))
				for i := range 60 {
					if i%15 == 14 { // Only the folder remembers.
						require.NoError(t, r.Close())
						r = start(t, 4000, layers, inFolder(dir))
					}
					tokens := append(count(0, 13), rng.Int32N(3))
					prompt := byTens(append(tokens, count(14, rng.IntN(5))...), 11)
					reuse, err := r.Explain(t.Context(), prompt)
					require.NoError(t, err)
					s := r.run(prompt)
					s.Close()
					seen = append(seen, reuse.Tokens, reuse.Matched, s.Reused())
				}
				return seen
			}
			require.Equal(t, observe(77), observe(1))
		})
	}
}

func TestASequenceStoppedWithinItsPromptLeavesNoEnd(t *testing.T) {
	r := start(t, 64)
	s := r.openPrompt(byTens(count(0, 30)))
	s.add(count(0, 17)...)
	s.Close()
	require.Equal(t, 10, r.hit(byTens(count(0, 19))))
}

func TestAnEndGoesWithItsBlock(t *testing.T) {
	r := start(t, 64)
	r.run(byTens(count(0, 30)))
	r.run(byTens(count(0, 15))).Close()
	require.Equal(t, 15, r.hit(byTens(count(0, 18))))
	require.NoError(t, r.Forget(t.Context()))
	require.Equal(t, 10, r.hit(byTens(count(0, 18))), "though a running sequence still has those tokens")
}

func TestBadGranularitiesAreRefused(t *testing.T) {
	r := start(t, 8)
	for _, g := range []messages.Granularity{{Multiple: -1}, {ExactFrom: -1}, {Multiple: 4, Boundaries: []int{3, 2}}} {
		require.ErrorContains(t, errorOf(r.Open(t.Context(), messages.Prompt{Granularity: g})), "granularity")
	}
}

func TestAnEndLeftAsAGuessDoesNotShowThatAnotherPromptWentOn(t *testing.T) {
	r := start(t, 64)
	coarse := func(tokens ...int32) messages.Prompt {
		prompt := messages.Prompt{Tokens: slices.Concat(count(0, 9), tokens)}
		prompt.Granularity.Multiple = 32
		return prompt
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
