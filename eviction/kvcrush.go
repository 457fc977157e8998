package eviction

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
)

// KVCrush spares Config.Spare of another policy's victims, picked as representatives of them all.
//
// A block's signature has a bit for each slot, set if the token's score is in the upper half among
// all candidates. The victims are sorted by their signatures' Hamming distance to an anchor, and
// spared at even intervals. With fewer than Spare victims, none is spared.
type KVCrush struct {
	Of     Policy
	Anchor Anchor
	Seed   uint64 // of a random anchor
}

// Anchor is the signature that KVCrush measures from.
type Anchor string

// The anchors.
const (
	AnchorRandom      Anchor = "random"
	AnchorZeros       Anchor = "zeros"
	AnchorOnes        Anchor = "ones"
	AnchorAlternating Anchor = "alternating" // set in odd slots
	AnchorMean        Anchor = "mean"        // set where most candidates' signatures are
)

var anchors = []Anchor{AnchorRandom, AnchorZeros, AnchorOnes, AnchorAlternating, AnchorMean}

// Victims implements Policy.
func (p KVCrush) Victims(c Choice) []Victim {
	marked := p.Of.Victims(Choice{Zones: c.Zones, Count: c.Count})
	if c.Spare == 0 || len(marked) < c.Spare {
		return marked
	}
	slices.SortFunc(marked, func(a, b Victim) int { return a.Block - b.Block })
	signatures := sign(c.Zones[0].Blocks)
	anchor := p.anchor(signatures)
	order := rank(marked, func(v Victim) (distance float64) {
		for slot, bit := range signatures[v.Block] {
			if bit != anchor[slot] {
				distance++
			}
		}
		return distance
	})

	var lost []int
	for at, interval := 0, len(marked)/c.Spare; at < len(order); at++ {
		if at%interval != 0 || at/interval >= c.Spare {
			lost = append(lost, marked[order[at]].Block)
		}
	}
	return victims(lost)
}

// sign returns each block's signature.
func sign(blocks []Block) [][]bool {
	var scores []float64
	for _, b := range blocks {
		scores = append(scores, b.Scores...)
	}
	bits := make([]bool, len(scores))
	for _, token := range rank(scores, func(score float64) float64 { return -score })[:len(scores)/2] {
		bits[token] = true
	}
	return slices.Collect(slices.Chunk(bits, len(blocks[0].Scores)))
}

func (p KVCrush) anchor(signatures [][]bool) []bool {
	anchor := make([]bool, len(signatures[0]))
	rng := rand.New(rand.NewPCG(p.Seed, 0))
	for slot := range anchor {
		switch p.Anchor {
		case AnchorRandom:
			anchor[slot] = rng.IntN(2) == 1
		case AnchorOnes:
			anchor[slot] = true
		case AnchorAlternating:
			anchor[slot] = slot%2 == 1
		case AnchorMean:
			set := 0
			for _, signature := range signatures {
				if signature[slot] {
					set++
				}
			}
			anchor[slot] = 2*set > len(signatures)
		}
	}
	return anchor
}

// Check requires a budget, scores, an anchor, and a policy to spare the victims of.
func (p KVCrush) Check(c Config) error {
	switch p.Of.(type) {
	case nil:
		return errors.New("it needs a policy whose victims it spares")
	case RKV, *RKV:
		return errors.New("it does not go with rkv, which keeps diverse blocks itself")
	}
	if !slices.Contains(anchors, p.Anchor) {
		return fmt.Errorf("unknown anchor %q: choose from %v", p.Anchor, anchors)
	}
	return errors.Join(underScoredBudget(c), check(p.Of, c))
}

func (KVCrush) String() string { return "kvcrush" }
