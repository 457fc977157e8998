package server

import (
	"encoding/binary"
	"math"

	"github.com/quire/quire/llm"
)

const embeddingsRoute = "/v1/embeddings"

func (s *Server) embed(x *exchange, b *body) error {
	r, err := s.readTexts(x, b, llm.Embedding, "input")
	if err != nil {
		return err
	}
	readInput(b, r)
	dimensions, normalized := r.model.Dimensions, r.model.Normalized
	b.count(b.nameOf("dimensions", "output_dimension"), &r.Dimensions, 1, dimensions)
	normalize := b.nameOf("normalize", "normalized")
	r.Normalize = b.flag(normalize) && !normalized
	if normalized {
		b.refuse(unsupported{{normalize, oneOf(`true`)}})
	}
	format := "float"
	formatField := b.nameOf("encoding_format", "embedding_type")
	b.read(formatField, &format, "a string")
	if format != "float" && format != "base64" {
		b.failWith(unsupportedValue, formatField, "is %.20q, but must be float or base64", format)
	}
	b.refuse(unsupportedInEmbeddings)
	if b.err() != nil {
		return b.err()
	}

	var result llm.Embeddings
	err = s.compute(x, r, func(prepared llm.TextRequest) (_ llm.TextUsage, err error) {
		result, err = r.model.Embed(x.ctx, prepared)
		return result.Usage, err
	})
	if err != nil {
		return err
	}
	data := listOf(len(result.Vectors), func(i int) any {
		var vector any = result.Vectors[i]
		if format == "base64" {
			vector = littleEndian(result.Vectors[i]) // JSON has bytes in base64.
		}
		return object{{"object", "embedding"}, {"index", i}, {"embedding", vector}}
	})
	return x.answer(object{
		{"object", "list"}, {"data", data}, {"model", r.name}, {"usage", describeTextUsage(result.Usage)},
	})
}

// readInput reads a text, token ids, or a list of either.
func readInput(b *body, r *textsRequest) {
	const field = "input"
	// The shape picks the type, so that a long list is decoded only once, and only if it may be that long.
	s := measure(b.fields[field])
	if s.structures > 1 {
		checkCount(b, field, s.structures-1)
	}
	texts, lists := make([]string, 1), make([]tokenIDs, 1)
	switch {
	case b.err() != nil:
	case s.depth == 1 && s.structures == 1 && b.is(field, &lists[0]):
		checkCount(b, field, min(len(lists[0]), 1))
		r.Tokens = [][]int32{lists[0]}
	case s.depth == 2 && b.is(field, &lists):
		for _, ids := range lists {
			r.Tokens = append(r.Tokens, ids)
		}
	case s.depth == 0 && b.is(field, &texts[0]), s.depth == 1 && s.commas == s.structures-2 && b.is(field, &texts):
		r.Texts = texts // A null, which would read as an empty text, has a comma too many.
	default:
		b.failWith(invalidType, field, "must be a string, a list of token ids, or a list of either")
	}
}

func littleEndian(vector []float32) []byte {
	bytes := make([]byte, 0, 4*len(vector))
	for _, value := range vector {
		bytes = binary.LittleEndian.AppendUint32(bytes, math.Float32bits(value))
	}
	return bytes
}
