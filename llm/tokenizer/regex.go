package tokenizer

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/dlclark/regexp2/v2/syntax"
)

const maxRegexBytes = 64 << 10

// compileRegex compiles an expression in Oniguruma's dialect, which tokenizer.json uses.
func compileRegex(expr string) (pattern, error) {
	if len(expr) > maxRegexBytes {
		return nil, fmt.Errorf("a pattern has %d bytes, past the limit of %d", len(expr), maxRegexBytes)
	}
	translated, err := translateRegex(expr)
	if err != nil {
		return nil, fmt.Errorf("pattern %#q: %w", expr, err)
	}
	tree, err := syntax.Parse(translated, syntax.ParseOptions{RegexOptions: syntax.Multiline})
	if err != nil {
		return nil, fmt.Errorf("pattern %#q: %w", expr, err)
	}
	var c regexCompiler
	start := c.compile(tree.Root, nil)
	if c.err != nil {
		return nil, fmt.Errorf("pattern %#q: %w", expr, c.err)
	}
	return (&regex{start, c.loops}).find, nil
}

// wordClass lists the members of Oniguruma's \w, which is wider than regexp2's.
const wordClass = `\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}Ⓐ-ⓩ🄰-🅉🅐-🅩🅰-🆉`

// classExcept matches the one intersection that is supported: of properties, as in Kimi's [\p{L}\p{M}&&[^\p{Han}]].
const classExcept = `\[(?:\\p\{\w+\})+&&\[\^(?:\\p\{\w+\})+\]\]`

var (
	isClassExcept = regexp.MustCompile(`^` + classExcept + `$`).MatchString
	regexToken    = regexp.MustCompile(`(?s)` + classExcept +
		`|\\[pPx]\{[^}]*\}|\\.|\{\d*,?\d*\}\+?|\(\?[a-zA-Z-]+|&&|.`)
	// foreignToken matches what the two dialects both accept but read differently.
	foreignToken = regexp.MustCompile(`^(\\[bBGhHKNOyY<>]|\{,\d+\}|\{[\d,]+\}\+|\(\?.*[^?i-].*)$`)
)

// translateRegex respells expr for regexp2, or names the syntax that has no sure equivalent.
func translateRegex(expr string) (string, error) {
	var out strings.Builder
	inClass := false
	for _, token := range regexToken.FindAllString(expr, -1) {
		switch {
		case !inClass && isClassExcept(token):
			token = strings.Replace(token, "&&[^", "-[", 1)
		case inClass && (token[0] == '[' || token == "&&" || token == `\W`):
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
