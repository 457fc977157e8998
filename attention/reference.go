package attention

import (
	"math"
	"slices"

	"github.com/quire/quire/asm"
)

// Reference runs a call in float64, one query at a time. It is slow, and there
// to judge the fast path by.
func Reference(c *Call) error {
	if err := c.Check(); err != nil {
		return err
	}
	var plain asm.Kernels
	row := 0
	for i := range c.Sequences {
		s := &c.Sequences[i]
		c.store(plain, stretch{sequence: s, row: row, index: s.Past, tokens: s.New})
		for kvHead := range c.KVHeads {
			head := c.head(s, kvHead)
			keys, values := make([][]float32, s.Past+s.New), make([][]float32, s.Past+s.New)
			for j := range keys {
				keys[j], values[j] = make([]float32, c.KeyDim), make([]float32, c.ValueDim)
				plain.Load(&head, j, keys[j], values[j])
			}
			for t := range s.New {
				seen := s.Past + t + 1
				for h := kvHead * c.group(); h < (kvHead+1)*c.group(); h++ {
					attendOne(c.output(row+t, h), c.query(row+t, h), keys[:seen], values[:seen], float64(c.scale()))
				}
			}
		}
		row += s.New
	}
	return nil
}

func attendOne(output, query []float32, keys, values [][]float32, scale float64) {
	weights := make([]float64, len(keys))
	for j, key := range keys {
		for d := range query {
			weights[j] += scale * float64(query[d]) * float64(key[d])
		}
	}
	highest, total := slices.Max(weights), 0.0
	for j := range weights {
		weights[j] = math.Exp(weights[j] - highest)
		total += weights[j]
	}
	for d := range output {
		sum := 0.0
		for j, value := range values {
			sum += weights[j] * float64(value[d])
		}
		output[d] = float32(sum / total)
	}
}
