package soak

import (
	"fmt"
	"hash/maphash"
	"math"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/internal/naive"
)

var bitsSeed = maphash.MakeSeed()

// compareBits checks that a token with the same past has always had the same
// output, whoever computed it and however its past was batched or cached.
func (u *user) compareBits(layer int, members []*sequence, growths []naive.Growth, output []float32) error {
	type key struct {
		layer int
		token uint64
	}
	rows := 0
	for _, g := range growths {
		rows += g.New
	}
	width := len(output) / rows
	for i, g := range growths {
		for index := g.Len() - g.New; index < g.Len(); index, output = index+1, output[width:] {
			if members[i].edited || u.lossy() && !members[i].exact {
				continue
			}
			var hash maphash.Hash
			hash.SetSeed(bitsSeed)
			for _, x := range output[:width] {
				maphash.WriteComparable(&hash, math.Float32bits(x))
			}
			if before, seen := u.bits.LoadOrStore(key{layer, g.Fingerprint(index)}, hash.Sum64()); before != hash.Sum64() {
				return fmt.Errorf("layer %d gives token %d of %v other bits than before", layer, index, members[i])
			} else if seen {
				u.events["same bits"]++
			}
		}
	}
	return nil
}

// checkInsight checks the scores and the diversity of a step's first input.
func (u *user) checkInsight(step stepper, layer int, s *sequence, input actors.Input) error {
	l := u.config.Layers[layer]
	if input.Scored == 0 || len(l.State) > 0 {
		return nil
	}
	u.did("scores", layer)
	scores, err := step.Scores(layer, 0)
	if err != nil {
		return err
	}
	total, all := 0.0, float64(l.Heads*min(input.Scored, len(input.Tokens)))
	for _, weight := range scores.Weights {
		total += float64(weight)
	}
	if !(total < all+1e-3 && (total > all-1e-3 || len(l.Sinks) > 0)) { // A sink has the rest.
		return fmt.Errorf("the scores of layer %d add up to %v, and should to %v", layer, total, all)
	}

	size := 2 * u.config.BlockSize
	if l.Window > 0 || s.edited || u.lossy() || s.model.Len() < size {
		return nil
	}
	u.did("diversity", layer)
	rows, err := step.Diversity(layer, 0, 0, size)
	if flat := slices.Concat(rows...); err == nil && (len(flat) != 2*size || slices.ContainsFunc(flat, func(x float32) bool { return math.IsNaN(float64(x)) })) {
		return fmt.Errorf("the diversity of two blocks in layer %d is %v", layer, rows)
	}
	return err
}
