package client

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func TestEmbeddings(t *testing.T) {
	const embedder = "../../llm/testdata/retrieval/bert"
	var want struct {
		Texts   []string
		Vectors [][]float64
	}
	text, err := os.ReadFile(embedder + "/expected.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &want))

	s := launch(t, llm.Config{Model: embedder}, server.Options{})
	params := openai.EmbeddingNewParams{Model: "any"}
	params.Input.OfArrayOfStrings = want.Texts[:3]
	got, err := s.Embeddings.New(t.Context(), params)
	require.NoError(t, err)
	require.Len(t, got.Data, 3)
	for _, each := range got.Data {
		require.InDeltaSlice(t, want.Vectors[each.Index], each.Embedding, 1e-4)
	}
	require.Positive(t, got.Usage.TotalTokens)

	params.Input.OfArrayOfStrings = want.Texts
	_, err = s.Embeddings.New(t.Context(), params)
	var refusal *openai.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, "context_length_exceeded", refusal.Code)
}
