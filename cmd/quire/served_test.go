package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const embedder, reranker = "../../llm/testdata/retrieval/bert", "../../llm/testdata/retrieval/bert-reranker"

func TestServeThreeModels(t *testing.T) {
	url, stop := serve(t, "--embedding-model="+embedder, "--rerank-model="+reranker, "--context-shift")
	defer stop()
	require.Contains(t, post(t, url+"/v1/completions", "", `{"prompt": "a"}`), `"choices"`)
	require.Contains(t, post(t, url+"/v1/embeddings", "", `{"input": "a"}`), `"embedding":[`)
	require.Contains(t, post(t, url+"/v1/rerank", "", `{"query": "a", "documents": ["a"]}`), `"relevance_score"`)
}

func TestCommandsRefuseAModelForAnotherTask(t *testing.T) {
	const listen = "--listen=127.0.0.1:0"
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"generate", "--model", embedder, "a"}, "bert is for embedding, not for generation"},
		{[]string{"chat", "--model", reranker}, "bert-reranker is for reranking, not for generation"},
		{[]string{"bench", "model", "--model", embedder}, "bert is for embedding, not for generation"},
		{[]string{"serve", listen, tiny, "--rerank-model", embedder}, "is for embedding, not for reranking"},
		{[]string{"serve", listen, "--model", embedder, "--embedding-model", embedder}, "both for embedding"},
		{[]string{"serve", "--rerank-cache-memory=1GB"}, "--rerank-cache-memory needs --rerank-model"},
		{[]string{"serve", "--embedding-pooling=cls"}, "--embedding-pooling needs --embedding-model"},
		{[]string{"serve", listen, tiny, "--embedding-model", embedder, "--embedding-pooling=x"}, `pooling is "x"`},
	} {
		got := quire(t, "", c.args...)
		require.NotZero(t, got.status)
		require.Contains(t, got.errOut, c.want)
	}
}

func TestInspectSaysWhatAModelIsFor(t *testing.T) {
	require.Regexp(t, `(?s)task +embedding\npooling +mean\nvectors +20 values, normalized\n.*texts +up to 270 tokens`,
		quire(t, "", "inspect", embedder).out)
	require.Contains(t, quire(t, "", "inspect", embedder, "--pooling=cls").out, "pooling       cls\n")
}
