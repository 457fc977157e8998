package attention

import (
	"cmp"
	"slices"
)

// keptByXAttention returns whether, in one query head, new token i may see new token j.
func (r reference) keptByXAttention(s int, queries, keys [][]float64) func(i, j int) bool {
	x := r.XAttention
	if len(queries) <= 1 || len(x.Thresholds) == 0 || x.Thresholds[s] <= 0 || x.Thresholds[s] >= 1 {
		return func(int, int) bool { return true }
	}
	kept := make([][]bool, ceilDiv(len(queries), x.BlockSize))
	for row := range kept {
		kept[row] = keepHeaviest(r.masses(queries, keys, row), float64(x.Thresholds[s]))
	}
	return func(i, j int) bool { return kept[i/x.BlockSize][j/x.BlockSize] }
}

// masses estimates the weight in each square of one row, up to the diagonal.
// Squares are cut into tiles of z × z, whose anti-diagonals stand for them.
func (r reference) masses(queries, keys [][]float64, row int) []float64 {
	n, z := len(queries), r.XAttention.Stride
	tiles := r.XAttention.BlockSize / z // along a square's side
	mass := make([]float64, row+1)
	for a := row * tiles; a < min((row+1)*tiles, ceilDiv(n, z)); a++ {
		logits := make([]float64, a+1)
		for b := range logits {
			for u := range min(z, n-b*z) {
				if i := a*z + z - 1 - u; i < n {
					logits[b] += r.scale() / float64(z) * innerProduct(queries[i], keys[b*z+u])
				}
			}
		}
		for b, w := range exactSoftmax(logits) {
			mass[b/tiles] += w
		}
	}
	return mass
}

// keepHeaviest keeps a row's first and last squares, and then the heaviest until
// it has a share of the mass.
func keepHeaviest(mass []float64, share float64) []bool {
	kept, sum := make([]bool, len(mass)), 0.0
	var others []int
	for j := range mass {
		if j == 0 || j == len(mass)-1 {
			kept[j], sum = true, sum+mass[j]
		} else {
			others = append(others, j)
		}
	}
	slices.SortStableFunc(others, func(a, b int) int { return cmp.Compare(mass[b], mass[a]) })
	goal := share * totalOf(mass)
	for _, j := range others {
		if sum < goal {
			kept[j], sum = true, sum+mass[j]
		}
	}
	return kept
}
