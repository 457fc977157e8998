package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// parseTokenizerJSON reads tokenizer.json. It skips truncation and padding, which
// transformers also switches off unless a call asks for them.
func parseTokenizerJSON(text string) (*definition, error) {
	var d definition
	fields := map[string]any{
		"added_tokens":   &d.added,
		"normalizer":     &d.normalizer,
		"pre_tokenizer":  &d.preTokenizer,
		"post_processor": &d.postProcessor,
		"decoder":        &d.decoder,
	}
	refusal := errors.New("missing")
	r := &jsonReader{text: text}
	r.object(func(key string) {
		if key == "model" {
			refusal = readModel(r, &d.model)
		} else {
			r.field(key, fields)
		}
	})
	if err := r.finish(); err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, fmt.Errorf("model: %w", refusal)
	}
	return &d, nil
}

// readModel leaves errors of syntax in r, and returns any other reason to refuse the model.
func readModel(r *jsonReader, m *model) error {
	var kind, prefix, suffix string
	var dropout float64
	fields := map[string]any{
		"type":                      &kind,
		"dropout":                   &dropout,
		"continuing_subword_prefix": &prefix,
		"end_of_word_suffix":        &suffix,
		"unk_token":                 &m.unk,
		"fuse_unk":                  &m.fuseUnk,
		"byte_fallback":             &m.byteFallback,
		"ignore_merges":             &m.ignoreMerges,
	}
	r.object(func(key string) {
		switch {
		case key == "vocab" && r.peek() == '{':
			m.vocab = readVocab(r)
		case key == "merges":
			m.merges = readMerges(r, len(m.vocab))
		default:
			r.field(key, fields)
		}
	})
	switch {
	case cmp.Or(kind, "BPE") != "BPE": // GPT-2's file is older than the field
		return unsupported("type", kind)
	case m.merges == nil:
		return errors.New("merges are missing, and only BPE is supported")
	case dropout != 0:
		return unsupported("dropout", dropout)
	case prefix != "":
		return unsupported("continuing_subword_prefix", prefix)
	case suffix != "":
		return unsupported("end_of_word_suffix", suffix)
	}
	return nil
}

func readVocab(r *jsonReader) map[string]int32 {
	vocab := make(map[string]int32)
	r.object(func(token string) { vocab[strings.Clone(token)] = r.id() })
	return vocab
}

// readMerges takes both spellings of a merge: "a b" and ["a", "b"].
func readMerges(r *jsonReader, sizeHint int) [][2]string {
	merges := make([][2]string, 0, sizeHint)
	r.array(func() {
		if isPair := r.accept('['); isPair {
			left := r.string()
			r.expect(',')
			merges = append(merges, [2]string{left, r.string()})
			r.expect(']')
			return
		}
		line := r.string()
		if strings.HasPrefix(line, "#version") {
			return
		}
		left, right, ok := strings.Cut(line, " ")
		if !ok || strings.Contains(right, " ") {
			r.fail(fmt.Errorf("merge %q is not two tokens", line))
		}
		merges = append(merges, [2]string{left, right})
	})
	return merges
}
