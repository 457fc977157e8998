package attention

import "github.com/quire/quire/asm"

// transform is what happens to a row's scores between their products and the softmax: a soft cap,
// and then ALiBi's bias. It is a worker's, and knows the current segment.
type transform struct {
	softCap   float32
	alibi     bool
	origin    int // subtracted from positions, to keep them exact as floats
	positions [asm.Segment]float32
	bias      [asm.Segment]float32
}

func (t *transform) enter(c *Call) { t.softCap, t.alibi = c.SoftCap, len(c.Slopes) > 0 }

// add notes the positions of some keys, which may be the segment's first.
func (t *transform) add(keys interval, position int, first bool) {
	if first {
		t.origin = position
	}
	for i := 0; t.alibi && i < keys.to-keys.from; i++ {
		t.positions[keys.from+i] = float32(position + i - t.origin)
	}
}

func (t *transform) on() bool { return t.softCap > 0 || t.alibi }

// apply transforms a row's scores for some keys.
func (t *transform) apply(k asm.Kernels, scores []float32, keys interval, row view) {
	scores = scores[keys.from:keys.to]
	if t.softCap > 0 {
		k.SoftCap(scores, t.softCap)
	}
	if t.alibi {
		bias := t.bias[keys.from:keys.to]
		k.Affine(bias, t.positions[keys.from:], 1, float32(t.origin-row.position))
		k.Scale(bias, bias, row.slope)
		k.Add(scores, bias)
	}
}
