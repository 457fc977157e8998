package attention

import (
	"math"
	"math/cmplx"
	"slices"

	"github.com/quire/quire/asm"
)

// ReferenceCall computes a Call in float64, one query at a time, for the kinds of attention that an Op
// cannot express. It is slow. With the fast path it shares the checks, and the code that stores and
// loads a token. It attends densely, whatever a sequence's Threshold.
func ReferenceCall(c *Call) error {
	if err := c.Check(); err != nil {
		return err
	}
	row := 0
	for i := range c.Sequences {
		r := callReference{c, &c.Sequences[i], row}
		if c.Mode != AttendOnly {
			r.store()
		}
		if c.Mode != StoreOnly {
			r.attend()
		}
		row += r.s.rows()
	}
	return nil
}

// callReference is one sequence's part in a call.
type callReference struct {
	*Call
	s        *Sequence
	firstRow int
}

// placed is a token's index in the blocks, and the position and shift that attention goes by.
type placed struct{ index, position, shift int }

// path returns a new token's ancestors, and then itself.
func (r callReference) path(token int) (path []int) {
	for token >= 0 {
		path = append(path, token)
		if r.s.Parents != nil {
			token = r.s.Parents[token]
		} else {
			token--
		}
	}
	slices.Reverse(path)
	return path
}

// place returns where a new token lies, given the number of its ancestors.
func (r callReference) place(token, depth int) placed {
	return placed{r.s.Past + token, r.s.position(r.s.Past + depth), r.s.shift(r.s.Past + depth)}
}

func (r callReference) store() {
	for token := range r.s.New {
		at := r.place(token, len(r.path(token))-1)
		for kvHead := range r.KVHeads {
			head, key := r.head(r.s, kvHead), slices.Clone(r.key(r.firstRow+token, kvHead))
			r.rotate(key, -at.shift)
			asm.Kernels{}.Store(&head, at.index, key, r.value(r.firstRow+token, kvHead))
		}
	}
}

func (r callReference) rotate(key []float32, positions int) {
	key = key[r.RoPE.Offset:]
	for i, frequency := range r.RoPE.Frequencies {
		x, y := &key[i], &key[i+len(r.RoPE.Frequencies)]
		if r.RoPE.Interleaved {
			x, y = &key[2*i], &key[2*i+1]
		}
		rotated := complex(float64(*x), float64(*y)) * cmplx.Rect(1, frequency*float64(positions))
		*x, *y = float32(real(rotated)), float32(imag(rotated))
	}
}

// seen returns the keys that a new token sees before any choice, and its own position.
func (r callReference) seen(token int) (keys []placed, position int) {
	for run := range r.s.runs(0, r.s.Past) {
		for i := range run.Count {
			keys = append(keys, placed{run.Index + i, run.Position + i, run.Shift})
		}
	}
	if r.s.Cross {
		return keys, 0
	}
	for depth, ancestor := range r.path(token) {
		keys = append(keys, r.place(ancestor, depth))
	}
	position = keys[len(keys)-1].position
	keys = slices.DeleteFunc(keys, func(key placed) bool { return !r.inWindow(position, key.position) })

	for _, span := range r.s.Spans {
		if span.has(token) {
			keys = slices.DeleteFunc(keys, func(key placed) bool { return span.has(key.index - r.s.Past) })
			for other := span.From; other < span.To; other++ {
				keys = append(keys, r.place(other, other))
			}
		}
	}
	return keys, position
}

func (r Range) has(number int) bool { return r.From <= number && number < r.To }

func (r callReference) inWindow(query, key int) bool {
	switch {
	case r.FirstVisible != nil:
		return key >= r.FirstVisible(query)
	case r.Chunked:
		return key/r.Window == query/r.Window
	}
	return r.Window == 0 || query-key < r.Window
}

func (r callReference) attend() {
	clear(r.s.Scores)
	for row := range r.s.rows() {
		token := r.s.token(row)
		seen, position := r.seen(token)
		for h := range r.Heads {
			keys := r.chosenAmong(seen, row, h/r.group())
			weights := r.attendOne(r.firstRow+row, h, position, keys)
			for j := 0; r.s.Scores != nil && token >= r.s.New-r.s.Scored && j < len(keys); j++ {
				r.s.Scores[keys[j].index] += float32(weights[j])
			}
		}
	}
}

func (r callReference) chosenAmong(keys []placed, row, kvHead int) []placed {
	entry := row
	if len(r.s.Chosen) > r.s.rows() {
		entry = row*r.KVHeads + kvHead
	}
	if r.s.Chosen == nil || r.s.Chosen[entry] == nil {
		return keys
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key placed) bool {
		return !slices.ContainsFunc(r.s.Chosen[entry], func(chosen Range) bool { return chosen.has(key.position) })
	})
}

// attendOne fills in one head of a row of the output, and returns the keys' weights.
func (r callReference) attendOne(row, h, position int, keys []placed) []float64 {
	var logits []float64
	var values [][]float32
	head, key := r.head(r.s, h/r.group()), make([]float32, r.KeyDim)
	for _, at := range keys {
		value, score := make([]float32, r.ValueDim), 0.0
		asm.Kernels{}.Load(&head, at.index, key, value)
		r.rotate(key, at.shift)
		for d, q := range r.query(row, h) {
			score += float64(r.EffectiveScale()) * float64(q) * float64(key[d])
		}
		if r.SoftCap > 0 {
			score = float64(r.SoftCap) * math.Tanh(score/float64(r.SoftCap))
		}
		logits = append(logits, score+perHead(r.Slopes, h, 0)*float64(at.position-position))
		values = append(values, value)
	}

	weights := exactSoftmax(append(logits, perHead(r.Sinks, h, math.Inf(-1))))
	output := r.output(row, h)
	for d := range output {
		sum := 0.0
		for j, value := range values {
			sum += weights[j] * float64(value[d])
		}
		output[d] = float32(sum)
	}
	return weights
}
