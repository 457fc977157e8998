// Package naive is the simplest model of a cached sequence: a list of tokens with
// their positions. Tests and the soak judge the runtime by it.
//
// A token's query, key and value are derived from a hash of its prefix, including the
// salt, extra keys, spans, grids and evictions, so any wrong reuse changes the output. Saved files
// in testdata hold those numbers, so the derivation must not change.
package naive

import (
	"hash/fnv"
	"slices"
	"strings"

	"github.com/quire/quire/messages"
)

// Sequence is what a sequence should hold. It is immutable: edits return a new one.
type Sequence struct {
	salt   string
	keys   []messages.Key
	spans  []messages.Range
	grids  []messages.Grid
	tokens []token
}

type token struct {
	messages.Token
	seed   uint64 // of its query, key and value
	lost   uint64 // a bit for each layer that has evicted it
	span   uint64 // the same for the tokens of a span, and otherwise 0
	closed bool   // eviction has shifted later keys to close its gap
}

// Open returns a sequence that holds the first tokens of a prompt.
func Open(prompt messages.Prompt, reused int) *Sequence {
	runtimes := func(key messages.Key) bool { return strings.HasPrefix(key.Key, "\x00") } // for spans and grids
	keys := slices.DeleteFunc(slices.Clone(prompt.Keys), runtimes)
	empty := &Sequence{salt: prompt.Salt, keys: keys, spans: prompt.Spans, grids: prompt.Grids}
	return empty.With(prompt.Tokens[:reused])
}

func (s *Sequence) holding(tokens []token) *Sequence {
	return &Sequence{salt: s.salt, keys: s.keys, spans: s.spans, grids: s.grids, tokens: tokens}
}

// Len returns the number of tokens.
func (s *Sequence) Len() int { return len(s.tokens) }

// Fingerprint returns a hash of all that a token's output depends on, in a sequence that was not edited.
func (s *Sequence) Fingerprint(index int) uint64 {
	return mix(s.tokens[index].seed) + uint64(s.tokens[index].Position)
}

// Next returns the position after the last.
func (s *Sequence) Next() int {
	if s.Len() == 0 {
		return 0
	}
	return s.tokens[s.Len()-1].Position + 1
}

// Tokens returns the tokens in a range of positions.
func (s *Sequence) Tokens(r messages.Range) (tokens []messages.Token) {
	for _, t := range s.tokens {
		if t.in(r) {
			tokens = append(tokens, t.Token)
		}
	}
	return tokens
}

func (t token) in(r messages.Range) bool {
	return t.Position >= r.From && (r.To < 0 || t.Position < r.To)
}

// With returns the sequence with more tokens, at the given positions or else the next.
func (s *Sequence) With(ids []int32, positions ...int) *Sequence {
	longer := s.First(s.Len())
	past := hash(0, s.salt)
	for _, t := range s.tokens {
		past = mix(past ^ t.seed + uint64(t.Position) + t.lost<<32)
	}
	for i, id := range ids {
		t := token{Token: messages.Token{Position: longer.Next(), ID: id}, seed: mix(past + uint64(id))}
		if len(positions) > 0 {
			t.Position = positions[i]
		}
		for _, key := range s.keysAt(longer.Len()) {
			t.seed = hash(t.seed, key)
		}
		s.place(&t, longer.Len(), ids, i)
		longer.tokens = append(longer.tokens, t)
		past = mix(past ^ t.seed + uint64(t.Position))
	}
	return longer
}

// First returns the sequence cut to n tokens.
func (s *Sequence) First(n int) *Sequence { return s.holding(slices.Clone(s.tokens[:n])) }

// Moved returns the sequence with the positions in a range changed, and without
// the tokens that fall below 0. It returns nil if positions would be out of order.
func (s *Sequence) Moved(r messages.Range, to func(position int) int) *Sequence {
	var tokens []token
	for _, t := range s.tokens {
		if t.in(r) {
			t.Position = to(t.Position)
		}
		if t.Position >= 0 {
			tokens = append(tokens, t)
		}
	}
	return s.ifInOrder(tokens)
}

// Without returns the sequence without the tokens in a range.
func (s *Sequence) Without(r messages.Range) *Sequence {
	return s.Moved(r, func(int) int { return -1 })
}

// WithCopy returns the sequence with another's tokens in a range, or nil if their
// span of positions overlaps its own tokens.
func (s *Sequence) WithCopy(other *Sequence, r messages.Range) *Sequence {
	copied := slices.DeleteFunc(slices.Clone(other.tokens), func(t token) bool { return !t.in(r) })
	at := 0
	for len(copied) > 0 && at < s.Len() && s.tokens[at].Position < copied[0].Position {
		at++
	}
	if len(copied) > 0 && at < s.Len() && s.tokens[at].Position <= copied[len(copied)-1].Position {
		return nil
	}
	return s.ifInOrder(slices.Concat(s.tokens[:at], copied, s.tokens[at:]))
}

func (s *Sequence) ifInOrder(tokens []token) *Sequence {
	if !slices.IsSortedFunc(tokens, func(a, b token) int { return a.Position - b.Position }) {
		return nil
	}
	return s.holding(tokens)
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
