package tokenizer

import "unicode/utf8"

// joins tells which neighbouring tokens could be parts of a longer one.
type joins struct {
	tokens  []string
	longest map[[2]rune]int32 // by pair of adjacent characters: the characters in the longest token with it
	alone   map[int32]bool    // the tokens for single bytes that no rule merges
}

func newJoins(tokens []string, b *bpe) *joins {
	j := &joins{tokens: tokens, longest: make(map[[2]rune]int32), alone: make(map[int32]bool)}
	for _, id := range b.bytes {
		j.alone[id] = true
	}
	for p := range b.rules {
		delete(j.alone, p.left)
		delete(j.alone, p.right)
	}
	// An added token may have been respelled in tokens, but merges use the model's spelling.
	for token := range b.vocab {
		j.add(token)
	}
	for _, token := range tokens {
		if _, known := b.vocab[token]; !known {
			j.add(token)
		}
	}
	return j
}

func (j *joins) add(token string) {
	length := int32(utf8.RuneCountInString(token))
	previous := rune(none)
	for _, r := range token {
		if key := [2]rune{previous, r}; previous != none && j.longest[key] < length {
			j.longest[key] = length
		}
		previous = r
	}
}

// reach returns the most characters in a token that spans the boundary between left and right, or 0 if none can.
func (j *joins) reach(left, right int32) int {
	if j.alone[left] || j.alone[right] {
		return 0
	}
	last, _ := utf8.DecodeLastRuneInString(j.tokens[left])
	first, _ := utf8.DecodeRuneInString(j.tokens[right])
	return int(j.longest[[2]rune{last, first}])
}

// exceeds reports whether a word is certain to have more than limit tokens. For a lower bound on
// the count, it cuts the word into the longest pieces that could each be one token.
func (j *joins) exceeds(word speller, limit int) bool {
	var ids []int32
	var stretches, length, room int // room is the most ids that the current stretch may have
	previous := int32(none)
	for !word.done() && stretches <= limit {
		ids = word.fill(ids[:0], 256)
		for _, id := range ids {
			if previous != none {
				room = min(room, j.reach(previous, id))
			}
			if length >= room {
				stretches++
				length = 0
				room = maxFileSize
			}
			length++
			previous = id
		}
	}
	return stretches > limit
}
