package tokenizer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// maxMappedCluster is the most bytes of a grapheme cluster that Python looks up as a whole.
const maxMappedCluster = 5

// charsmap is SentencePiece's compiled table of replacements. In a file it is the size of a double-array trie, the
// trie, and the replacements, each of which ends with a zero byte.
type charsmap struct {
	units        []trieUnit
	replacements string
}

// trieUnit is a node of a double-array trie in the format of darts-clone. The node's child for a byte is at
// index ^ offset ^ byte, and has that byte as its label. The child for byte 0 holds a value instead.
type trieUnit uint32

const valueFlag = 1 << 31

func (u trieUnit) label() uint32  { return uint32(u & (valueFlag | 0xFF)) }
func (u trieUnit) hasValue() bool { return u&(valueFlag|1<<8) == 1<<8 }
func (u trieUnit) value() int     { return int(u &^ valueFlag) }
func (u trieUnit) offset() int {
	if u&(1<<9) != 0 {
		return int(u>>10) << 8
	}
	return int(u >> 10)
}

func newPrecompiled(data []byte) (normalizer, error) {
	if len(data) == 0 {
		return inSequence(nil), nil
	}
	c, err := parseCharsmap(data)
	if err != nil {
		return nil, fmt.Errorf("precompiled_charsmap: %w", err)
	}
	normalize := func(text string) string { return betweenGuards(text, c.normalize) }
	return func(s span, _ *meter) span { return s.convert(normalize) }, nil
}

// splitCharsmap returns the trie and the replacements, or false if data is too short for its trie.
func splitCharsmap(data []byte) (trie []byte, replacements string, ok bool) {
	if len(data) < 4 {
		return nil, "", false
	}
	size := int(binary.LittleEndian.Uint32(data) &^ 3)
	if size <= 0 || size > len(data)-4 {
		return nil, "", false
	}
	return data[4 : 4+size], string(data[4+size:]), true
}

// longestReplacement returns the most bytes that a charsmap puts in the place of a character.
func longestReplacement(data []byte) (longest int) {
	_, replacements, _ := splitCharsmap(data)
	for replacement := range strings.SplitSeq(replacements, "\x00") {
		longest = max(longest, len(replacement))
	}
	return longest
}

func parseCharsmap(data []byte) (*charsmap, error) {
	trie, replacements, ok := splitCharsmap(data)
	if !ok {
		return nil, errors.New("the trie is empty or cut short")
	}
	if err := checkUTF8(replacements); err != nil {
		return nil, fmt.Errorf("the replacements: %w", err)
	}
	c := &charsmap{make([]trieUnit, len(trie)/4), replacements}
	for i := range c.units {
		c.units[i] = trieUnit(binary.LittleEndian.Uint32(trie[4*i:]))
	}
	for i, unit := range c.units {
		if unit.hasValue() && !c.startsReplacement(i^unit.offset()) {
			return nil, fmt.Errorf("node %d leads to no replacement", i)
		}
	}
	return c, nil
}

func (c *charsmap) startsReplacement(index int) bool {
	if index >= len(c.units) {
		return false
	}
	at := c.units[index].value()
	return at < len(c.replacements) && utf8.RuneStart(c.replacements[at])
}

// lookUp returns the replacement of the shortest key that text starts with.
func (c *charsmap) lookUp(text string) (replacement string, ok bool) {
	index := c.units[0].offset()
	for i := 0; i < len(text) && text[i] != 0; i++ {
		index ^= int(text[i])
		if index >= len(c.units) || c.units[index].label() != uint32(text[i]) {
			break
		}
		unit := c.units[index]
		index ^= unit.offset()
		if unit.hasValue() {
			replacement, _, _ = strings.Cut(c.replacements[c.units[index].value():], "\x00")
			return replacement, true
		}
	}
	return "", false
}

// normalize follows Python's tokenizers and not SentencePiece, which takes the longest key at each offset: a short
// grapheme cluster that starts with a key is replaced as a whole, and any other character by character.
func (c *charsmap) normalize(text string) string {
	var out strings.Builder
	done := 0
	replace := func(start, end int) bool {
		replacement, ok := c.lookUp(text[start:end])
		if ok {
			if done == 0 {
				out.Grow(len(text))
			}
			out.WriteString(text[done:start])
			out.WriteString(replacement)
			done = end
		}
		return ok
	}
	for clusters := graphemes.FromString(text); clusters.Next(); {
		start, end := clusters.Start(), clusters.End()
		if end-start <= maxMappedCluster {
			if replaced := replace(start, end); replaced || end-start == 1 {
				continue
			}
		}
		for start < end {
			next := afterCharacter(text, start)
			replace(start, next)
			start = next
		}
	}
	if done == 0 {
		return text
	}
	out.WriteString(text[done:])
	return out.String()
}
