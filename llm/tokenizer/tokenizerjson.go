package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// parseTokenizerJSON reads tokenizer.json. It skips padding and the length of truncation, which
// transformers also switches off unless a call asks for them.
func parseTokenizerJSON(text string) (*definition, error) {
	var d definition
	fields := map[string]any{
		"added_tokens":   &d.added,
		"normalizer":     &d.normalizer,
		"pre_tokenizer":  &d.preTokenizer,
		"post_processor": &d.postProcessor,
		"decoder":        &d.decoder,
		"truncation":     &d.truncation,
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
	var suffix string
	var dropout float64
	var unkID *int
	var pieces []string
	m.maxWordChars = none
	fields := map[string]any{
		"type":                      &m.kind,
		"dropout":                   &dropout,
		"continuing_subword_prefix": &m.prefix,
		"end_of_word_suffix":        &suffix,
		"unk_token":                 &m.unk,
		"unk_id":                    &unkID,
		"fuse_unk":                  &m.fuseUnk,
		"byte_fallback":             &m.byteFallback,
		"ignore_merges":             &m.ignoreMerges,
		"max_input_chars_per_word":  &m.maxWordChars,
	}
	r.object(func(key string) {
		switch {
		case key == "vocab" && r.peek() == '{':
			m.vocab = readVocab(r)
		case key == "vocab" && r.peek() == '[':
			pieces, m.scores = readScoredPieces(r)
		case key == "merges":
			m.merges = readMerges(r, len(m.vocab))
		default:
			r.field(key, fields)
		}
	})
	m.kind = cmp.Or(m.kind, impliedKind(m))
	switch m.kind {
	case bpeModel:
		return checkBPE(m, dropout, suffix)
	case wordPieceModel:
		if m.maxWordChars < 0 {
			return errors.New("max_input_chars_per_word is missing or negative")
		}
		return nil
	case unigramModel:
		return indexPieces(m, pieces, unkID)
	}
	return unsupported("type", m.kind)
}

// impliedKind tells the kind of a model whose file, like GPT-2's and BERT's, is older than the field "type".
func impliedKind(m *model) string {
	switch {
	case m.merges == nil && m.scores != nil:
		return unigramModel
	case m.merges == nil && m.maxWordChars != none:
		return wordPieceModel
	}
	return bpeModel
}

func checkBPE(m *model, dropout float64, suffix string) error {
	switch {
	case m.merges == nil:
		return errors.New("merges are missing")
	case dropout != 0:
		return unsupported("dropout", dropout)
	case m.prefix != "":
		return unsupported("continuing_subword_prefix", m.prefix)
	case suffix != "":
		return unsupported("end_of_word_suffix", suffix)
	}
	return nil
}

// indexPieces gives a Unigram model its vocabulary. A piece that is listed twice has its later id, as in Python.
func indexPieces(m *model, pieces []string, unkID *int) error {
	m.vocab = make(map[string]int32, len(pieces))
	for id, piece := range pieces {
		m.vocab[piece] = int32(id)
	}
	m.unk = nil
	if unkID == nil {
		return nil
	}
	if *unkID < 0 || *unkID >= len(pieces) {
		return fmt.Errorf("unk_id %d is not in the vocabulary", *unkID)
	}
	m.unk = &pieces[*unkID]
	return nil
}

// readScoredPieces reads a list of pairs such as ["▁the", -3.5].
func readScoredPieces(r *jsonReader) (pieces []string, scores []float64) {
	r.array(func() {
		r.expect('[')
		pieces = append(pieces, strings.Clone(r.string()))
		r.expect(',')
		scores = append(scores, r.score())
		r.expect(']')
	})
	return pieces, scores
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
