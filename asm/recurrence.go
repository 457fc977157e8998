package asm

import "math"

// lengthEpsilon keeps a vector of zeros from being divided by zero.
const lengthEpsilon = 1e-6

// DeltaRule advances one head of the gated delta rule by one token. Its state
// is a matrix [len(query)][len(out)]. With q and k scaled to unit length:
//
//	S    = decay · old
//	next = S + beta · k (value − Sᵀk)ᵀ
//	out  = nextᵀq / √len(q)
//
// Next and old may be the same slice.
func (k Kernels) DeltaRule(out, next, old, query, key, value []float32, decay, beta float32) {
	rows, columns := len(query), len(out)
	if rows == 0 {
		panic("asm: the delta rule needs a key")
	}
	query, key = read(query, rows), read(key, rows)
	// The lengths go into the factors, which saves normalized copies.
	perLength := func(x []float32) float32 { return float32(1 / math.Sqrt(float64(k.dot(x, x)+lengthEpsilon))) }
	perKey := perLength(key)
	k.delta(&deltaStep{
		out: written(out), next: written(read(next, rows*columns)), old: read(old, rows*columns),
		query: query, key: key, value: read(value, columns),
		decay: decay, recall: decay * perKey, rate: beta * perKey, recalls: true,
		gain: perLength(query) / float32(math.Sqrt(float64(rows))),
	})
}

// SelectiveScan advances one head of Mamba-2's scan by one token. Its state is a matrix [len(b)][len(out)]:
//
//	next = decay · old + step · b xᵀ
//	out  = nextᵀc
//
// That is the delta rule without its recall. Next and old may be the same slice.
func (k Kernels) SelectiveScan(out, next, old, x, b, c []float32, decay, step float32) {
	rows, columns := len(b), len(out)
	if rows == 0 {
		panic("asm: the scan needs a state")
	}
	k.delta(&deltaStep{
		out: written(out), next: written(read(next, rows*columns)), old: read(old, rows*columns),
		query: read(c, rows), key: read(b, rows), value: read(x, columns),
		decay: decay, rate: step, gain: 1,
	})
}

// deltaStep holds the arguments of deltaGo.
type deltaStep struct {
	out, next, old, query, key, value []float32
	decay, recall, rate, gain         float32
	recalls                           bool // without it Sᵀk counts as 0
}

// deltaGo makes two passes over each column of the state. The first computes Sᵀk, and
// the second updates the column and multiplies it by the query.
func deltaGo(d *deltaStep) {
	columns := len(d.out)
	for c := range columns {
		var held, answer float32
		for r := 0; d.recalls && r < len(d.key); r++ {
			held += d.key[r] * d.old[r*columns+c]
		}
		correction := d.rate * (d.value[c] - d.recall*held)
		for r, key := range d.key {
			cell := d.decay*d.old[r*columns+c] + key*correction
			d.next[r*columns+c] = cell
			answer += d.query[r] * cell
		}
		d.out[c] = d.gain * answer
	}
}
