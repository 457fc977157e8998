package tokenizer

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

const spaceMark = "▁"

// defineSentencePiece describes a tokenizer of the model "llama", as
// transformers would have converted it to a tokenizer.json.
func defineSentencePiece(k *ggufKeys, v *ggufVocabulary) (*definition, frame) {
	if isOllamaGemma(k) {
		v.restoreUserDefined(k)
	}
	v.restoreSpaceRuns()
	def := &definition{model: v.pieceModel(v.mergesByScore(k)), decoder: unmarkingDecoder()}
	scheme := ggufKey(k, "metaspace.prepend_scheme", v.usualPrependScheme(k))
	if scheme != "never" {
		def.decoder.Decoders = append(def.decoder.Decoders, &component{Type: "Strip", Content: " ", Start: 1})
	}
	if scheme == "" {
		def.normalizer = &component{Type: "Sequence", Normalizers: []*component{
			{Type: "Prepend", Prepend: spaceMark}, replacing(" ", spaceMark),
		}}
	} else {
		def.preTokenizer = &component{
			Type: "Metaspace", Replacement: spaceMark, PrependScheme: scheme, Split: new(false),
		}
	}
	def.normalizer = bpeNormalizer(k, false, def.normalizer)
	return def, v.frame(k, true, false)
}

// pieceModel returns BPE as SentencePiece runs it.
func (v *ggufVocabulary) pieceModel(merges [][2]string) model {
	return model{vocab: v.ids, merges: merges, unk: v.unk(), byteFallback: true, fuseUnk: true}
}

func unmarkingDecoder() *component {
	return &component{Type: "Sequence", Decoders: []*component{
		replacing(spaceMark, " "), {Type: "ByteFallback"}, {Type: "Fuse"},
	}}
}

// usualPrependScheme returns the scheme for a file that names none. An empty scheme is Llama 2's: a
// space is prepended to every piece of text, even one that starts with a space.
func (v *ggufVocabulary) usualPrependScheme(k *ggufKeys) string {
	if !ggufKey(k, "add_space_prefix", !isOllamaGemma(k)) {
		return "never"
	}
	if id, ok := v.ids["[INST]"]; ok && v.types[id] == controlToken {
		return "first" // Mistral since v0.3, whose template writes the space after "[INST]" itself
	}
	return ""
}

func replacing(old, content string) *component {
	c := &component{Type: "Replace", Content: content}
	c.Pattern.String = &old
	return c
}

// restoreSpaceRuns undoes the converter's respelling of Gemma's added tokens "▁▁", "▁▁▁" and so on.
func (v *ggufVocabulary) restoreSpaceRuns() {
	for id, token := range v.tokens {
		if v.types[id] != userDefinedToken || strings.Trim(token, " ") != "" {
			continue
		}
		marks := strings.Repeat(spaceMark, len(token))
		if _, taken := v.ids[marks]; !taken {
			delete(v.ids, token)
			v.tokens[id] = marks
			v.ids[marks] = int32(id)
		}
	}
}

// mergesByScore lists every way to join two pieces into a third, the best piece first.
func (v *ggufVocabulary) mergesByScore(k *ggufKeys) [][2]string {
	scores := v.readScores(k)
	if k.err != nil {
		return nil
	}
	type cut struct{ id, at, left, right int32 } // at is in bytes; left and right count characters
	var cuts []cut
	for id, piece := range v.tokens {
		if v.types[id] != normalToken && v.types[id] != userDefinedToken {
			continue
		}
		if err := checkPieceSize(int32(id), piece); err != nil {
			k.fail(err)
			return nil
		}
		left := 0
		length := utf8.RuneCountInString(piece)
		for at := range piece {
			if v.has(piece[:at]) && v.has(piece[at:]) {
				cuts = append(cuts, cut{int32(id), int32(at), int32(left), int32(length - left)})
			}
			left++
		}
	}
	slices.SortFunc(cuts, func(a, b cut) int {
		if order := cmp.Compare(scores[b.id], scores[a.id]); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(b.left, a.left), cmp.Compare(b.right, a.right), cmp.Compare(a.id, b.id))
	})
	merges := make([][2]string, len(cuts))
	for i, c := range cuts {
		merges[i] = [2]string{v.tokens[c.id][:c.at], v.tokens[c.id][c.at:]}
	}
	return merges
}

func (v *ggufVocabulary) has(token string) bool {
	_, ok := v.ids[token]
	return ok
}

func (v *ggufVocabulary) readScores(k *ggufKeys) []float64 {
	scores := slices.Clone(ggufKey(k, "scores", make([]float64, len(v.tokens))))
	if ok := v.checkLength(k, "scores", len(scores)); !ok {
		return nil
	}
	if slices.Min(scores) == slices.Max(scores) {
		v.guessScores(scores)
	}
	for id := range scores {
		if v.types[id] == userDefinedToken {
			scores[id] = 0 // the best, as in SentencePiece, before the converter overwrote it
		}
	}
	return scores
}

// guessScores makes up scores for a model that was converted without its tokenizer.model,
// where all pieces have one score. They were learnt in the order of their ids.
func (v *ggufVocabulary) guessScores(scores []float64) {
	// Llama 2 and Mistral, which list single characters last, join runs of spaces last too.
	spacesLast := v.ids[spaceMark] > v.ids[spaceMark+spaceMark]
	for id, piece := range v.tokens {
		scores[id] = -float64(id)
		if spacesLast && strings.Trim(piece, spaceMark) == "" {
			scores[id] = math.Inf(-1)
		}
	}
}
