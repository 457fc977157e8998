package tokenizer

import (
	"fmt"
	"strings"
)

// defineByteLevel describes a tokenizer of the model "gpt2".
func defineByteLevel(k *ggufKeys, v *ggufVocabulary) (*definition, frame) {
	kind := findByteLevelKind(k, v)
	if ggufKey(k, "add_space_prefix", false) {
		k.fail(unsupported("for a byte-level tokenizer, "+ggufPrefix+"add_space_prefix", true))
	}
	return &definition{
		model:        model{vocab: v.ids, merges: readGGUFMerges(k), ignoreMerges: kind.ignoreMerges},
		normalizer:   bpeNormalizer(k, kind.nfc, nil),
		preTokenizer: byteLevelCuts(kind.cuts...),
		decoder:      &component{Type: "ByteLevel"},
	}, v.frame(k, kind.addBOS, kind.addEOS)
}

// byteLevelCuts returns the pre-tokenizer that isolates the matches of each pattern in turn.
func byteLevelCuts(patterns ...string) *component {
	var steps []*component
	for _, expr := range patterns {
		step := &component{Type: "Split", Behavior: "Isolated"}
		step.Pattern.Regex = &expr
		if expr == digit { // the same, but faster
			step = &component{Type: "Digits", IndividualDigits: true}
		}
		steps = append(steps, step)
	}
	steps = append(steps, &component{Type: "ByteLevel", AddPrefixSpace: new(false), UseRegex: new(false)})
	return &component{Type: "Sequence", PreTokenizers: steps}
}

func readGGUFMerges(k *ggufKeys) [][2]string {
	lines := ggufKey[[]string](k, "merges", nil)
	if lines == nil {
		k.fail(fmt.Errorf("%smerges is missing", ggufPrefix))
	}
	merges := make([][2]string, len(lines))
	for i, line := range lines {
		left, right, ok := strings.Cut(line, " ")
		if !ok {
			k.fail(fmt.Errorf("merge %d, %.100q, is not two tokens with a space between them", i+1, line))
		}
		merges[i] = [2]string{left, right}
	}
	return merges
}
