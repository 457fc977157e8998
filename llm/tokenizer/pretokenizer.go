package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// preTokenizer cuts text into words, which no token spans. It is called once per encoding, and returns a
// function that takes spans and passes their words to emit. No span, in or out, is empty.
type preTokenizer func(m *meter, emit func(span)) func(span)

func newPreTokenizer(c *component) (preTokenizer, error) {
	if c == nil {
		return chain(), nil
	}
	switch c.Type {
	case "ByteLevel":
		return newByteLevel(c)
	case "Metaspace":
		return newMetaspace(c)
	case "Split":
		p, err := c.pattern()
		if err != nil {
			return nil, err
		}
		return newSplit(p, c.Behavior, c.Invert)
	case "Punctuation":
		return newSplit(anyOf(isPunctuation), cmp.Or(c.Behavior, "Isolated"), false)
	case "Digits":
		if c.IndividualDigits {
			return splitting(anyOf(unicode.IsNumber), isolated, false), nil
		}
		return splitting(anyOf(unicode.IsNumber), contiguous, false), nil
	case "BertPreTokenizer":
		atSpaces := splitting(anyOf(unicode.IsSpace), removed, false)
		return chain(atSpaces, splitting(anyOf(isPunctuation), isolated, false)), nil
	case "WhitespaceSplit":
		return splitting(anyOf(unicode.IsSpace), removed, false), nil
	case "Whitespace":
		atSpaces := splitting(anyOf(unicode.IsSpace), removed, false)
		return chain(atSpaces, splitting(anyOf(isWord), contiguous, false)), nil
	case "Sequence":
		steps, err := buildAll(c.PreTokenizers, newPreTokenizer)
		return chain(steps...), err
	}
	return nil, unsupported("type", c.Type)
}

// chain feeds the words of each step to the next.
func chain(steps ...preTokenizer) preTokenizer {
	return func(m *meter, emit func(span)) func(span) {
		for _, step := range slices.Backward(steps) {
			cut := step(m, emit)
			emit = func(word span) { cut(word.spelled()) }
		}
		return emit
	}
}

func newByteLevel(c *component) (preTokenizer, error) {
	cut := chain()
	if enabled(c.UseRegex) {
		words, err := compileRegex(gpt2Words)
		if err != nil {
			return nil, err
		}
		cut = splitting(words, isolated, false)
	}
	return func(m *meter, emit func(span)) func(span) {
		next := cut(m, func(word span) {
			word.rawBytes = true
			emit(word)
		})
		return func(s span) {
			if enabled(c.AddPrefixSpace) && !strings.HasPrefix(s.text, " ") {
				s = s.prepend(" ")
			}
			next(s)
		}
	}, nil
}

func newMetaspace(c *component) (preTokenizer, error) {
	replacement, scheme, err := c.metaspace()
	if err != nil {
		return nil, err
	}
	cut := chain()
	if enabled(c.Split) {
		cut = splitting(literal(replacement), mergedWithNext, false)
	}
	replaceSpaces := func(text string) string { return strings.ReplaceAll(text, " ", replacement) }
	return func(m *meter, emit func(span)) func(span) {
		next := cut(m, emit)
		return func(s span) {
			wanted := scheme == "always" || scheme == "first" && s.lead > 0
			if wanted && !strings.HasPrefix(s.text, " ") && !strings.HasPrefix(s.text, replacement) {
				s = s.prepend(replacement)
			}
			next(s.convert(replaceSpaces))
		}
	}, nil
}
