package grammar

import (
	"context"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// Token is an entry of a vocabulary.
type Token struct {
	Text    string // its bytes, which need not be whole characters
	Special bool   // it is markup, which only a [Builder.Marker] allows
	Ends    bool   // it ends the answer, and so is allowed just where the grammar may end
}

// Vocabulary is a model's tokens, arranged for computing masks. It is safe for concurrent use.
type Vocabulary struct {
	texts   []string // by token id, as a grammar sees them; empty for those that it never matches
	ends    []int32
	longest int // bytes of a text

	slices []*slice
	// controls has the tokens in which the first character outside the last slice is a control character,
	// such as a line break. No JSON string has one.
	controls *trie
	others   *trie
}

// slice is the tokens that consist of characters from one class. Inside a string most of a
// vocabulary is allowed, and a slice lets a mask take those tokens without looking at each.
type slice struct {
	character *Expr  // matches one of the class
	upTo      []Mask // by count of characters, the tokens that have at most that many
	trie      *trie
}

// sliceClasses has the slices' characters. A token belongs to the first slice that has all of its own.
// The last is what both a JSON string and a regular expression's dot have without an escape.
var sliceClasses = [][]Range{
	{{'a', 'z'}},
	{{'A', 'Z'}, {'a', 'z'}},
	complement(append([]Range{{0, lastControl}, {'"', '"'}, {'\\', '\\'}}, lineEnds...)),
}

const lastControl = 0x1f

// NewVocabulary arranges tokens, whose indices are their ids.
func NewVocabulary(tokens []Token) *Vocabulary {
	v := &Vocabulary{texts: make([]string, len(tokens))}
	members := make([][]int32, len(sliceClasses))
	var controls, others []int32
	for id, token := range tokens {
		switch {
		case token.Ends:
			v.ends = append(v.ends, int32(id))
			continue
		case token.Text == "" || len(token.Text) > maxTokenBytes || strings.Contains(token.Text, specialQuote):
			continue
		case token.Special:
			token.Text = specialQuote + token.Text + specialQuote
		}
		v.texts[id] = token.Text
		v.longest = max(v.longest, len(token.Text))
		control := strings.IndexFunc(token.Text, func(c rune) bool { return c <= lastControl })
		switch i := sliceOf(token.Text); {
		case i >= 0:
			members[i] = append(members[i], int32(id))
		case control >= 0 && sliceOf(token.Text[:control]) >= 0:
			controls = append(controls, int32(id))
		default:
			others = append(others, int32(id))
		}
	}
	// Negative ids keep these expressions apart from those of any grammar.
	b := newBuilder(context.Background(), math.MinInt32)
	for i, class := range sliceClasses {
		v.slices = append(v.slices, &slice{
			character: b.class(class, nil),
			upTo:      v.masksByLength(members[i]),
			trie:      newTrie(v.texts, members[i]),
		})
	}
	v.controls, v.others = newTrie(v.texts, controls), newTrie(v.texts, others)
	return v
}

// sliceOf returns the index of a token's slice, or -1 if it has none.
func sliceOf(text string) int {
	const maxCharacters = 128 // bounds the count of masks
	if utf8.ValidString(text) && utf8.RuneCountInString(text) <= maxCharacters {
		for i, class := range sliceClasses {
			outside := func(c rune) bool {
				return !slices.ContainsFunc(class, func(r Range) bool { return r.Low <= c && c <= r.High })
			}
			if !strings.ContainsFunc(text, outside) {
				return i
			}
		}
	}
	return -1
}

func (v *Vocabulary) masksByLength(ids []int32) []Mask {
	byLength := map[int][]int32{}
	longest := 0
	for _, id := range ids {
		length := utf8.RuneCountInString(v.texts[id])
		byLength[length] = append(byLength[length], id)
		longest = max(longest, length)
	}
	masks := []Mask{newMask(len(v.texts))}
	for length := 1; length <= longest; length++ {
		mask := masks[length-1]
		if len(byLength[length]) > 0 {
			mask = slices.Clone(mask)
		}
		for _, id := range byLength[length] {
			mask.allow(id)
		}
		masks = append(masks, mask)
	}
	return masks
}
