package tokenizer

// behavior says what a split does with the matches of its pattern.
type behavior int

const (
	removed behavior = iota
	isolated
	mergedWithPrevious
	mergedWithNext
	contiguous
)

var behaviors = map[string]behavior{
	"Removed":            removed,
	"Isolated":           isolated,
	"MergedWithPrevious": mergedWithPrevious,
	"MergedWithNext":     mergedWithNext,
	"Contiguous":         contiguous,
}

// joins reports whether two neighbouring parts belong to one word, given which are delimiters.
func (b behavior) joins(left, right bool) bool {
	switch b {
	case mergedWithPrevious:
		return !left && right
	case mergedWithNext:
		return left && !right
	case contiguous:
		return left == right
	default:
		return false
	}
}

func newSplit(p pattern, name string, invert bool) (preTokenizer, error) {
	b, ok := behaviors[name]
	if !ok {
		return nil, unsupported("behavior", name)
	}
	return splitting(p, b, invert), nil
}

// splitting cuts at delimiters: the matches of p or, if inverted, the text between them.
func splitting(p pattern, b behavior, invert bool) preTokenizer {
	return func(m *meter, emit func(span)) func(span) {
		return func(s span) {
			var word part // matched says whether its last part is a delimiter
			flush := func() {
				if dropped := b == removed && word.matched; !dropped && word.start < word.end && m.err == nil {
					emit(s.slice(word.start, word.end))
				}
			}
			first := true
			partition(s.text, p, m, func(next part) {
				delimiter := next.matched != invert
				if !first && !b.joins(word.matched, delimiter) {
					flush()
					word.start = next.start
				}
				word.end = next.end
				word.matched = delimiter
				first = false
			})
			flush()
		}
	}
}
