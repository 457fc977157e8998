package tokenizer

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// compileRegex compiles an expression in Oniguruma's dialect, which tokenizer.json uses.
func compileRegex(expr string) (pattern, error) {
	translated, err := translateRegex(expr)
	if err != nil {
		return nil, fmt.Errorf("pattern %#q: %w", expr, err)
	}
	re, err := regexp2.Compile(translated, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err != nil {
		return nil, fmt.Errorf("pattern %#q: %w", expr, err)
	}
	return func(text string, found func(start, end int)) {
		runes := []rune(text)
		index, offset := 0, 0
		byteOffset := func(runeIndex int) int {
			for ; index < runeIndex; index++ {
				offset += utf8.RuneLen(runes[index])
			}
			return offset
		}
		lastEnd := -1
		// Without a time-out or a stack limit, matching cannot fail.
		_ = re.FindRunesMatches(runes, 0, func(m regexp2.MatchView) bool {
			start, length, _ := m.GroupRange(0)
			if end := start + length; end > lastEnd { // no empty match directly after another match
				found(byteOffset(start), byteOffset(end))
				lastEnd = end
			}
			return true
		})
	}, nil
}

// wordClass lists the members of Oniguruma's \w, which is wider than regexp2's.
const wordClass = `\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}Ⓐ-ⓩ🄰-🅉🅐-🅩🅰-🆉`

var (
	regexToken = regexp.MustCompile(`(?s)\\[pPx]\{[^}]*\}|\\.|\{\d*,?\d*\}\+?|\(\?[a-zA-Z-]+|&&|.`)
	// foreignToken matches what the two dialects both accept but read differently.
	foreignToken = regexp.MustCompile(`^(\\[bBGhHKNOyY<>]|\{,\d+\}|\{[\d,]+\}\+|\(\?.*[^?i-].*)$`)
)

// translateRegex respells expr for regexp2, or names the syntax that has no sure equivalent.
func translateRegex(expr string) (string, error) {
	var out strings.Builder
	inClass := false
	for _, token := range regexToken.FindAllString(expr, -1) {
		switch {
		case inClass && (token == "[" || token == "&&" || token == `\W`):
			return "", unsupported("within a class, the syntax", token)
		case foreignToken.MatchString(token):
			return "", unsupported("the syntax", token)
		case token == "[" || token == "]":
			inClass = token == "["
		case token == `\w` && inClass:
			token = wordClass
		case token == `\w`:
			token = "[" + wordClass + "²³¹¼-¾]"
		case token == `\W`:
			token = "[^" + wordClass + "²³¹¼-¾]"
		}
		out.WriteString(token)
	}
	return out.String(), nil
}
