package eviction

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// The policies here keep a sequence to its budget. On a tie the earlier block ranks first.

// Oldest gives up the earliest blocks, which leaves the start and a recent window.
type Oldest struct{}

// Victims implements Policy.
func (Oldest) Victims(c Choice) []Victim { return lowest(c, func(Block) float64 { return 0 }) }

// Check requires a budget.
func (Oldest) Check(c Config) error { return underBudget(c) }

func (Oldest) String() string { return "window" }

// Sum gives up the blocks that have had the least attention, as in H2O.
type Sum struct{}

// Victims implements Policy.
func (Sum) Victims(c Choice) []Victim { return lowest(c, Block.sum) }

// Check requires a budget and scores.
func (Sum) Check(c Config) error { return underScoredBudget(c) }

func (Sum) String() string { return "sum" }

// NormSum divides each token's attention by the queries that could have given it,
// so that old tokens have no advantage.
type NormSum struct{}

// Victims implements Policy.
func (NormSum) Victims(c Choice) []Victim {
	return lowest(c, func(b Block) (sum float64) {
		for slot, score := range b.Scores {
			sum += score / float64(max(b.Queries[slot], 1))
		}
		return sum
	})
}

// Check requires a budget and scores.
func (NormSum) Check(c Config) error { return underScoredBudget(c) }

func (NormSum) String() string { return "norm-sum" }

// RKV is adaptive R-KV. It keeps blocks by falling score until they have Mass of the candidates'
// total score, and fills what is left of the budget with the most diverse of the rest.
type RKV struct{ Mass float64 }

// Victims implements Policy.
func (p RKV) Victims(c Choice) []Victim {
	z := c.Zones[0]
	_, rest := gate(z.Blocks, p.Mass, len(z.Blocks)-c.Count)
	slices.Sort(rest)
	if len(rest) > c.Count {
		rows := z.Diversity(slices.Max(rest) + 1)
		diversity := make([]float64, len(z.Blocks))
		for _, block := range rest {
			diversity[block] = z.mean(rows[block], rest)
		}
		slices.SortStableFunc(rest, func(a, b int) int { return cmp.Compare(diversity[b], diversity[a]) })
	}
	return victims(rest[len(rest)-c.Count:])
}

// Check requires a budget, scores and a mass in range.
func (p RKV) Check(c Config) error { return errors.Join(underScoredBudget(c), checkMass(p.Mass)) }

func (RKV) String() string { return "rkv" }

func underBudget(c Config) error {
	if c.Max == 0 {
		return errors.New("it needs a max")
	}
	return nil
}

func underScoredBudget(c Config) error {
	if c.Scoring.Queries == 0 {
		return errors.New("it needs scores, but no queries are scored")
	}
	return underBudget(c)
}

func checkMass(mass float64) error {
	if !(mass >= 0 && mass <= 1) {
		return fmt.Errorf("the mass is %v, but must be from 0 to 1", mass)
	}
	return nil
}
