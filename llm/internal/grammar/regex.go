package grammar

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Regex matches the texts that a regular expression matches as a whole.
//
// The syntax is RE2's. As in JSON Schema's dialect, ECMA-262, it also has \uXXXX and, right after
// a leading ^, lookahead; and \s and the dot know Unicode's spaces and line ends.
func (b *Builder) Regex(pattern string, escapes *Escapes) (*Expr, error) {
	return b.regex(pattern, escapes, Empty)
}

// Search matches the texts in which a regular expression finds a match; see [Builder.Regex].
func (b *Builder) Search(pattern string, escapes *Escapes) (*Expr, error) {
	return b.regex(pattern, escapes, b.AnyText(escapes))
}

func (b *Builder) regex(pattern string, escapes *Escapes, padding *Expr) (*Expr, error) {
	const maxPatternBytes = 64 << 10
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("%w: a regular expression has more than %d bytes", ErrTooComplex, maxPatternBytes)
	}
	// The parser copies a table of up to 5 KB for each Unicode class.
	b.allocate(5 << 10 * (strings.Count(pattern, `\p`) + strings.Count(pattern, `\P`)))
	b.Spend(len(pattern))
	lookaheads, pattern := cutLookaheads(pattern)
	e, err := b.parseRegex(pattern, escapes, padding, padding)
	for _, l := range lookaheads {
		ahead, aheadErr := b.parseRegex(l.pattern, escapes, Empty, b.AnyText(escapes))
		err = cmp.Or(err, aheadErr)
		if l.negative {
			e = b.Subtract(e, ahead)
		} else {
			e = b.Intersect(e, ahead)
		}
	}
	return e, err
}

func (b *Builder) parseRegex(pattern string, escapes *Escapes, before, after *Expr) (*Expr, error) {
	parsed, err := syntax.Parse(toRE2(pattern), syntax.Perl)
	if err != nil {
		return Nothing, err
	}
	r := regexBuilder{Builder: b, escapes: escapes}
	e := r.padded(parsed, before, after)
	return e, r.err
}

var errAnchor = errors.New(`a regular expression can have ^ and $ only at its ends, and no \b or \B`)

type regexBuilder struct {
	*Builder
	escapes *Escapes
	err     error
}

// padded returns the expression for re, with before and after it what may lie between it and the
// ends of the text. Each is nil where re is not at that end, and an anchor there does away with it.
func (r *regexBuilder) padded(re *syntax.Regexp, before, after *Expr) *Expr {
	parts := make([]*Expr, len(re.Sub))
	switch {
	case !hasAnchor(re):
		return r.Sequence(orEmpty(before), r.unanchored(re), orEmpty(after))
	case re.Op == syntax.OpBeginText && before != nil:
		return orEmpty(after)
	case re.Op == syntax.OpEndText && after != nil:
		return orEmpty(before)
	case re.Op == syntax.OpCapture || re.Op == syntax.OpAlternate:
		for i, sub := range re.Sub {
			parts[i] = r.padded(sub, before, after)
		}
		return r.Choice(parts...)
	case re.Op == syntax.OpQuest:
		return r.Choice(r.Sequence(orEmpty(before), orEmpty(after)), r.padded(re.Sub[0], before, after))
	case re.Op == syntax.OpConcat:
		for i, sub := range re.Sub {
			var subAfter *Expr
			if i == len(parts)-1 {
				subAfter = after
			}
			parts[i] = r.padded(sub, before, subAfter)
			before = nil
			if sub.Op == syntax.OpBeginText {
				before = Empty // What follows is still at the start.
			}
		}
		return r.Sequence(parts...)
	}
	r.err = errAnchor
	return Nothing
}

func orEmpty(e *Expr) *Expr {
	if e == nil {
		return Empty
	}
	return e
}

func hasAnchor(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpBeginText, syntax.OpEndText, syntax.OpBeginLine, syntax.OpEndLine,
		syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		return true
	}
	for _, sub := range re.Sub {
		if hasAnchor(sub) {
			return true
		}
	}
	return false
}

func (r *regexBuilder) unanchored(re *syntax.Regexp) *Expr {
	var parts []*Expr
	for _, sub := range re.Sub {
		parts = append(parts, r.unanchored(sub))
	}
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpCapture, syntax.OpConcat:
		return r.Sequence(parts...)
	case syntax.OpAlternate:
		return r.Choice(parts...)
	case syntax.OpStar:
		return r.Repeat(parts[0], 0, Unbounded)
	case syntax.OpPlus:
		return r.Repeat(parts[0], 1, Unbounded)
	case syntax.OpQuest:
		return r.Optional(parts[0])
	case syntax.OpRepeat:
		if re.Max < 0 {
			return r.Repeat(parts[0], re.Min, Unbounded)
		}
		return r.Repeat(parts[0], re.Min, re.Max)
	case syntax.OpLiteral:
		return r.literal(re)
	case syntax.OpCharClass:
		ranges := make([]Range, len(re.Rune)/2)
		for i := range ranges {
			ranges[i] = Range{re.Rune[2*i], re.Rune[2*i+1]}
		}
		return r.Class(ranges, r.escapes)
	case syntax.OpAnyChar:
		return r.AnyCharacter(r.escapes)
	case syntax.OpAnyCharNotNL:
		return r.Class(complement(lineEnds), r.escapes)
	}
	return Nothing
}

func (r *regexBuilder) literal(re *syntax.Regexp) *Expr {
	parts := make([]*Expr, len(re.Rune))
	for i, c := range re.Rune {
		cases := []Range{{c, c}}
		if re.Flags&syntax.FoldCase != 0 {
			for other := unicode.SimpleFold(c); other != c; other = unicode.SimpleFold(other) {
				cases = append(cases, Range{other, other})
			}
		}
		parts[i] = r.class(cases, r.escapes)
	}
	return r.Sequence(parts...)
}

// ECMA-262's line terminators and white space.
var (
	lineEnds = []Range{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}
	spaces   = []Range{
		{'\t', '\r'}, {' ', ' '}, {0xa0, 0xa0}, {0x1680, 0x1680}, {0x2000, 0x200a},
		{0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}, {0xfeff, 0xfeff},
	}
)

// regexPiece finds the escapes, and the brackets that say whether they are in a class.
var regexPiece = regexp.MustCompile(
	`(?s)\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u[[:xdigit:]]{4}|\\u\{|\\.|\[:\^?\w+:\]|\[\^?\]?|\]`)

// toRE2 rewrites the escapes that RE2 lacks or reads otherwise.
func toRE2(pattern string) string {
	inClass := false
	return regexPiece.ReplaceAllStringFunc(pattern, func(piece string) string {
		switch {
		case piece == `\s`:
			return spellClass(spaces, inClass)
		case piece == `\S`:
			return spellClass(complement(spaces), inClass)
		case piece == `\u{`:
			return `\x{`
		case strings.HasPrefix(piece, `\u`) && len(piece) >= len(`\u0000`):
			var units []uint16
			for digits := range strings.SplitSeq(piece[2:], `\u`) {
				unit, err := strconv.ParseUint(digits, 16, 16)
				if err != nil {
					return piece // for the parser to report
				}
				units = append(units, uint16(unit))
			}
			if len(units) == 1 {
				return fmt.Sprintf(`\x{%x}`, units[0])
			}
			return fmt.Sprintf(`\x{%x}`, utf16.Decode(units)[0])
		case piece == "]" || piece == "[]" && inClass || piece == "[^]" && inClass:
			inClass = false
		case piece[0] == '[' && !strings.HasSuffix(piece, ":]"):
			inClass = true
		}
		return piece
	})
}

func spellClass(ranges []Range, inClass bool) string {
	var spelled strings.Builder
	for _, r := range ranges {
		fmt.Fprintf(&spelled, `\x{%x}-\x{%x}`, r.Low, r.High)
	}
	if inClass {
		return spelled.String()
	}
	return "[" + spelled.String() + "]"
}
