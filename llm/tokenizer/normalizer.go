package tokenizer

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

// normalizer rewrites text before it is cut into words.
type normalizer func(span) span

var unicodeForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func newNormalizer(c *component) (normalizer, error) {
	if c == nil {
		return func(s span) span { return s }, nil
	}
	switch c.Type {
	case "NFC", "NFD", "NFKC", "NFKD":
		form := unicodeForms[c.Type]
		return converting(func(text string) string { return normalForm(form, text) }), nil
	case "Lowercase":
		return converting(lowercase), nil
	case "Prepend":
		return func(s span) span { return s.prepend(c.Prepend) }, nil
	case "Replace":
		p, err := c.pattern()
		return func(s span) span { return s.replace(p, c.Content) }, err
	case "Strip":
		return stripping(c.StripLeft, c.StripRight), nil
	case "Sequence":
		steps, err := buildAll(c.Normalizers, newNormalizer)
		return func(s span) span {
			for _, step := range steps {
				s = step(s)
			}
			return s
		}, err
	}
	return nil, unsupported("type", c.Type)
}

func converting(f func(string) string) normalizer {
	return func(s span) span { return s.convert(f) }
}

func stripping(left, right bool) normalizer {
	return func(s span) span {
		if left {
			s = s.slice(leadingSpace(s.text), len(s.text))
		}
		if right {
			s = s.slice(0, len(s.text)-trailingSpace(s.text))
		}
		return s
	}
}

// lowercase adds to strings.ToLower the one letter that becomes two characters.
func lowercase(text string) string {
	return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307"))
}
