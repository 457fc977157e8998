package attention

import "math"

// diversity returns, for each block and each key of a sequence's range, minus the key's summed
// cosine similarity to the block's keys. Similarities below the mean count as 0.
func (r reference) diversity(s int) []float64 {
	size := r.Diversity.size(s)
	out := make([]float64, size/r.blockSize*size)
	for g := range r.kvHeads {
		units := r.unitKeys(s, g)
		for a := range units {
			row, mean := cosinesTo(units, a)
			for b, cosine := range row {
				if cosine < mean {
					cosine = 0
				}
				out[a/r.blockSize*size+b] -= cosine / float64(r.kvHeads)
			}
		}
	}
	return out
}

// unitKeys returns the range's keys, scaled to length 1.
func (r reference) unitKeys(s, g int) [][]float64 {
	units := make([][]float64, r.Diversity.size(s))
	for a := range units {
		key := r.cached(r.KeyCache, s, r.Diversity.Start+a, g).get()
		length := math.Sqrt(innerProduct(key, key) + 0x1p-23)
		for d := range key {
			key[d] /= length
		}
		units[a] = key
	}
	return units
}

// cosinesTo compares key a with every key. Its own entry is 0.
func cosinesTo(units [][]float64, a int) (row []float64, mean float64) {
	row = make([]float64, len(units))
	for b := range row {
		if b != a {
			row[b] = innerProduct(units[a], units[b])
		}
	}
	return row, totalOf(row) / float64(len(row))
}
