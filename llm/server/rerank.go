package server

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"

	"github.com/quire/quire/llm"
)

const rerankRoute = "/v1/rerank"

func (s *Server) rerank(x *exchange, b *body) error {
	r, err := s.readTexts(x, b, llm.Reranking, "documents")
	if err != nil {
		return err
	}
	r.Query = b.text("query")
	r.Texts = readDocuments(b)
	top := 0 // which vLLM's clients send for all
	b.count(b.nameOf("top_n", "top_k"), &top, 0, math.MaxInt)
	raw := b.flag("raw_scores") || b.has("use_activation") && !b.flag("use_activation")
	var echoed []string
	if b.flag("return_documents") {
		echoed, r.keptBytes = r.Texts, x.bodyBytes
	}
	b.refuse(unsupportedInRerank)
	if b.err() != nil {
		return b.err()
	}

	var ranking llm.Ranking
	err = s.compute(x, r, func(prepared llm.TextRequest) (_ llm.TextUsage, err error) {
		ranking, err = r.model.Rerank(x.ctx, prepared)
		return ranking.Usage, err
	})
	if err != nil {
		return err
	}
	results := listOf(min(cmp.Or(top, maxTexts), len(ranking.Results)), func(i int) any {
		ranked := ranking.Results[i]
		if raw {
			ranked.Score = ranked.Logit
		}
		result := object{{"index", ranked.Index}, {"relevance_score", ranked.Score}}
		if echoed != nil {
			result = append(result, member{"document", object{{"text", textOf(echoed[ranked.Index])}}})
		}
		return result
	})
	return x.answer(object{
		{"id", "rerank-" + rand.Text()}, {"object", "list"}, {"model", r.name}, {"results", results},
		{"usage", describeTextUsage(ranking.Usage)},
	})
}

// readDocuments reads a list of strings, or of objects with a text.
func readDocuments(b *body) (texts []string) {
	const field = "documents"
	var documents []json.RawMessage
	b.read(field, &documents, "a list of strings or of objects")
	checkCount(b, field, len(documents))
	for i := 0; i < len(documents) && b.err() == nil; i++ {
		name := fmt.Sprintf("%s[%d]", field, i)
		one := &body{fields: map[string]json.RawMessage{name: documents[i]}, first: b.first}
		if documents[i][0] == '{' {
			one, name = one.object(name), "text"
			one.refuse(unsupportedInDocument)
		}
		texts = append(texts, one.anyText(name))
	}
	return texts
}
