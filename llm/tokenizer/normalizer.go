package tokenizer

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

// normalizer rewrites text before it is cut into words.
type normalizer func(span, *meter) span

var unicodeForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func newNormalizer(c *component) (normalizer, error) {
	if c == nil {
		return inSequence(nil), nil
	}
	switch c.Type {
	case "NFC", "NFD", "NFKC", "NFKD":
		form := unicodeForms[c.Type]
		return converting(func(text string) string { return normalForm(form, text) }), nil
	case "Lowercase":
		return converting(lowercase), nil
	case "Prepend":
		return func(s span, _ *meter) span { return s.prepend(c.Prepend) }, nil
	case "Replace":
		p, err := c.pattern()
		return func(s span, m *meter) span { return s.replace(p, c.Content, m) }, err
	case "Strip":
		return stripping(c.StripLeft, c.StripRight), nil
	case "BertNormalizer":
		return newBertNormalizer(c), nil
	case "Precompiled":
		return newPrecompiled(c.Charsmap)
	case "Sequence":
		steps, err := buildAll(c.Normalizers, newNormalizer)
		return inSequence(steps), err
	}
	return nil, unsupported("type", c.Type)
}

func inSequence(steps []normalizer) normalizer {
	return func(s span, m *meter) span {
		for _, step := range steps {
			s = step(s, m)
		}
		return s
	}
}

// pieceBytes is roughly how much text is converted at a time, since conversion can allocate many times the text's size.
const pieceBytes = 16 << 10

// converting applies f, which must not look across the start of a combining sequence.
func converting(f func(string) string) normalizer {
	convert := func(text string) string {
		if len(text) <= pieceBytes {
			return betweenGuards(text, f)
		}
		var pieces []string
		changed := false
		for rest := text; rest != ""; {
			end := nextSequence(rest, pieceBytes)
			piece := betweenGuards(rest[:end], f)
			changed = changed || piece != rest[:end]
			pieces = append(pieces, piece)
			rest = rest[end:]
		}
		if !changed {
			return text
		}
		return strings.Join(pieces, "")
	}
	return func(s span, _ *meter) span { return s.convert(convert) }
}

// betweenGuards applies f to the parts of text that are valid UTF-8.
func betweenGuards(text string, f func(string) string) string {
	if !strings.Contains(text, guard) {
		return f(text)
	}
	parts := strings.Split(text, guard)
	for i, part := range parts {
		parts[i] = f(part)
	}
	return strings.Join(parts, guard)
}

func stripping(left, right bool) normalizer {
	return func(s span, _ *meter) span {
		if left {
			s = s.slice(leadingSpace(s.text), len(s.text))
		}
		if right {
			s = s.slice(0, len(s.text)-trailingSpace(s.text))
		}
		return s
	}
}

// lowercase is strings.ToLower, except for the one letter that becomes two characters.
func lowercase(text string) string {
	return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307"))
}
