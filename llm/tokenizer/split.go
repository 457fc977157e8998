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
	return func(s span, emit func(span)) {
		parts := partition(s.text, p)
		start := 0
		for i, part := range parts {
			delimiter := part.matched != invert
			if i+1 < len(parts) && b.joins(delimiter, parts[i+1].matched != invert) {
				continue
			}
			if dropped := b == removed && delimiter; !dropped && start < part.end {
				emit(s.slice(start, part.end))
			}
			start = part.end
		}
	}
}
