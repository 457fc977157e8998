package eviction

import (
	"cmp"
	"slices"
)

func (b Block) sum() (sum float64) {
	for _, score := range b.Scores {
		sum += score
	}
	return sum
}

// rank returns the indices of some things by rising key, the earlier first on a tie.
func rank[T any](things []T, key func(T) float64) []int {
	order, keys := make([]int, len(things)), make([]float64, len(things))
	for i, thing := range things {
		order[i], keys[i] = i, key(thing)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(keys[a], keys[b]) })
	return order
}

func lowest(c Choice, score func(Block) float64) []Victim {
	return victims(rank(c.Zones[0].Blocks, score)[:c.Count])
}

// victims names blocks of the only sequence, in order.
func victims(blocks []int) (all []Victim) {
	for _, block := range slices.Sorted(slices.Values(blocks)) {
		all = append(all, Victim{Block: block})
	}
	return all
}

// gate takes up to limit blocks, by falling score, until they have a share of the total.
func gate(blocks []Block, share float64, limit int) (gated, rest []int) {
	total := 0.0
	for _, b := range blocks {
		total += b.sum()
	}
	order := rank(blocks, func(b Block) float64 { return -b.sum() })
	n := 0
	for sum := 0.0; n < min(limit, len(order)) && sum < share*total; n++ {
		sum += blocks[order[n]].sum()
	}
	return order[:n], order[n:]
}

// mean averages a row of diversity over the slots of some blocks.
func (z Zone) mean(row []float32, blocks []int) (sum float64) {
	slots := len(row) / len(z.Blocks)
	for _, block := range blocks {
		for _, x := range row[block*slots:][:slots] {
			sum += float64(x)
		}
	}
	return sum / float64(len(blocks)*slots)
}
