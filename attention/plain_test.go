package attention

import (
	"math"
	"math/cmplx"
	"slices"

	"github.com/quire/quire/asm"
)

// Plain runs a Call in float64, one query at a time. It judges what an Op cannot
// express: holes, positions, shifts and chunked windows.
func Plain(c *Call) error {
	if err := c.Check(); err != nil {
		return err
	}
	var plain asm.Kernels
	row := 0
	for i := range c.Sequences {
		s := &c.Sequences[i]
		for t := range s.New {
			for kvHead := range c.KVHeads {
				head, key := c.head(s, kvHead), slices.Clone(c.key(row+t, kvHead))
				c.rotatePlainly(key, -s.shift(s.Past+t))
				plain.Store(&head, s.Past+t, key, c.value(row+t, kvHead))
			}
		}
		for t := range s.New {
			for h := range c.Heads {
				c.attendOne(s, s.Past+t, h, c.query(row+t, h), c.output(row+t, h))
			}
		}
		row += s.New
	}
	return nil
}

func (c *Call) rotatePlainly(key []float32, positions int) {
	for i, frequency := range c.RoPE.Frequencies {
		x, y := &key[i], &key[i+len(c.RoPE.Frequencies)]
		if c.RoPE.Interleaved {
			x, y = &key[2*i], &key[2*i+1]
		}
		rotated := complex(float64(*x), float64(*y)) * cmplx.Rect(1, frequency*float64(positions))
		*x, *y = float32(real(rotated)), float32(imag(rotated))
	}
}

// sees reports whether a query's window takes in an earlier key, by their positions.
func (c *Call) sees(query, key int) bool {
	switch {
	case c.Window == 0:
		return true
	case c.Chunked:
		return key/c.Window == query/c.Window
	}
	return query-key < c.Window
}

func (c *Call) attendOne(s *Sequence, index, h int, query, output []float32) {
	var scores []float64
	var values [][]float32
	var indices []int
	head, key := c.head(s, h/c.group()), make([]float32, c.KeyDim)
	for run := range s.runs(0, index+1) {
		for i := range run.Count {
			if !c.sees(s.position(index), run.Position+i) {
				continue
			}
			value, score := make([]float32, c.ValueDim), 0.0
			asm.Kernels{}.Load(&head, run.Index+i, key, value)
			c.rotatePlainly(key, run.Shift)
			for d := range query {
				score += float64(c.EffectiveScale()) * float64(query[d]) * float64(key[d])
			}
			if len(c.Slopes) > 0 {
				score += float64(c.Slopes[h]) * float64(run.Position+i-s.position(index))
			}
			scores, values, indices = append(scores, score), append(values, value), append(indices, run.Index+i)
		}
	}

	highest, total, sums := slices.Max(scores), 0.0, make([]float64, len(output))
	for j, value := range values {
		weight := math.Exp(scores[j] - highest)
		total += weight
		for d := range sums {
			sums[d] += weight * float64(value[d])
		}
	}
	for j := 0; s.Scores != nil && index >= s.Past+s.New-s.Scored && j < len(scores); j++ {
		s.Scores[indices[j]] += float32(math.Exp(scores[j]-highest) / total)
	}
	for d := range output {
		output[d] = float32(sums[d] / total)
	}
}
