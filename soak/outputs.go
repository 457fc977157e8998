package soak

import (
	"fmt"
	"hash/maphash"
	"math"
	"slices"

	"github.com/quire/quire/internal/naive"
)

var bitsSeed = maphash.MakeSeed()

// compareBits checks that a token with the same prefix always gets the same output
// bits, whoever computed it and however the prefix was batched or cached.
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
		for index := g.Len() - g.New; index < g.Len(); index++ {
			row := output[:width]
			output = output[width:]
			if members[i].edited || u.lossy() && !members[i].exact {
				continue
			}
			var hash maphash.Hash
			hash.SetSeed(bitsSeed)
			for _, x := range row {
				maphash.WriteComparable(&hash, math.Float32bits(x))
			}
			before, seen := u.bits.LoadOrStore(key{layer, g.Fingerprint(index)}, hash.Sum64())
			if before != hash.Sum64() {
				return fmt.Errorf("layer %d gives token %d of %v other bits than before", layer, index, members[i])
			} else if seen {
				u.events["same bits"]++
			}
		}
	}
	return nil
}

// checkScores checks the scores and the diversity of a step's first input.
func (u *user) checkScores(step stepper, layer int, in input) error {
	l := u.config.Layers[layer]
	if in.Scored == 0 || len(l.State) > 0 || l.SharesKV != nil {
		return nil
	}
	u.did("scores", layer)
	scores, err := step.Scores(layer, 0)
	if err != nil {
		return err
	}
	var total float64
	all := float64(l.Heads * min(in.Scored, len(in.Tokens)))
	for _, weight := range scores.Weights {
		total += float64(weight)
	}
	if !(total < all+1e-3 && (total > all-1e-3 || len(l.Sinks) > 0)) { // A sink has the rest.
		return fmt.Errorf("the scores of layer %d add up to %v, and should to %v", layer, total, all)
	}

	size := 2 * u.config.BlockSize
	if naive.Windowed(l) || in.to.edited || u.lossy() || in.to.model.Len() < size {
		return nil
	}
	u.did("diversity", layer)
	rows, err := step.Diversity(layer, 0, 0, size)
	isNaN := func(x float32) bool { return math.IsNaN(float64(x)) }
	if flat := slices.Concat(rows...); err == nil && (len(flat) != 2*size || slices.ContainsFunc(flat, isNaN)) {
		return fmt.Errorf("the diversity of two blocks in layer %d is %v", layer, rows)
	}
	return err
}
