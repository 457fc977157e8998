package tokenizer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// byteLevelKind is what a name in tokenizer.ggml.pre stands for.
type byteLevelKind struct {
	words        string // the pattern that cuts text into words
	singleDigits bool   // digits are cut off first
	ignoreMerges bool
	nfc, addBOS  bool // unless the file says otherwise
}

const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|`
	wordLead     = `[^\r\n\p{L}\p{N}]?`
	spaceRuns    = `|\s*[\r\n]+|\s+(?!\S)|\s+`
	upperLetter  = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lowerLetter  = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`

	llama3Words = contractions + wordLead + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaceRuns
	qwen2Words  = contractions + wordLead + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaceRuns
	qwen35Words = contractions + wordLead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*` + spaceRuns
	tekkenWords = wordLead + upperLetter + `*` + lowerLetter + `+|` + wordLead + upperLetter + `+` + lowerLetter + `*` +
		`|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + spaceRuns
)

var byteLevelKinds = map[string]byteLevelKind{
	"gpt-2":            {words: gpt2Words},
	"smollm":           {words: gpt2Words, singleDigits: true},
	"llama-bpe":        {words: llama3Words, ignoreMerges: true, addBOS: true},
	"llama3":           {words: llama3Words, ignoreMerges: true, addBOS: true},
	"llama-v3":         {words: llama3Words, ignoreMerges: true, addBOS: true},
	"smaug-bpe":        {words: llama3Words}, // some fine-tunes of Llama 3
	"lfm2":             {words: llama3Words, ignoreMerges: true, addBOS: true},
	"qwen2":            {words: qwen2Words, nfc: true},
	"deepseek-r1-qwen": {words: qwen2Words, nfc: true},
	"qwen35":           {words: qwen35Words, nfc: true},
	"tekken":           {words: tekkenWords, ignoreMerges: true, addBOS: true}, // Mistral since NeMo
	"pixtral":          {words: tekkenWords, ignoreMerges: true, addBOS: true},
}

// defineByteLevel describes a tokenizer of the model "gpt2".
func defineByteLevel(k *ggufKeys, v *ggufVocabulary) (_ *definition, addBOS bool) {
	name := ggufKey(k, "pre", "default")
	kind, ok := byteLevelKinds[name]
	if name == "default" {
		k.fail(fmt.Errorf("%spre does not say how text is cut into words: "+
			"convert the model again with a current llama.cpp", ggufPrefix))
	} else if !ok {
		known := strings.Join(slices.Sorted(maps.Keys(byteLevelKinds)), ", ")
		k.fail(fmt.Errorf("%w, only %s", unsupported(ggufPrefix+"pre", name), known))
	}

	var steps []*component
	if kind.singleDigits {
		steps = append(steps, &component{Type: "Digits", IndividualDigits: true})
	}
	words := &component{Type: "Split", Behavior: "Isolated"}
	words.Pattern.Regex = &kind.words
	steps = append(steps, words, &component{Type: "ByteLevel", AddPrefixSpace: new(false), UseRegex: new(false)})
	if ggufKey(k, "add_space_prefix", false) {
		k.fail(unsupported("for a byte-level tokenizer, "+ggufPrefix+"add_space_prefix", true))
	}
	return &definition{
		model:        model{vocab: v.ids, merges: readGGUFMerges(k), ignoreMerges: kind.ignoreMerges},
		preTokenizer: &component{Type: "Sequence", PreTokenizers: steps},
		decoder:      &component{Type: "ByteLevel"},
	}, kind.addBOS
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
