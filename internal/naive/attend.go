package naive

import (
	"cmp"
	"fmt"
	"math"
	"math/cmplx"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// Growth is a sequence as a step leaves it, and how many of its tokens are new.
type Growth struct {
	*Sequence
	New int
	// Sparse says that full layers may hide any keys from the new tokens, whose outputs
	// there need only be in the range of the values.
	Sparse bool
	// Chooses has each new token choose some keys. It is the same for all of a batch.
	Chooses bool
	Source  *Sequence // for Cross
}

// largestValue bounds the magnitude of every number in a value vector.
const largestValue = 2

// Attender is the part of a step that Attend uses.
type Attender interface {
	AttendWith(request messages.Attend) error
	Recur(layer, parts int, do func(worker, part int, state *messages.State)) error
}

// Mismatch reports an output that the model does not give.
type Mismatch struct {
	Layer, Input, Index int
	Want, Got           float64
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("layer %d, input %d, token %d: the output is %v and should be %v",
		m.Layer, m.Input, m.Index, m.Got, m.Want)
}

// Attend takes a step through one layer and checks its output, which it returns.
func Attend(step Attender, layers []messages.Layer, typ asm.Type, index int, batch ...Growth) ([]float32, error) {
	if len(layers[index].State) > 0 {
		return recur(step, layers[index].State, index, batch)
	}
	return newLayer(layers, typ, index).run(step, batch)
}

func newLayer(layers []messages.Layer, typ asm.Type, index int) layer {
	l := layer{Layer: layers[index], typ: typ, index: index, owner: index}
	l.KVHeads, l.ValueDim = cmp.Or(l.KVHeads, l.Heads), cmp.Or(l.ValueDim, l.KeyDim)
	if l.SharesKV != nil {
		l.owner = *l.SharesKV
	}
	return l
}

// request returns what a step is to be asked for the new tokens.
func (l layer) request(batch []Growth) messages.Attend {
	m := messages.Attend{Layer: l.index, Cross: l.cross}
	for _, g := range batch {
		for _, t := range l.positioned(g.Sequence)[g.Len()-g.New:] {
			m.Query.Data = append(m.Query.Data, l.query(t)...)
			if l.SharesKV == nil && !l.cross {
				m.Key.Data = append(m.Key.Data, l.key(t)...)
			}
			if l.SharesKV == nil && !l.cross && !l.Latent {
				m.Value.Data = append(m.Value.Data, l.value(t)...)
			}
			for kvHead := 0; g.Chooses && kvHead < l.KVHeads; kvHead++ {
				m.Chosen = append(m.Chosen, t.choice(kvHead))
			}
		}
	}
	m.Output.Data = make([]float32, len(m.Query.Data)/l.KeyDim*l.ValueDim)
	return m
}

func (l layer) run(step Attender, batch []Growth) ([]float32, error) {
	request := l.request(batch)
	if err := step.AttendWith(request); err != nil {
		return nil, err
	}

	output := request.Output.Data
	rest := output
	for input, g := range batch {
		sparse := g.Sparse && !Windowed(l.Layer)
		for i, row := range l.attend(g) {
			for _, want := range row {
				got := float64(rest[0])
				if !(math.Abs(got-want) <= 1e-4 || sparse && math.Abs(got) <= largestValue) {
					index := g.Len() - g.New + i
					return nil, &Mismatch{Layer: l.index, Input: input, Index: index, Want: want, Got: got}
				}
				rest = rest[1:]
			}
		}
	}
	return output, nil
}

type layer struct {
	messages.Layer
	typ   asm.Type // of the cache
	index int
	owner int  // the layer whose keys and values it attends to
	cross bool // those are the sources'
}

func (l layer) query(t token) []float32 { return numbers(t.seed, 3*l.index, l.Heads*l.KeyDim) }

func (l layer) value(t token) (value []float32) {
	if !l.Latent {
		return l.cached(t, 2, l.ValueDim)
	}
	for key := range slices.Chunk(l.key(t), l.KeyDim) {
		value = append(value, key[:l.ValueDim]...)
	}
	return value
}

// cached returns a token's keys or values, which the cache holds exactly.
func (l layer) cached(t token, stream, dim int) []float32 {
	x := numbers(t.seed, 3*l.owner+stream, l.KVHeads*dim)
	for head := 0; l.typ == asm.Q8 && head < l.KVHeads; head++ {
		// The largest number sets the scale: a step of 1/64, or a half or a quarter of that.
		scale := 1 / float32(int(1)<<((t.seed+uint64(head))%3))
		x[head*dim] = 127.0 / 64
		asm.Kernels{}.Scale(x[head*dim:][:dim], x[head*dim:], scale)
	}
	return x
}

// key returns a token's keys, rotated to its current position.
func (l layer) key(t token) []float32 {
	key := l.cached(t, 1, l.KeyDim)
	for head := 0; l.RoPE != nil && head < l.KVHeads; head++ {
		for i, frequency := range l.RoPE.Frequencies {
			rotary := key[head*l.KeyDim+l.RoPE.Offset:]
			x, y := &rotary[i], &rotary[i+len(l.RoPE.Frequencies)]
			if l.RoPE.Interleaved {
				x, y = &rotary[2*i], &rotary[2*i+1]
			}
			rotated := complex(float64(*x), float64(*y)) * cmplx.Rect(1, frequency*float64(t.Position))
			*x, *y = float32(real(rotated)), float32(imag(rotated))
		}
	}
	return key
}

// Windowed reports whether a layer's queries may see less than all earlier tokens.
func Windowed(l messages.Layer) bool { return l.Window > 0 || l.Kind != nil }

// sees reports whether a query at one position attends to a key at another.
func (l layer) sees(query, key int) bool {
	switch {
	case l.Kind != nil:
		return key >= l.Kind.FirstVisible(query)
	case l.Chunked:
		return key/l.Window == query/l.Window
	}
	return l.Window == 0 || query-key < l.Window
}

// attend returns the output of each new token.
func (l layer) attend(g Growth) (rows [][]float64) {
	var keys, values [][]float32
	source := g.Sequence
	if l.cross {
		source = cmp.Or(g.Source, &Sequence{})
	}
	positioned := l.positioned(source)
	for _, t := range positioned {
		keys, values = append(keys, l.key(t)), append(values, l.value(t))
	}
	scale := cmp.Or(float64(l.Scale), 1/math.Sqrt(float64(l.KeyDim)))
	for i := g.Len() - g.New; i < g.Len(); i++ {
		query := l.query(g.tokens[i])
		row := make([]float64, l.Heads*l.ValueDim)
		for head := range l.Heads {
			kvHead := head / (l.Heads / l.KVHeads)
			out := row[head*l.ValueDim:][:l.ValueDim]
			var total float64
			if len(l.Sinks) > 0 {
				total = math.Exp(float64(l.Sinks[head]))
			}
			for j, t := range source.tokens {
				own := g.tokens[i]
				sees := l.cross || j <= i && l.sees(own.Position, t.Position) || t.span != 0 && t.span == own.span
				if !sees || t.lostIn(l.owner) || g.Chooses && !own.chooses(kvHead, t) {
					continue
				}
				var score float64
				for d := range l.KeyDim {
					score += float64(query[head*l.KeyDim+d]) * float64(keys[j][kvHead*l.KeyDim+d])
				}
				score *= scale
				if l.SoftCap > 0 {
					score = float64(l.SoftCap) * math.Tanh(score/float64(l.SoftCap))
				}
				if len(l.Slopes) > 0 {
					distance := positioned[i].Position - positioned[j].Position
					score -= float64(l.Slopes[head]) * float64(distance)
				}
				weight := math.Exp(score)
				total += weight
				for d := range out {
					out[d] += weight * float64(values[j][kvHead*l.ValueDim+d])
				}
			}
			for d := 0; total > 0 && d < len(out); d++ {
				out[d] /= total
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// numbers returns multiples of 1/64 from −1 to 1, which every type of float holds exactly.
func numbers(seed uint64, stream, n int) []float32 {
	x := make([]float32, n)
	seed = mix(seed + uint64(stream))
	for i := range x {
		x[i] = float32(int(mix(seed+uint64(i))%129)-64) / 64
	}
	return x
}
