package tokenizer

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// defineUnigram describes a tokenizer of the model "t5", which XLM-RoBERTa has too.
func defineUnigram(k *ggufKeys, v *ggufVocabulary) (*definition, frame) {
	prepend := ggufKey(k, "add_space_prefix", true)
	marking := &component{Type: "Metaspace", Replacement: spaceMark, AddPrefixSpace: &prepend}
	normalizers := []*component{{Type: "Precompiled", Charsmap: readGGUFCharsmap(k)}}
	cuts := []*component{marking}
	switch collapse := ggufKey(k, "remove_extra_whitespaces", false); {
	case collapse && prepend:
		cuts = []*component{{Type: "WhitespaceSplit"}, marking}
	case collapse:
		runs := &component{Type: "Replace", Content: " "}
		runs.Pattern.Regex = new(" {2,}")
		normalizers = append(normalizers, &component{Type: "Strip", StripLeft: true, StripRight: true}, runs)
	}
	return &definition{
		model: model{
			kind: unigramModel, vocab: v.ids, unk: v.unk(), scores: v.unigramScores(k), byteFallback: true,
		},
		normalizer:   &component{Type: "Sequence", Normalizers: normalizers},
		preTokenizer: &component{Type: "Sequence", PreTokenizers: cuts},
		decoder:      &component{Type: "Sequence", Decoders: []*component{marking, {Type: "ByteFallback"}}},
	}, v.frame(k, false, true)
}

// unigramScores returns the scores as Python would read them from a tokenizer.json.
func (v *ggufVocabulary) unigramScores(k *ggufKeys) []float64 {
	stored := ggufKey[[]float64](k, "scores", nil)
	if ok := v.checkLength(k, "scores", len(stored)); !ok {
		return nil
	}
	scores := make([]float64, len(stored))
	for id, score := range stored {
		if v.types[id] == unusedToken {
			continue // its score would lower that of unknown characters
		}
		var err error
		scores[id], err = parseScore(strconv.FormatFloat(score, 'g', -1, 64))
		if err != nil || math.IsNaN(score) {
			k.fail(fmt.Errorf("token %d has the score %v", id, score))
		}
	}
	return scores
}

// readGGUFCharsmap takes a list of bytes, or one of the characters of base64, as some of Ollama's files have.
func readGGUFCharsmap(k *ggufKeys) []byte {
	const name = "precompiled_charsmap"
	if characters, ok := k.metadata[ggufPrefix+name].([]string); ok {
		data, err := base64.StdEncoding.DecodeString(strings.Join(characters, ""))
		if err != nil {
			k.fail(fmt.Errorf("%s%s: %w", ggufPrefix, name, err))
		}
		return data
	}
	values := ggufKey[[]int64](k, name, nil)
	data := make([]byte, len(values))
	for i, value := range values {
		data[i] = byte(value)
	}
	return data
}
