package attention

import (
	"math"
	"slices"
)

// Reference computes an Op in float64, one query at a time, straight from the
// formulas. It is slow, and is there to judge other implementations by: with the
// fast path it shares only the checks.
func Reference(op *Op) (*Outputs, error) {
	d, err := op.check()
	if err != nil {
		return nil, err
	}
	r := reference{op, d}
	r.rotate()
	for s := range op.PastLens {
		r.store(s)
	}

	out := &Outputs{Output: Tensor{Type: op.Query.Type, Shape: []int{d.tokens, d.heads * d.valueDim}}}
	out.Output.Data = make([]byte, d.tokens*d.heads*d.valueDim*op.Query.Type.Size())
	for s := range op.PastLens {
		if scores := r.attend(s, out.Output); op.Scores {
			out.Scores = appendRounded(out.Scores, scores)
		}
		out.Diversity = appendRounded(out.Diversity, r.diversity(s))
	}
	return out, nil
}

// reference names things as the formulas do: s is a sequence, i one of its new
// tokens, j a position, h a query head and g a KV head.
type reference struct {
	*Op
	dimensions
}

func (r reference) rotate() {
	half := r.keyDim / 2
	for k, block := range r.Rotation.Blocks {
		for slot := range r.blockSize {
			delta := r.Rotation.Deltas[k]
			if len(r.Rotation.Deltas) > len(r.Rotation.Blocks) {
				delta = r.Rotation.Deltas[k*r.blockSize+slot]
			}
			row := r.Rotation.Table[int(delta)*r.keyDim:]
			for g := range r.kvHeads {
				stored := vectorOf(r.KeyCache, r.keyDim, (int(block)*r.kvHeads+g)*r.blockSize+slot)
				key := stored.get()
				for d := range half {
					cos, sin, x, y := float64(row[d]), float64(row[d+half]), key[d], key[d+half]
					key[d], key[d+half] = x*cos-y*sin, x*sin+y*cos
				}
				stored.set(key)
			}
		}
	}
}

func (r reference) store(s int) {
	for i := range r.newTokens(s) {
		j := int(r.PastLens[s]) + i
		for g := range r.kvHeads {
			r.cached(r.KeyCache, s, j, g).set(r.token(r.Key, r.keyDim, s, i, g).get())
			r.cached(r.ValueCache, s, j, g).set(r.token(r.Value, r.valueDim, s, i, g).get())
		}
	}
}

// attend fills in a sequence's rows of the output, and returns its scores.
func (r reference) attend(s int, output Tensor) []float64 {
	past, n := int(r.PastLens[s]), r.newTokens(s)
	scores := make([]float64, past+n)
	for h := range r.heads {
		g := h / (r.heads / r.kvHeads)
		keys, values := r.context(r.KeyCache, s, g), r.context(r.ValueCache, s, g)
		queries := r.queries(s, h)
		kept := r.keptByXAttention(s, queries, keys[past:])
		unmasked := func(i, j int) bool { return kept(i, j) && (len(r.mask(s)) == 0 || r.mask(s)[i*n+j] != 0) }
		for i, query := range queries {
			p := past + i
			var visible []int
			var logits []float64
			for j := range past + n {
				causal := j <= p && (r.SlidingWindow == 0 || j > p-r.SlidingWindow)
				if j < past && causal || j >= past && (causal || r.sameImage(s, i, j-past)) && unmasked(i, j-past) {
					visible = append(visible, j)
					logits = append(logits, r.scale()*innerProduct(query, keys[j])+perHead(r.Slopes, h, 0)*float64(j-p))
				}
			}
			w := exactSoftmax(append(logits, perHead(r.Sinks, h, math.Inf(-1))))

			out := make([]float64, r.valueDim)
			for k, j := range visible {
				for d := range out {
					out[d] += w[k] * values[j][d]
				}
				if a := r.scoreWindow(s); a < 0 || i >= n-a {
					scores[j] += w[k]
				}
			}
			r.token(output, r.valueDim, s, i, h).set(out)
		}
	}
	return scores
}

// sameImage reports whether two new tokens, and all between them, are of type 1.
func (r reference) sameImage(s, i, j int) bool {
	types := r.tokenTypes(s)
	return types != nil && !slices.Contains(types[min(i, j):max(i, j)+1], 0)
}

func (r reference) scale() float64 {
	if r.Scale == 0 {
		return 1 / math.Sqrt(float64(r.keyDim))
	}
	return float64(r.Scale)
}

func (r reference) scoreWindow(s int) int {
	switch len(r.ScoreWindows) {
	case 0:
		return 1
	case 1:
		return int(r.ScoreWindows[0])
	}
	return int(r.ScoreWindows[s])
}

func perHead(option []float32, h int, absent float64) float64 {
	if len(option) == 0 {
		return absent
	}
	return float64(option[h])
}

// token returns one head of a new token.
func (r reference) token(rows Tensor, dim, s, i, head int) storedVector {
	row, heads := int(r.SubsequenceBegins[s])+i, rows.Shape[1]/dim
	return vectorOf(rows, dim, row*heads+head)
}

// cached returns the key or value at a position.
func (r reference) cached(cache Tensor, s, j, g int) storedVector {
	block := int(r.table(s)[j/r.blockSize])
	return vectorOf(cache, cache.Shape[3], (block*r.kvHeads+g)*r.blockSize+j%r.blockSize)
}

func (r reference) queries(s, h int) [][]float64 {
	all := make([][]float64, r.newTokens(s))
	for i := range all {
		all[i] = r.token(r.Query, r.keyDim, s, i, h).get()
	}
	return all
}

// context returns all of a sequence's keys or values, the new ones as they were stored.
func (r reference) context(cache Tensor, s, g int) [][]float64 {
	all := make([][]float64, r.length(s))
	for j := range all {
		all[j] = r.cached(cache, s, j, g).get()
	}
	return all
}

func exactSoftmax(logits []float64) []float64 {
	w, highest := make([]float64, len(logits)), slices.Max(logits)
	for j, logit := range logits {
		w[j] = math.Exp(logit - highest)
	}
	total := totalOf(w)
	for j := range w {
		w[j] /= total
	}
	return w
}

func innerProduct(x, y []float64) (sum float64) {
	for d := range x {
		sum += x[d] * y[d]
	}
	return sum
}

func totalOf(numbers []float64) (sum float64) {
	for _, x := range numbers {
		sum += x
	}
	return sum
}
