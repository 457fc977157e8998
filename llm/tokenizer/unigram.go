package tokenizer

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"
)

// unkPenalty is how far an unknown character scores below the worst token.
const unkPenalty = 10

// unigram is SentencePiece's model: it cuts a word into the tokens whose scores have the highest sum.
type unigram struct {
	trie     *pieceTrie
	scores   []float64
	bytes    [256]int32
	unk      int32
	unkText  string
	unkScore float64
}

func newUnigram(m *model) (wordEncoder, error) {
	u := &unigram{scores: m.scores, bytes: m.byteIDs(), unkScore: slices.Min(m.scores) - unkPenalty}
	var err error
	u.unk, err = m.unkID()
	if err != nil {
		return nil, err
	}
	if m.unk != nil {
		u.unkText = *m.unk
	}
	u.trie, err = newPieceTrie(m.vocab)
	if err != nil {
		return nil, err
	}
	return func(out *output) func(span) {
		reach := max(u.trie.longest, utf8.UTFMax)
		l := &lattice{unigram: u, out: out, sums: make([]float64, 1<<bits.Len(uint(reach)))}
		return l.addWord
	}, nil
}

// lattice runs Viterbi's algorithm on the words of one text.
type lattice struct {
	*unigram
	out *output

	// By offset in the word, the best path that ends there: the bytes of its last step, and its score.
	steps []int16
	sums  []float64 // a ring, whose size is a power of two and more than the longest step
}

func (l *lattice) addWord(s span) {
	word := s.spelled().text
	if l.exceeds(word, l.out.room()) {
		l.out.meter.fail(tooLong(l.out.limit))
		return
	}
	l.search(word)
	l.reverse(len(word))
	unknownFrom := 0 // a run of unknown characters is one token
	for at := 0; at < len(word) && l.out.meter.err == nil; {
		end := at + int(l.steps[at])
		if id := l.id(word[at:end]); id != l.unk {
			l.addUnknown(word[unknownFrom:at])
			l.out.addToken(id)
			unknownFrom = end
		}
		at = end
	}
	if l.out.meter.err == nil {
		l.addUnknown(word[unknownFrom:])
	}
}

// id returns the token that text is, or else unk.
func (l *lattice) id(text string) int32 {
	node := l.trie.find(text)
	if node == none || l.trie.ids[node] == none || l.out.barred[l.trie.ids[node]] {
		return l.unk
	}
	return l.trie.ids[node]
}

// exceeds reports whether a word is certain to have more than limit tokens. It counts the bytes that can be in
// no unknown run, since every other token is at most as long as the longest.
func (l *lattice) exceeds(word string, limit int) bool {
	if len(word)/max(l.trie.longest, 1) <= limit {
		return false
	}
	known := 0
	for at, r := range word {
		size := utf8.RuneLen(r)
		if l.id(word[at:at+size]) != l.unk && !strings.ContainsRune(l.unkText, r) {
			known += size
		}
		if known > limit*l.trie.longest {
			return true
		}
	}
	return false
}

// search fills steps. Of paths with equal scores, that with the longest last step wins.
func (l *lattice) search(word string) {
	l.steps = slices.Grow(l.steps[:0], len(word)+1)[:len(word)+1]
	clear(l.steps)
	ring := len(l.sums) - 1
	l.sums[0] = 0
	for at, r := range word {
		offer := func(size int, score float64) {
			end := at + size
			if sum := l.sums[at&ring] + score; l.steps[end] == 0 || sum > l.sums[end&ring] {
				l.steps[end] = int16(size)
				l.sums[end&ring] = sum
			}
		}
		charSize := utf8.RuneLen(r)
		known := false
		l.trie.prefixes(0, word[at:], func(id int32, size int) {
			if !l.out.barred[id] {
				offer(size, l.scores[id])
				known = known || size == charSize
			}
		})
		if !known {
			offer(charSize, l.unkScore)
		}
	}
}

// reverse moves each step of the best path from the offset where it ends to that where it starts.
func (l *lattice) reverse(end int) {
	for step := l.steps[end]; end > 0; {
		end -= int(step)
		step, l.steps[end] = l.steps[end], step
	}
}

// addUnknown adds a run of unknown characters, which may be empty.
func (l *lattice) addUnknown(run string) {
	if run == "" {
		return
	}
	if node := l.trie.find(run); node != none && l.trie.ids[node] != none && !l.out.barred[l.trie.ids[node]] {
		l.out.addToken(l.trie.ids[node])
		return
	}
	start := l.out.ids.len()
	for i := range len(run) {
		id := l.bytes[run[i]]
		if id == none {
			l.out.ids.truncate(start)
			l.addUnk(run)
			return
		}
		l.out.ids.add(id)
	}
	l.out.checkLimit()
}

func (l *lattice) addUnk(run string) {
	if l.unk == none {
		l.out.meter.fail(fmt.Errorf("the tokenizer has no token for %.20q, and no unk_id", run))
		return
	}
	l.out.addToken(l.unk)
}
