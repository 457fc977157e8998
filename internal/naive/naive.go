// Package naive is the simplest model of a cached sequence: a list of tokens.
// Tests and the soak judge the runtime by it.
//
// A token's query, key and value are made up from all that came before it, its
// salt and its extra keys included, so any wrong reuse changes the output.
package naive

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"slices"

	"github.com/quire/quire/messages"
)

// Sequence is what a sequence should hold.
type Sequence struct {
	salt   string
	keys   []messages.Key
	tokens []token
}

type token struct {
	id   int32
	seed uint64
}

// Open returns a sequence that holds the first tokens of a prompt.
func Open(prompt messages.Prompt, reused int) *Sequence {
	return (&Sequence{salt: prompt.Salt, keys: prompt.Keys}).With(prompt.Tokens[:reused])
}

// Len returns the number of tokens.
func (s *Sequence) Len() int { return len(s.tokens) }

// IDs returns the tokens.
func (s *Sequence) IDs() []int32 {
	ids := make([]int32, len(s.tokens))
	for i, t := range s.tokens {
		ids[i] = t.id
	}
	return ids
}

// With returns the sequence with more tokens.
func (s *Sequence) With(ids []int32) *Sequence {
	longer := s.First(s.Len())
	for _, id := range ids {
		index, seed := longer.Len(), hash(0, s.salt)
		if index > 0 {
			seed = longer.tokens[index-1].seed
		}
		for _, key := range s.keys {
			if key.From <= index && index < key.To {
				seed = hash(seed, key.Key)
			}
		}
		longer.tokens = append(longer.tokens, token{id: id, seed: mix(seed + uint64(id))})
	}
	return longer
}

// First returns the sequence cut to n tokens.
func (s *Sequence) First(n int) *Sequence {
	return &Sequence{salt: s.salt, keys: s.keys, tokens: slices.Clone(s.tokens[:n])}
}

// Growth is a sequence as a step leaves it, and how many of its tokens are new.
type Growth struct {
	*Sequence
	New int
}

// Attender is a step.
type Attender interface {
	Attend(layer int, query, key, value, output messages.Rows) error
}

// Mismatch reports an output that the model does not give.
type Mismatch struct {
	Layer, Input, Index int
	Want, Got           float64
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("layer %d, input %d, token %d: the output is %v and should be %v", m.Layer, m.Input, m.Index, m.Got, m.Want)
}

// Attend takes a step through one layer and checks its output, which it returns.
func Attend(step Attender, layers []messages.Layer, index int, batch ...Growth) ([]float32, error) {
	l := layer{layers[index], index}
	l.KVHeads, l.ValueDim = cmp.Or(l.KVHeads, l.Heads), cmp.Or(l.ValueDim, l.KeyDim)
	var query, key, value []float32
	for _, g := range batch {
		for _, t := range g.tokens[g.Len()-g.New:] {
			query, key, value = append(query, l.query(t)...), append(key, l.key(t)...), append(value, l.value(t)...)
		}
	}
	output := make([]float32, len(query)/l.KeyDim*l.ValueDim)
	err := step.Attend(index, messages.Rows{Data: query}, messages.Rows{Data: key}, messages.Rows{Data: value}, messages.Rows{Data: output})
	if err != nil {
		return nil, err
	}

	rest := output
	for input, g := range batch {
		for i, row := range l.attend(g) {
			for _, want := range row {
				if got := float64(rest[0]); !(math.Abs(got-want) <= 1e-4) {
					return nil, &Mismatch{Layer: index, Input: input, Index: g.Len() - g.New + i, Want: want, Got: got}
				}
				rest = rest[1:]
			}
		}
	}
	return output, nil
}

type layer struct {
	messages.Layer
	index int
}

func (l layer) query(t token) []float32 { return numbers(t.seed, 3*l.index, l.Heads*l.KeyDim) }
func (l layer) key(t token) []float32   { return numbers(t.seed, 3*l.index+1, l.KVHeads*l.KeyDim) }
func (l layer) value(t token) []float32 { return numbers(t.seed, 3*l.index+2, l.KVHeads*l.ValueDim) }

// attend returns the output of each new token.
func (l layer) attend(g Growth) (rows [][]float64) {
	var keys, values [][]float32
	for _, t := range g.tokens {
		keys, values = append(keys, l.key(t)), append(values, l.value(t))
	}
	scale := cmp.Or(float64(l.Scale), 1/math.Sqrt(float64(l.KeyDim)))
	for i := g.Len() - g.New; i < g.Len(); i++ {
		query, row := l.query(g.tokens[i]), make([]float64, l.Heads*l.ValueDim)
		for head := range l.Heads {
			kvHead, total, out := head/(l.Heads/l.KVHeads), 0.0, row[head*l.ValueDim:][:l.ValueDim]
			for j := range i + 1 {
				score := 0.0
				for d := range l.KeyDim {
					score += float64(query[head*l.KeyDim+d]) * float64(keys[j][kvHead*l.KeyDim+d])
				}
				weight := math.Exp(scale * score)
				total += weight
				for d := range out {
					out[d] += weight * float64(values[j][kvHead*l.ValueDim+d])
				}
			}
			for d := range out {
				out[d] /= total
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// numbers returns multiples of 1/64 from −1 to 1, which every cache type holds exactly.
func numbers(seed uint64, stream, n int) []float32 {
	x := make([]float32, n)
	seed = mix(seed + uint64(stream))
	for i := range x {
		x[i] = float32(int(mix(seed+uint64(i))%129)-64) / 64
	}
	return x
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func hash(seed uint64, text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return mix(seed ^ h.Sum64())
}
