package eviction

import (
	"errors"
	"fmt"
	"slices"
)

// The policies here act under pressure. Each picks one sequence, the oldest on a
// tie, which loses its first candidate block.

// FIFO picks the sequence with the most blocks.
type FIFO struct{}

// Victims implements Policy.
func (FIFO) Victims(c Choice) []Victim {
	return cheapest(c, func(z Zone) (float64, bool) { return -float64(z.Held), true })
}

// Check refuses a budget.
func (FIFO) Check(c Config) error { return underPressure(c) }

func (FIFO) String() string { return "fifo" }

// Score picks the sequence whose first block has had the least attention. If none
// has been scored it is FIFO.
type Score struct{}

// Victims implements Policy.
func (Score) Victims(c Choice) []Victim {
	victims := cheapest(c, func(z Zone) (float64, bool) {
		return z.Blocks[0].sum(), slices.Max(z.Blocks[0].Queries) > 0
	})
	if victims == nil {
		return FIFO{}.Victims(c)
	}
	return victims
}

// Check refuses a budget.
func (Score) Check(c Config) error { return underPressure(c) }

func (Score) String() string { return "score" }

// AdaptiveRKV gates each sequence's candidates: it takes blocks by falling score until they have Mass
// of the total. A sequence whose first block is gated is exempt. Of the others it picks the one whose
// first block is most similar to its gated blocks. If all are exempt, it acts as Score.
type AdaptiveRKV struct {
	Mass float64
	// Skip is the number of leading blocks left out of the gate, like OpenVINO's start size.
	// Above 0 the first block is thus never gated or compared, and all sequences tie.
	Skip int
}

// Victims implements Policy.
func (p AdaptiveRKV) Victims(c Choice) []Victim {
	victims := cheapest(c, func(z Zone) (float64, bool) {
		gated, _ := gate(z.Blocks[min(p.Skip, len(z.Blocks)):], p.Mass, len(z.Blocks))
		switch {
		case len(gated) == 0 || p.Skip == 0 && slices.Contains(gated, 0):
			return 0, false
		case p.Skip > 0:
			return 0, true
		}
		return z.mean(z.Diversity(1)[0], gated), true
	})
	if victims == nil {
		return Score{}.Victims(c)
	}
	return victims
}

// Check refuses a budget, and settings out of range.
func (p AdaptiveRKV) Check(c Config) error {
	if p.Skip < 0 {
		return fmt.Errorf("it cannot skip %d blocks", p.Skip)
	}
	return errors.Join(underPressure(c), checkMass(p.Mass))
}

func (AdaptiveRKV) String() string { return "adaptive-rkv" }

// cheapest returns the first candidate of the sequence that costs least, among those that have a cost.
func cheapest(c Choice, cost func(Zone) (float64, bool)) (victims []Victim) {
	var lowest float64
	for i, z := range c.Zones {
		if x, ok := cost(z); ok && (victims == nil || x < lowest) {
			victims, lowest = []Victim{{Zone: i}}, x
		}
	}
	return victims
}

func underPressure(c Config) error {
	if c.Max > 0 {
		return errors.New("it acts under pressure, and takes no max")
	}
	return nil
}
