package server_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

const retrievalData = "../testdata/retrieval/"

// withRetrieval returns options with an embedder and a reranker, whose workers are their own.
func withRetrieval(t testing.TB, embedder, reranker string, options server.Options) server.Options {
	open := func(name string) *llm.Model {
		model, err := llm.Open(t.Context(), llm.Config{Model: retrievalData + name})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, model.Close()) })
		return model
	}
	options.Embedder, options.Reranker = open(embedder), open(reranker)
	return options
}

// sentenceResults is what sentence-transformers computes for a model.
type sentenceResults struct {
	Texts            []string
	Vectors, Queries [][]float64
	Query            string
	Scores           []float64
}

func resultsOf(t *testing.T, name string) (r sentenceResults) {
	text, err := os.ReadFile(retrievalData + name + "/expected.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &r))
	return r
}

func jsonOf(t *testing.T, fields map[string]any) string {
	text, err := json.Marshal(fields)
	require.NoError(t, err)
	return string(text)
}

type textUsage struct {
	Prompt    int `json:"prompt_tokens"`
	Total     int `json:"total_tokens"`
	Truncated int `json:"truncated_texts"`
	Details   struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

type embeddings[T any] struct {
	Model string
	Data  []struct {
		Index     int
		Embedding T
	}
	Usage textUsage
}

func TestEmbeddings(t *testing.T) {
	s := launch(t, llm.Config{Model: retrievalData + "bert-modules"}, server.Options{})
	want := resultsOf(t, "bert-modules")
	fields := map[string]any{"input": want.Texts, "truncate": true, "input_type": "query", "model": "any"}
	floats := get[embeddings[[]float32]](s, "/v1/embeddings", jsonOf(t, fields))
	fields["encoding_format"] = "base64"
	packed := get[embeddings[[]byte]](s, "/v1/embeddings", jsonOf(t, fields))
	require.Len(t, floats.Data, len(want.Texts))
	for i, each := range floats.Data {
		require.Equal(t, i, each.Index)
		require.InDeltaSlice(t, want.Queries[i], each.Embedding, 1e-4)
		unpacked := make([]float32, len(each.Embedding))
		_, err := binary.Decode(packed.Data[i].Embedding, binary.LittleEndian, unpacked)
		require.NoError(t, err)
		require.Equal(t, each.Embedding, unpacked)
	}
	require.Equal(t, "any", floats.Model)
	require.Positive(t, floats.Usage.Truncated)
	require.Equal(t, floats.Usage.Prompt, floats.Usage.Total)
	require.InDelta(t, 2*floats.Usage.Prompt, s.metric("prompt_tokens_total"), 0)
	require.InDelta(t, 2*len(want.Texts), s.metric(`texts_total{task="embedding"}`), 0)

	// The model's default is its prompt for passages. Beside that it has an empty one for documents.
	usual := get[embeddings[[]float32]](s, "/v1/embeddings", `{"input": "ink"}`)
	passage := get[embeddings[[]float32]](s, "/v1/embeddings", `{"input": "ink", "input_type": "passage"}`)
	require.Equal(t, usual.Data, passage.Data)

	cut := get[embeddings[[]float32]](s, "/v1/embeddings",
		`{"input": "the ink had frozen in the well", "truncate_prompt_tokens": 12, "dimensions": 1, "normalize": true}`)
	require.Equal(t, 12, cut.Usage.Prompt)
	require.Equal(t, 1, cut.Usage.Truncated)
	require.InDelta(t, 1, math.Abs(float64(cut.Data[0].Embedding[0])), 1e-6)
	requireIdle(t, s.model)
}

func TestEmbeddingsOfTokenIDsBesideAChatModel(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, withRetrieval(t, "bert", "bert-reranker", server.Options{}))
	ids := get[struct{ Tokens []int }](s, "/tokenize", `{"prompt": "Ink", "model": "`+retrievalData+`bert"}`).Tokens
	want := resultsOf(t, "bert").Vectors[0]
	for _, input := range []any{"Ink", []string{"Ink"}, ids, [][]int{ids}} {
		got := get[embeddings[[]float32]](s, "/v1/embeddings", jsonOf(t, map[string]any{"input": input}))
		require.InDeltaSlice(t, want, got.Data[0].Embedding, 1e-4)
	}
	many := jsonOf(t, map[string]any{"input": slices.Repeat([]int{5}, 200_000), "truncate_prompt_tokens": -1})
	require.Equal(t, 270, get[embeddings[[]float32]](s, "/v1/embeddings", many).Usage.Prompt)

	type description struct {
		ID, Task   string
		Dimensions int
	}
	require.Equal(t, []description{
		{tiny, "generation", 0},
		{retrievalData + "bert", "embedding", 20},
		{retrievalData + "bert-reranker", "reranking", 0},
	}, get[struct{ Data []description }](s, "/v1/models", "").Data)
	require.InDelta(t, 5, s.metric(`steps_total{task="embedding"}`), 0)
	require.Zero(t, s.metric("steps_total"))
}

type ranking struct {
	Results []struct {
		Index    int
		Score    float64 `json:"relevance_score"`
		Document *struct{ Text string }
	}
	Usage textUsage
}

func TestRerank(t *testing.T) {
	s := launch(t, llm.Config{Model: retrievalData + "roberta-reranker"}, server.Options{})
	want := resultsOf(t, "roberta-reranker")
	falling := slices.Sorted(slices.Values(want.Scores))
	slices.Reverse(falling)
	documents := []any{map[string]string{"text": want.Texts[0]}}
	for _, text := range want.Texts[1:] {
		documents = append(documents, text)
	}
	fields := map[string]any{"query": want.Query, "documents": documents, "truncation": true}
	for _, route := range []string{"/v1/rerank", "/v2/rerank", "/rerank"} {
		got := get[ranking](s, route, jsonOf(t, fields)).Results
		require.Len(t, got, len(documents))
		for rank, result := range got {
			require.InDelta(t, want.Scores[result.Index], result.Score, 1e-4)
			require.InDelta(t, falling[rank], result.Score, 1e-4)
			require.Nil(t, result.Document)
		}
	}
	fields["top_n"], fields["return_documents"], fields["raw_scores"] = 2, true, true
	got := get[ranking](s, "/v1/rerank", jsonOf(t, fields)).Results
	require.Len(t, got, 2)
	require.Equal(t, want.Texts[got[1].Index], got[1].Document.Text)
	require.InDelta(t, math.Log(falling[0]/(1-falling[0])), got[0].Score, 1e-4)
}

func TestBadRequestsToEmbedOrRerank(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, withRetrieval(t, "bert", "bert-reranker", server.Options{}))
	long, many := `"`+strings.Repeat("a ", 3000)+`"`, strings.Repeat(`"a",`, 2047)+`"a"`
	const embed, rerank = "/v1/embeddings", "/v1/rerank"
	for _, c := range []struct{ route, body, code, param string }{
		{embed, `{}`, "400 missing_required_parameter", "input"},
		{embed, `{"input": []}`, "400 invalid_value", "input"},
		{embed, `{"input": [[]]}`, "400 invalid_value", "input"},
		{embed, `{"input": ["a", null]}`, "400 invalid_type", "input"},
		{embed, `{"input": [[1], null]}`, "400 invalid_type", "input"},
		{embed, `{"input": ["a", 1]}`, "400 invalid_type", "input"},
		{embed, `{"input": [-1]}`, "400 invalid_value", "input"},
		{embed, `{"input": [` + many + `, "a"]}`, "400 invalid_value", "input"},
		{embed, `{"input": ` + long + `}`, "400 context_length_exceeded", "input"},
		{embed, `{"input": "a", "dimensions": 0}`, "400 invalid_value", "dimensions"},
		{embed, `{"input": "a", "dimensions": 21}`, "400 invalid_value", "dimensions"},
		{embed, `{"input": "a", "encoding_format": "int8"}`, "400 unsupported_value", "encoding_format"},
		{embed, `{"input": "a", "normalize": false}`, "400 unsupported_value", "normalize"},
		{embed, `{"input": "a", "truncation_side": "left"}`, "400 unsupported_value", "truncation_side"},
		{embed, `{"input": "a", "truncate_prompt_tokens": 271}`, "400 invalid_value", "truncate_prompt_tokens"},
		{embed, `{"input": "a", "input_type": "sts"}`, "400 invalid_value", "input_type"},
		{embed, `{"input": "a", "model": "` + tiny + `"}`, "400 model_not_supported", "model"},
		{rerank, `{"documents": ["a"]}`, "400 missing_required_parameter", "query"},
		{rerank, `{"query": "a"}`, "400 missing_required_parameter", "documents"},
		{rerank, `{"query": "a", "documents": []}`, "400 invalid_value", "documents"},
		{rerank, `{"query": "a", "documents": ["a", 1]}`, "400 invalid_type", "documents[1]"},
		{rerank, `{"query": "a", "documents": [{}]}`, "400 missing_required_parameter", "documents[0].text"},
		{rerank, `{"query": "a", "documents": [` + long + `]}`, "400 context_length_exceeded", "documents"},
		{rerank, `{"query": "a", "documents": ["a"], "top_n": -1}`, "400 invalid_value", "top_n"},
		{rerank, `{"query": ` + long + `, "documents": [` + many + `]}`, "413 request_too_large", ""},
		{"/v1/completions", `{"model": "` + retrievalData + `bert"}`, "400 model_not_supported", "model"},
	} {
		got := s.call(c.route, c.body)
		assert.Equal(t, c.code, got.code(), "%.80s: %s", c.body, got.text)
		if c.param != "" {
			assert.Contains(t, got.text, fmt.Sprintf(`"param":%q`, c.param))
		}
	}
}

func TestAServerSaysWhatItsModelIsFor(t *testing.T) {
	s := launch(t, llm.Config{Model: retrievalData + "bert"}, server.Options{})
	working := []string{"/tokenize", "/detokenize", "/cache/unpin", "/cache/clear", "/v1/embeddings"}
	for _, route := range postRoutes {
		got := s.call(route, `{"prompt": "a", "tokens": [1], "input": "a", "all": true}`)
		if slices.Contains(working, route) {
			assert.Equal(t, "200", got.code(), route)
		} else {
			assert.Contains(t, got.text, "is for embedding, at /v1/embeddings", route)
		}
	}
	for _, route := range []string{"/health", "/ready", "/cache", "/cache/live", "/tokenizer_info", "/metrics"} {
		assert.Equal(t, "200", s.call(route, "").code(), route)
	}

	options := withRetrieval(t, "bert", "bert-reranker", server.Options{})
	_, err := server.New(s.model, options)
	require.ErrorContains(t, err, "are both for embedding")
	_, err = server.New(s.model, server.Options{Reranker: options.Embedder})
	require.ErrorContains(t, err, "is for embedding, not for reranking")

	handler, err := server.New(s.model, server.Options{Reranker: options.Reranker})
	require.NoError(t, err)
	require.NoError(t, options.Reranker.Close())
	require.Contains(t, siteOf(t, handler, s.model).call("/health", "").text, "reranking: ")
}

func TestTenantsShareNoTexts(t *testing.T) {
	log := &sharedLog{}
	s := launch(t, llm.Config{Model: tiny}, withRetrieval(t, "qwen3", "qwen3-reranker", server.Options{
		Keys:   []server.Key{{Name: "a", Secret: "a"}, {Name: "b", Secret: "b"}},
		Logger: slog.New(slog.NewTextHandler(log, nil)),
	}))
	for route, body := range map[string]string{
		"/v1/embeddings": `{"input": "private words", "prompt_name": "query"}`,
		"/v1/rerank":     `{"query": "private words", "documents": ["private words"]}`,
	} {
		cached := func(key string) int {
			return get[struct{ Usage textUsage }](s, route, body, "X-Api-Key", key).Usage.Details.Cached
		}
		require.Equal(t, "401 invalid_api_key", s.call(route, body).code())
		require.Zero(t, cached("a"))
		require.Zero(t, cached("b"))
		require.Positive(t, cached("a"))
		get[any](s, "/cache/clear", "{}", "X-Api-Key", "a")
		require.Zero(t, cached("a"))
		require.Positive(t, cached("b"))
	}
	lines := strings.Join(log.await(t, 14), "")
	require.Contains(t, lines, "texts=1")
	require.NotContains(t, lines, "private")
}
