package llm

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

// likeLanguage returns logits whose probabilities fall as a power of their rank.
func likeLanguage(rng *rand.Rand, tokens int) []float32 {
	logits := make([]float32, tokens)
	for rank, id := range rng.Perm(tokens) {
		logits[id] = float32(20 - 1.5*math.Log(float64(1+rank)))
	}
	return logits
}

var usualSampling = map[string]Sampling{
	"greedy":      {},
	"temperature": {Temperature: 0.8},
	"top-p":       {Temperature: 1, TopP: 0.95},
	"min-p":       {Temperature: 1, MinP: 0.02},
	"all":         {Temperature: 0.7, TopK: 40, TopP: 0.95, MinP: 0.01},
	"all, last":   {Temperature: 0.7, TopK: 40, TopP: 0.9, MinP: 0.05, TemperatureLast: true},
}

// naiveDraw sorts the whole vocabulary in float64.
func naiveDraw(s Sampling, logits []float32, number float64) int {
	weight := func(id int, temperature float64) float64 { return math.Exp(float64(logits[id]-20) / temperature) }
	upTo := func(ids []int, temperature, share float64) []int {
		sums := []float64{0}
		for i, id := range ids {
			sums = append(sums, sums[i]+weight(id, temperature))
		}
		n, _ := slices.BinarySearch(sums, share*sums[len(ids)])
		return ids[:n]
	}
	ids, first := rand.Perm(len(logits)), s.Temperature
	slices.SortFunc(ids, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
	if s.TemperatureLast {
		first = 1
	}
	ids = upTo(ids[:cmp.Or(s.TopK, len(ids))], first, cmp.Or(s.TopP, 1))
	ids = slices.DeleteFunc(ids, func(id int) bool { return weight(id, first) < s.MinP })
	if s.TopK == 0 && s.TopP == 0 {
		slices.Sort(ids)
	}
	ids = upTo(ids, s.Temperature, number)
	return ids[len(ids)-1]
}

func TestDrawsFromALargeVocabularyAreThoseOfSortingItAll(t *testing.T) {
	kernels, err := asm.Select(asm.Auto)
	require.NoError(t, err)
	rng, s := rand.New(rand.NewPCG(1, 2)), sampler{kernels: kernels}
	logits := likeLanguage(rng, 2000)
	numbers := []float64{0.01, 0.2, 0.45, 0.6, 0.77, 0.9, 0.97, 0.999}
	for name, sampling := range usualSampling {
		for i := 0; i < len(numbers) && sampling.Temperature > 0; i++ {
			got := s.draw(&choice{Sampling: sampling}, logits, 20, numbers[i])
			require.EqualValues(t, naiveDraw(sampling, logits, numbers[i]), got, "%s at %v", name, numbers[i])
		}
	}
}

// BenchmarkSampling chooses one token of 150,000.
func BenchmarkSampling(b *testing.B) {
	kernels, err := asm.Select(asm.Auto)
	require.NoError(b, err)
	logits, s := likeLanguage(rand.New(rand.NewPCG(1, 2)), 150_000), sampler{kernels: kernels}
	for name, sampling := range usualSampling {
		b.Run(name, func(b *testing.B) {
			for c := (choice{Sampling: sampling}); b.Loop(); c.seed++ {
				_, err := s.sample(&c, logits, nil, nil)
				require.NoError(b, err)
			}
		})
	}
}

func TestAGuessFromLogitsThatAreNotFiniteHasNoChance(t *testing.T) {
	for _, tier := range []asm.Tier{asm.Go, asm.Auto} {
		kernels, err := asm.Select(tier)
		require.NoError(t, err)
		s := sampler{kernels: kernels}
		for name, sampling := range usualSampling {
			for _, bad := range []float64{math.NaN(), math.Inf(1)} {
				for _, at := range []int{0, 50, 99} {
					logits := likeLanguage(rand.New(rand.NewPCG(1, 2)), 100)
					logits[at] = float32(bad)
					_, chance := s.guess(&choice{Sampling: sampling}, logits, nil, nil, 0)
					require.Zero(t, chance, "%s with %v at %d on %s", name, bad, at, tier)
				}
			}
		}
	}
}

func TestDrawsAtTheEdgesOfTheFilters(t *testing.T) {
	kernels, err := asm.Select(asm.Auto)
	require.NoError(t, err)
	s := sampler{kernels: kernels}
	// Three tokens tie for the highest logit, one is far below them, and the rest are banned.
	logits := slices.Repeat([]float32{float32(math.Inf(-1))}, 100)
	logits[10], logits[40], logits[70], logits[99] = 3, 3, 3, -200
	for name, c := range map[string]struct {
		Sampling
		first, last int32
	}{
		"no filter":                {Sampling{Temperature: 1}, 10, 70},
		"top-k cuts a tie":         {Sampling{Temperature: 1, TopK: 2}, 10, 40},
		"top-k beyond the allowed": {Sampling{Temperature: 1, TopK: 50}, 10, 70},
		"tiny top-p":               {Sampling{Temperature: 1, TopP: 1e-300}, 10, 10},
		"top-p just below 1":       {Sampling{Temperature: 1, TopP: math.Nextafter(1, 0)}, 10, 70},
		"min-p of 1":               {Sampling{Temperature: 100, MinP: 1}, 10, 70},
		"coldest, last":            {Sampling{Temperature: coldest, MinP: 1e-300, TemperatureLast: true}, 10, 70},
	} {
		require.Equal(t, c.first, s.draw(&choice{Sampling: c.Sampling}, logits, 3, 0), name)
		require.Equal(t, c.last, s.draw(&choice{Sampling: c.Sampling}, logits, 3, math.Nextafter(1, 0)), name)
	}
}
