package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// Decode returns the text of ids. It skips special tokens, and ids outside the
// vocabulary, since models pad theirs. Bytes that form no character become U+FFFD.
func (t *Tokenizer) Decode(ids []int32) string {
	var text strings.Builder
	s := t.NewStream(nil)
	for _, id := range ids {
		text.WriteString(s.Push(id))
	}
	text.WriteString(s.Flush())
	return text.String()
}

// Piece returns the bytes that a token, special or not, stands for in the middle
// of a text. They need not be whole characters. It returns nil for an unknown id.
func (t *Tokenizer) Piece(id int32) []byte {
	token, ok := t.vocab.token(id)
	if !ok {
		return nil
	}
	return []byte(applyEdits(t.decoder.textEdits, t.decoder.bytesOf(token, false), false))
}

// Excerpt returns the text of ids from the middle of a text, special tokens included. A character
// that is cut at either end becomes U+FFFD.
func (t *Tokenizer) Excerpt(ids []int32) string {
	var text []byte
	for _, id := range ids {
		text = append(text, t.Piece(id)...)
	}
	return strings.ToValidUTF8(string(text), "\ufffd")
}

// Stream decodes ids as they are generated. The strings that it returns are each
// valid UTF-8, and join to what [Tokenizer.Decode] gives. A Stream belongs to one
// goroutine at a time.
type Stream struct {
	vocab   *vocabulary
	decoder *decoder
	shown   map[int32]bool // special tokens that are not skipped

	sawToken bool
	sawText  bool
	partial  string // the first bytes of a character
	toTrim   int    // characters that may yet be trimmed from the start
	held     string // characters that are trimmed if the text ends here
}

// NewStream returns a stream for the ids that follow prompt, which may be nil.
// The prompt's own text is left out, but a continuation keeps the leading space
// that the start of a text would lose.
func (t *Tokenizer) NewStream(prompt []int32) *Stream {
	s := &Stream{vocab: t.vocab, decoder: &t.decoder, toTrim: t.decoder.trim.start}
	for _, id := range prompt {
		s.Push(id)
	}
	return s
}

// Show makes the stream spell the special tokens among ids from now on, instead of skipping them.
func (s *Stream) Show(ids []int32) {
	if s.shown == nil {
		s.shown = map[int32]bool{}
	}
	for _, id := range ids {
		s.shown[id] = true
	}
}

// Push returns the text that id completes, which may be empty.
func (s *Stream) Push(id int32) string {
	token, ok := s.vocab.token(id)
	if !ok || s.vocab.special[id] && !s.shown[id] {
		return ""
	}
	raw := s.partial + s.decoder.bytesOf(token, !s.sawToken)
	s.sawToken = true
	complete := len(raw) - partialLength(raw)
	s.partial = raw[complete:]
	return s.release(raw[:complete])
}

// Flush ends the stream. It returns U+FFFD if that leaves a character unfinished.
func (s *Stream) Flush() string {
	text := s.release(s.partial)
	s.partial, s.held = "", ""
	return text
}

// release turns bytes that no later token can change into text.
func (s *Stream) release(raw string) string {
	if raw == "" {
		return ""
	}
	d := s.decoder
	text := applyEdits(d.textEdits, repairUTF8(raw, d.byteFallback), !s.sawText)
	s.sawText = true

	text, trimmed := cutRepeated(strings.CutPrefix, text, d.trim.char, s.toTrim)
	s.toTrim -= trimmed
	if text != "" {
		s.toTrim = 0
	}
	text = s.held + text
	ready, _ := cutRepeated(strings.CutSuffix, text, d.trim.char, d.trim.stop)
	s.held = text[len(ready):]
	return ready
}

// partialLength counts the bytes at the end of raw that more bytes could make a character.
func partialLength(raw string) int {
	for n := 1; n <= min(len(raw), utf8.UTFMax-1); n++ {
		if tail := raw[len(raw)-n:]; !utf8.FullRuneInString(tail) {
			return n
		}
	}
	return 0
}

// repairUTF8 replaces invalid UTF-8 with U+FFFD: one for each byte if perByte, or else one for each
// truncated character. Python's ByteFallback and ByteLevel decoders differ in this way.
func repairUTF8(raw string, perByte bool) string {
	if utf8.ValidString(raw) {
		return raw
	}
	var text strings.Builder
	for raw != "" {
		r, size := utf8.DecodeRuneInString(raw)
		if r == utf8.RuneError && !perByte {
			for size < len(raw) && !utf8.FullRuneInString(raw[:size+1]) {
				size++
			}
		}
		text.WriteRune(r)
		raw = raw[size:]
	}
	return text.String()
}
