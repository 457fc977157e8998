package tokenizer

import (
	"fmt"
	"unicode/utf8"
)

// component is a normalizer, pre-tokenizer, post-processor or decoder as
// tokenizer.json spells it. Type says which of the other fields count.
type component struct {
	Type string `json:"type"`

	// Sequence
	Normalizers   []*component `json:"normalizers"`
	PreTokenizers []*component `json:"pretokenizers"`
	Processors    []*component `json:"processors"`
	Decoders      []*component `json:"decoders"`

	// Replace, Split and Punctuation
	Pattern  struct{ String, Regex *string } `json:"pattern"`
	Content  string                          `json:"content"`
	Behavior string                          `json:"behavior"`
	Invert   bool                            `json:"invert"`

	// Prepend
	Prepend string `json:"prepend"`

	// Strip: the normalizer, then the decoder (with Content)
	StripLeft  bool `json:"strip_left"`
	StripRight bool `json:"strip_right"`
	Start      int  `json:"start"`
	Stop       int  `json:"stop"`

	// Digits
	IndividualDigits bool `json:"individual_digits"`

	// ByteLevel and Metaspace; an absent flag is true
	AddPrefixSpace *bool  `json:"add_prefix_space"`
	UseRegex       *bool  `json:"use_regex"`
	Split          *bool  `json:"split"`
	Replacement    string `json:"replacement"`
	PrependScheme  string `json:"prepend_scheme"`

	// BertNormalizer; an absent flag is true, but StripAccents follows Lowercase
	CleanText          *bool `json:"clean_text"`
	HandleChineseChars *bool `json:"handle_chinese_chars"`
	StripAccents       *bool `json:"strip_accents"`
	Lowercase          *bool `json:"lowercase"`

	// Precompiled
	Charsmap []byte `json:"precompiled_charsmap"`

	// TemplateProcessing
	Single        []templateItem                   `json:"single"`
	Pair          []templateItem                   `json:"pair"`
	SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`

	// BertProcessing and RobertaProcessing
	CLS *tokenAndID `json:"cls"`
	SEP *tokenAndID `json:"sep"`

	// WordPiece, the decoder
	Prefix  string `json:"prefix"`
	Cleanup bool   `json:"cleanup"`
}

func (c *component) pattern() (pattern, error) {
	switch p := c.Pattern; {
	case p.Regex != nil:
		return compileRegex(*p.Regex)
	case p.String == nil:
		return nil, fmt.Errorf("%s has no pattern", c.Type)
	case *p.String == "":
		return nil, unsupported(c.Type+" pattern", "")
	default:
		return literal(*p.String), nil
	}
}

// metaspace returns the character that stands for a space, and where it is prepended.
func (c *component) metaspace() (replacement, scheme string, err error) {
	if utf8.RuneCountInString(c.Replacement) != 1 {
		return "", "", fmt.Errorf("the Metaspace replacement %q is not one character", c.Replacement)
	}
	scheme = c.PrependScheme
	switch {
	case !enabled(c.AddPrefixSpace):
		if scheme != "" && scheme != "never" {
			return "", "", fmt.Errorf("prepend_scheme %q contradicts add_prefix_space false", scheme)
		}
		scheme = "never"
	case scheme == "":
		scheme = "always"
	case scheme != "always" && scheme != "first" && scheme != "never":
		return "", "", unsupported("prepend_scheme", scheme)
	}
	return c.Replacement, scheme, nil
}

func enabled(flag *bool) bool { return flag == nil || *flag }

// buildAll builds the members of a Sequence.
func buildAll[T any](members []*component, build func(*component) (T, error)) ([]T, error) {
	built := make([]T, len(members))
	for i, member := range members {
		var err error
		built[i], err = build(member)
		if err != nil {
			return nil, err
		}
	}
	return built, nil
}

// unsupported refuses a setting by name.
func unsupported(setting string, value any) error {
	return fmt.Errorf("%s %#v is not supported", setting, value)
}
