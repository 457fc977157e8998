package tokenizer

import "unicode/utf8"

// A byte-level vocabulary spells each byte with one visible character: Latin-1's
// own if it has one, and otherwise the next free one from U+0100.
var runeOfByte, byteOfRune = byteAlphabet()

func byteAlphabet() (runes [256]rune, bytes map[rune]byte) {
	bytes = make(map[rune]byte, len(runes))
	free := rune(0x100)
	for b := range runes {
		r := rune(b)
		if r <= ' ' || 0x7F <= r && r <= 0xA0 || r == 0xAD {
			r = free
			free++
		}
		runes[b], bytes[r] = r, byte(b)
	}
	return runes, bytes
}

// appendSpelled appends text in the byte alphabet.
func appendSpelled(spelled []byte, text string) []byte {
	for i := range len(text) {
		spelled = utf8.AppendRune(spelled, runeOfByte[text[i]])
	}
	return spelled
}

// unspellBytes undoes appendSpelled. A token with a character outside the alphabet,
// as added tokens may have, stands for itself.
func unspellBytes(token string) string {
	raw := make([]byte, 0, 64)
	for _, r := range token {
		b, ok := byteOfRune[r]
		if !ok {
			return token
		}
		raw = append(raw, b)
	}
	return string(raw)
}
