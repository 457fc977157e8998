package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// newBertNormalizer returns BERT's normalizer. Unless it is told otherwise, it strips accents if it lowers the case.
func newBertNormalizer(c *component) normalizer {
	clean := enabled(c.CleanText)
	spaceChinese := enabled(c.HandleChineseChars)
	lower := enabled(c.Lowercase)
	strip := lower
	if c.StripAccents != nil {
		strip = *c.StripAccents
	}
	var steps []normalizer
	if clean {
		steps = append(steps, converting(cleanText))
	}
	if spaceChinese {
		steps = append(steps, converting(spaceAroundChinese))
	}
	if strip {
		steps = append(steps, converting(stripAccents))
	}
	if lower {
		steps = append(steps, converting(lowercase))
	}
	return inSequence(steps)
}

// cleanText drops control characters, and makes all white space a plain space.
func cleanText(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t' || r == '\n' || r == '\r':
			return ' '
		case r == utf8.RuneError || isControl(r):
			return none
		case unicode.IsSpace(r):
			return ' '
		}
		return r
	}, text)
}

// chinese holds the ideographs that BERT makes words of their own. As in Python, it lacks U+2B820 to U+2B91F.
var chinese = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x3400, Hi: 0x4DBF, Stride: 1},
		{Lo: 0x4E00, Hi: 0x9FFF, Stride: 1},
		{Lo: 0xF900, Hi: 0xFAFF, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1},
		{Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1},
		{Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

func isChinese(r rune) bool { return r >= utf8.RuneSelf && unicode.Is(chinese, r) }

func spaceAroundChinese(text string) string {
	if !strings.ContainsFunc(text, isChinese) {
		return text
	}
	out := make([]byte, 0, 2*len(text))
	for _, r := range text {
		if isChinese(r) {
			out = append(utf8.AppendRune(append(out, ' '), r), ' ')
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return string(out)
}

func stripAccents(text string) string {
	return strings.Map(func(r rune) rune {
		if isNonspacingMark(r) {
			return none
		}
		return r
	}, normalForm(norm.NFD, text))
}

// wordPieceCleanups are applied to each token in turn, so one with a space inside meets only added tokens.
var wordPieceCleanups = [][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"}, {" 'm", "'m"},
	{" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

// joinWordPieces is the WordPiece decoder: a token without the prefix starts a new word.
func joinWordPieces(prefix string, cleanup bool) edit {
	return func(token string, first bool, _ *meter) string {
		if !first {
			rest, continues := strings.CutPrefix(token, prefix)
			token = rest
			if !continues {
				token = " " + token
			}
		}
		if cleanup {
			for _, c := range wordPieceCleanups {
				token = strings.ReplaceAll(token, c[0], c[1])
			}
		}
		return token
	}
}
