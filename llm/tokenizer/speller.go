package tokenizer

import "unicode/utf8"

// speller yields the ids of a word's characters, from which merging starts. It drops a character
// that the model cannot represent.
type speller struct {
	bpe      *bpe
	barred   map[int32]bool
	rest     span
	unknowns int // held back until the next known character, as Python does
}

func (s *speller) done() bool { return s.rest.text == "" }

// fill appends ids until there are at least n, or the word ends.
func (s *speller) fill(ids []int32, n int) []int32 {
	for len(ids) < n && !s.done() {
		ids = s.spell(ids, s.nextCharacter())
		if s.done() && s.unknowns > 0 {
			ids = append(ids, s.bpe.unk)
		}
	}
	return ids
}

func (s *speller) nextCharacter() rune {
	r := runeOfByte[s.rest.text[0]]
	size := 1
	if !s.rest.rawBytes {
		r, size = utf8.DecodeRuneInString(s.rest.text)
	}
	s.rest.text = s.rest.text[size:]
	return r
}

func (s *speller) spell(ids []int32, r rune) []int32 {
	if id, ok := s.bpe.chars[r]; ok && !s.barred[id] {
		if s.unknowns > 0 {
			ids = append(ids, s.bpe.unk)
			s.unknowns = 0
		}
		return append(ids, id)
	}
	if spelled, ok := s.spellAsBytes(ids, r); ok {
		return spelled
	}
	if s.bpe.unk != none {
		if s.unknowns > 0 && !s.bpe.fuseUnk {
			ids = append(ids, s.bpe.unk)
		}
		s.unknowns++
	}
	return ids
}

func (s *speller) spellAsBytes(ids []int32, r rune) ([]int32, bool) {
	var buffer [utf8.UTFMax]byte
	for _, value := range utf8.AppendRune(buffer[:0], r) {
		if s.bpe.bytes[value] == none {
			return nil, false
		}
		ids = append(ids, s.bpe.bytes[value])
	}
	return ids, true
}
