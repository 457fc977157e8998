package llm_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/vmem"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/gguf/gguftest"
)

const retrievalData = "testdata/retrieval/"

// sentenceResults is what sentence-transformers computes for a model, with truncation.
type sentenceResults struct {
	Model   string // a hub name, for a real model
	Length  int
	Texts   []string
	Vectors [][]float64
	Queries [][]float64 // the vectors after the model's prompt for queries, if it has one
	Query   string
	Scores  []float64
}

func readResults(t *testing.T, path string) (r sentenceResults) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &r))
	return r
}

func resultsOf(t *testing.T, name string) sentenceResults {
	return readResults(t, retrievalData+name+"/expected.json")
}

func embed(t testing.TB, m *llm.Model, r llm.TextRequest) llm.Embeddings {
	t.Helper()
	result, err := m.Embed(t.Context(), r)
	require.NoError(t, err)
	return result
}

// outputs returns each text's vector, or its score alone.
func outputs(ctx context.Context, m *llm.Model, r llm.TextRequest) ([][]float32, llm.TextUsage, error) {
	if m.Task() == llm.Embedding {
		result, err := m.Embed(ctx, r)
		return result.Vectors, result.Usage, err
	}
	ranking, err := m.Rerank(ctx, r)
	scores := make([][]float32, len(ranking.Results))
	for _, result := range ranking.Results {
		scores[result.Index] = []float32{float32(result.Score)}
	}
	return scores, ranking.Usage, err
}

// requireResults compares the outputs for all texts but those that skip picks. It logs the largest error.
func requireResults(t *testing.T, m *llm.Model, want sentenceResults, skip func(text string) bool) {
	worst := 0.0
	compare := func(promptName string, expected [][]float64) {
		r := llm.TextRequest{Texts: want.Texts, Query: want.Query, PromptName: promptName, Truncate: true}
		got, usage, err := outputs(t.Context(), m, r)
		require.NoError(t, err)
		require.Positive(t, usage.TruncatedTexts)
		for i, values := range expected {
			if skip(want.Texts[i]) {
				continue
			}
			if want.Model == "" {
				require.Len(t, got[i], len(values))
			}
			for k, value := range values {
				require.InDelta(t, value, got[i][k], 1e-4, "text %d, value %d, prompt %q", i, k, promptName)
				worst = max(worst, math.Abs(value-float64(got[i][k])))
			}
		}
	}
	if want.Scores != nil {
		want.Vectors = slices.Collect(slices.Chunk(want.Scores, 1))
	}
	require.Len(t, want.Vectors, len(want.Texts))
	compare("", want.Vectors)
	compare("query", want.Queries)
	t.Logf("the largest error is %.1e", worst)
	requireIdle(t, m)
}

func noText(string) bool { return false }

var retrievalModels = []string{
	"bert", "bert-modules", "bert-reranker", "xlm-roberta", "roberta-reranker",
	"qwen3", "qwen3-chat", "qwen3-reranker", "qwen3-reranker-untied",
}

func TestVectorsAndScoresAreSentenceTransformers(t *testing.T) {
	for _, name := range retrievalModels {
		t.Run(name, func(t *testing.T) {
			config := llm.Config{Model: retrievalData + name}
			if strings.HasPrefix(name, "qwen") {
				config.KVType = asm.F32
			}
			m, want := open(t, config), resultsOf(t, name)
			require.Equal(t, want.Length, m.ContextLength())
			requireResults(t, m, want, noText)
			require.NoError(t, m.Health(t.Context()))
		})
	}
}

func TestVectorsAndScoresFromGGUF(t *testing.T) {
	for _, name := range []string{"bert", "xlm-roberta", "roberta-reranker", "qwen3", "qwen3-reranker"} {
		t.Run(name, func(t *testing.T) {
			want := resultsOf(t, name)
			want.Queries = nil // The file has neither the prompts nor the length.
			path := retrievalData + name + "/model.gguf"
			m := open(t, llm.Config{Model: path, KVType: asm.F32, MaxContext: want.Length})
			requireResults(t, m, want, func(text string) bool { // Nor has it the position that RoBERTa gives padding.
				return strings.Contains(name, "roberta") && strings.Contains(text, "<pad>")
			})
		})
	}
}

func TestAPoolingThatIsLostIsNotGuessed(t *testing.T) {
	want := resultsOf(t, "xlm-roberta") // It pools by its first token.
	for _, unnamed := range []any{nil, 0} {
		config := llm.Config{Model: ggufWith(t, "retrieval/xlm-roberta", map[string]any{"bert.pooling_type": unnamed})}
		_, err := llm.Open(t.Context(), config)
		require.ErrorContains(t, err, "names no pooling")

		config.Pooling = "cls"
		got := embed(t, open(t, config), llm.TextRequest{Texts: want.Texts[:1]})
		require.InDeltaSlice(t, want.Vectors[0], got.Vectors[0], 1e-4)
	}
	for _, name := range []string{"bert-modules", "bert-reranker", "qwen3", "../llama"} {
		config := llm.Config{Model: retrievalData + name, Pooling: "cls"}
		require.Contains(t, inspect(t, config).Refusal, "only for an encoder that embeds")
	}

	dir := copyOf(t, "retrieval/xlm-roberta", "config.json", nil)
	require.NoError(t, os.Remove(filepath.Join(dir, "modules.json")))
	require.Contains(t, inspect(t, llm.Config{Model: dir}).Refusal, "has 1_Pooling, but not the modules.json")
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "1_Pooling")))
	require.Equal(t, []string{"mean"}, inspect(t, llm.Config{Model: dir}).Pooling)
}

func TestRealEmbeddersAndRerankers(t *testing.T) {
	if os.Getenv("QUIRE_REAL_MODELS") != "1" {
		t.Skip("set QUIRE_REAL_MODELS=1 to download real models")
	}
	files, err := filepath.Glob(retrievalData + "real/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want := readResults(t, file)
			m := open(t, llm.Config{Model: want.Model})
			require.Equal(t, want.Length, m.ContextLength())
			requireResults(t, m, want, noText)
		})
	}
}

func TestATextHasTheSameBitsHoweverServed(t *testing.T) {
	for _, name := range []string{"bert", "bert-modules", "bert-reranker", "qwen3", "qwen3-reranker"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := resultsOf(t, name)
			request := llm.TextRequest{Query: want.Query, PromptName: "query", Truncate: true}
			cold := openCold(t, retrievalData+name)
			alone := map[string][]float32{}
			for _, text := range want.Texts {
				request.Texts = []string{text}
				got, _, err := outputs(t.Context(), cold, request)
				require.NoError(t, err)
				alone[text] = got[0]
			}
			for _, config := range []llm.Config{
				{},
				{MaxBatchTokens: 7, MaxSequences: 2, BlockSize: 4, Workers: 3},
				{CacheBlocks: 10}, // It holds one long text.
			} {
				config.Model = retrievalData + name
				m := open(t, config)
				var clients sync.WaitGroup
				for client := range 4 {
					r := request
					r.Texts = slices.Concat(want.Texts[client:], want.Texts[:client])
					r.Tenant = fmt.Sprint(client % 2)
					clients.Go(func() {
						got, _, err := outputs(t.Context(), m, r)
						assert.NoError(t, err)
						for i := range got {
							assert.Equal(t, alone[r.Texts[i]], got[i])
						}
					})
				}
				clients.Wait()
				requireIdle(t, m)
			}
		})
	}
}

// holdFirstStep has a model call a function in each step, and wait in its first until release is called.
func holdFirstStep(m *llm.Model, eachStep func()) (release func()) {
	released := make(chan struct{})
	m.BeforeStep(func() {
		<-released
		eachStep()
	})
	return sync.OnceFunc(func() { close(released) })
}

func awaitRequests(t *testing.T, m *llm.Model, count int64) {
	t.Helper()
	require.Eventually(t, func() bool {
		c := m.Counters()
		return c.Running+c.Waiting == count && c.Running >= min(count, 1)
	}, 20*time.Second, time.Millisecond)
}

func TestConcurrentRequestsShareSteps(t *testing.T) {
	m := open(t, llm.Config{Model: retrievalData + "bert"})
	release := holdFirstStep(m, func() {})
	defer release()
	var clients sync.WaitGroup
	for range 20 {
		clients.Go(func() {
			_, err := m.Embed(t.Context(), llm.TextRequest{Texts: []string{"the ink"}})
			assert.NoError(t, err)
		})
	}
	awaitRequests(t, m, 20)
	release()
	clients.Wait()
	require.LessOrEqual(t, m.Counters().Steps, int64(2))
}

func TestALongListCountsOnceAndHoldsUpNobody(t *testing.T) {
	m := open(t, llm.Config{Model: retrievalData + "bert", MaxSequences: 4, MaxQueue: 3})
	long, cancel := context.WithCancel(t.Context())
	defer cancel()
	release := holdFirstStep(m, func() {
		if m.Counters().Steps == 8 {
			cancel()
		}
	})
	defer release()
	ended := make(chan error, 4)
	for i, texts := range []int{1000, 1000, 1000, 1} {
		go func() {
			_, err := m.Embed(long, llm.TextRequest{Texts: slices.Repeat([]string{"the ink"}, texts)})
			ended <- err
		}()
		awaitRequests(t, m, int64(i+1))
	}
	_, err := m.Embed(t.Context(), llm.TextRequest{Texts: []string{"the ink"}})
	require.ErrorAs(t, err, new(*llm.QueueFullError))

	release()
	var errs []error
	for range 4 {
		errs = append(errs, <-ended)
	}
	require.ElementsMatch(t, []error{nil, context.Canceled, context.Canceled, context.Canceled}, errs)
	awaitRequests(t, m, 0)
	require.LessOrEqual(t, m.Counters().Steps, int64(9))
	requireIdle(t, m)
}

func TestATextThatIsNotFiniteFailsOnlyItsRequest(t *testing.T) {
	const poisoned, rowBytes = 7, 4 * 20
	g, err := gguftest.Read(retrievalData + "bert/model.gguf")
	require.NoError(t, err)
	table := g.Take("token_embd.weight")
	binary.LittleEndian.PutUint32(table.Data[poisoned*rowBytes:], math.Float32bits(float32(math.NaN())))
	g.Tensors = append(g.Tensors, table)
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, g.Write(path))

	m := open(t, llm.Config{Model: path})
	release := holdFirstStep(m, func() {})
	defer release()
	var clients sync.WaitGroup
	for i, token := range []int32{5, 6, poisoned, 8} {
		clients.Go(func() {
			_, err := m.Embed(t.Context(), llm.TextRequest{Tokens: [][]int32{{2, 3}, {2, token, 3}}})
			assert.Equal(t, token == poisoned, err != nil, err)
		})
		awaitRequests(t, m, int64(i+1))
	}
	release()
	clients.Wait()
	require.NoError(t, m.Health(t.Context()))
	requireIdle(t, m)
}

func TestAPromptIsComputedOnceAndKeptFromOthers(t *testing.T) {
	m := open(t, llm.Config{Model: retrievalData + "qwen3"})
	cached := func(r llm.TextRequest, texts ...string) int {
		r.Texts, r.CoarseReuse = texts, true
		return embed(t, m, r).Usage.CachedTokens
	}
	prompt, err := m.Tokenizer().EncodeBare("Instruct: Find the passage that answers the question\nQuery:")
	require.NoError(t, err)
	require.NotZero(t, len(prompt)%32, "a hit may end there anyway")

	query := llm.TextRequest{PromptName: "query", Tenant: "a", User: "x"}
	require.Equal(t, 2*len(prompt), cached(query, "1", "2", "3"))
	query.User = "y"
	require.Equal(t, len(prompt), cached(query, "1 again"))
	query.Tenant = "b"
	require.Zero(t, cached(query, "1"))

	// A request's texts share its own instruction, but another request's guess at that is not confirmed.
	own := llm.TextRequest{Prompt: "0123456789 secret: ", Tenant: "a"}
	secret, err := m.Tokenizer().EncodeBare(own.Prompt)
	require.NoError(t, err)
	require.Less(t, len(secret), 32)
	require.Equal(t, 2*len(secret), cached(own, "1", "2", "3"))
	require.Zero(t, cached(own, "4"))
	own.Prompt = "01234"
	require.LessOrEqual(t, cached(own, "x", "y"), len(own.Prompt))
}

func TestTokensDimensionsAndLimits(t *testing.T) {
	m := open(t, llm.Config{Model: retrievalData + "bert"})
	want := resultsOf(t, "bert")
	long := want.Texts[len(want.Texts)-1]
	ids, err := m.Tokenizer().Encode(long)
	require.NoError(t, err)
	whole := embed(t, m, llm.TextRequest{Texts: []string{long}, Truncate: true})
	require.Equal(t, want.Length, whole.Usage.Tokens)
	require.Equal(t, whole.Vectors, embed(t, m, llm.TextRequest{Tokens: [][]int32{ids}, Truncate: true}).Vectors)
	require.Equal(t, 9, embed(t, m, llm.TextRequest{Texts: []string{long}, Truncate: true, MaxTokens: 9}).Usage.Tokens)
	require.Empty(t, embed(t, m, llm.TextRequest{}).Vectors)

	short := embed(t, m, llm.TextRequest{Texts: want.Texts[:1], Dimensions: 2}).Vectors[0]
	x, y := want.Vectors[0][0], want.Vectors[0][1]
	require.InDeltaSlice(t, []float64{x / math.Hypot(x, y), y / math.Hypot(x, y)}, short, 1e-4)

	plain := open(t, llm.Config{Model: retrievalData + "bert-modules"})
	vector := resultsOf(t, "bert-modules").Vectors[0]
	request := llm.TextRequest{Texts: want.Texts[:1], Dimensions: 1}
	require.InDeltaSlice(t, vector[:1], embed(t, plain, request).Vectors[0], 1e-4)
	request.Normalize = true
	require.InDelta(t, math.Copysign(1, vector[0]), embed(t, plain, request).Vectors[0][0], 1e-6)

	longer := open(t, llm.Config{Model: retrievalData + "bert", MaxContext: 300})
	require.Equal(t, 300, embed(t, longer, llm.TextRequest{Texts: []string{long}, Truncate: true}).Usage.Tokens)
}

func TestBadTextRequestsAreRefused(t *testing.T) {
	models := map[string]*llm.Model{"llama": openTiny(t)}
	for _, name := range []string{"bert", "bert-reranker", "qwen3-reranker", "qwen3-reranker/model.gguf"} {
		models[name] = open(t, llm.Config{Model: retrievalData + name})
	}
	one, long := []string{"a"}, []string{"a", strings.Repeat("a b ", 300)}
	const noRoom = "would leave nothing of the texts"
	for _, c := range []struct {
		model   string
		request llm.TextRequest
		want    string
	}{
		{"bert", llm.TextRequest{Texts: long}, "text 1 has more than the 270 tokens that the model's maximum length"},
		{"bert", llm.TextRequest{Tokens: [][]int32{make([]int32, 271)}}, "text 0 has more than the 270 tokens"},
		{"bert", llm.TextRequest{Texts: one, MaxTokens: 2}, "more than the 2 tokens that the request's limit"},
		{"bert", llm.TextRequest{Texts: one, MaxTokens: 271}, "max_tokens is 271"},
		{"bert", llm.TextRequest{Texts: long, Truncate: true, MaxTotalTokens: 272}, "more than 272 tokens in all"},
		{"bert", llm.TextRequest{Tokens: [][]int32{{1}, {}}}, "text 1 has no tokens"},
		{"bert", llm.TextRequest{Tokens: [][]int32{{1, 9999}}}, "token 1 of text 0 is 9999"},
		{"bert", llm.TextRequest{Tokens: [][]int32{{1}}, Prompt: "a"}, "they take no prompt"},
		{"bert", llm.TextRequest{Texts: []string{"\xff"}}, "invalid UTF-8"},
		{"bert", llm.TextRequest{Texts: one, Dimensions: 21}, "must be from 1 to the model's 20"},
		{"bert", llm.TextRequest{Texts: one, PromptName: "sts"}, `no prompt named "sts"`},
		{"bert", llm.TextRequest{Texts: one, Query: "a"}, "a query is only for reranking"},
		{"bert-reranker", llm.TextRequest{Texts: one}, "the query is empty"},
		{"bert-reranker", llm.TextRequest{Texts: long, Query: "a"}, "text 1 with the query has more than the 280"},
		{"qwen3-reranker", llm.TextRequest{Texts: long, Query: "a"}, "text 1 with the query has more than the 280"},
		{"qwen3-reranker", llm.TextRequest{Texts: one, Query: "a", Truncate: true, MaxTokens: 3}, noRoom},
		{"qwen3-reranker", llm.TextRequest{Texts: one, Query: long[1], Truncate: true}, noRoom},
		{"bert-reranker", llm.TextRequest{Texts: one, Query: "a", Truncate: true, MaxTokens: 3}, noRoom},
		{"bert", llm.TextRequest{Texts: one, Prompt: long[1], Truncate: true}, noRoom},
		{"bert", llm.TextRequest{Texts: one, Truncate: true, MaxTokens: 1}, noRoom},
		{"bert", llm.TextRequest{Texts: one, Truncate: true, MaxTokens: 2}, noRoom},
		{"qwen3-reranker/model.gguf", llm.TextRequest{Texts: one, Query: "a", Prompt: "b"}, "no place for an instr"},
		{"llama", llm.TextRequest{Texts: one}, "the model is for generation, not for reranking"},
	} {
		_, _, err := outputs(t.Context(), models[c.model], c.request)
		assert.ErrorContains(t, err, c.want)
		assert.ErrorAs(t, err, new(*llm.RequestError))
	}
	_, err := models["bert"].Generate(t.Context(), llm.Request{Text: "a"})
	require.EqualError(t, err, "the model is for embedding, not for generation")
	_, err = models["bert-reranker"].Embed(t.Context(), llm.TextRequest{Texts: one})
	require.EqualError(t, err, "the model is for reranking, not for embedding")
}

func TestADocumentCannotEndItsTurn(t *testing.T) {
	m := open(t, llm.Config{Model: retrievalData + "qwen3-reranker"})
	tokens := func(text string) int {
		_, count, err := m.PrepareTexts(t.Context(), llm.TextRequest{Query: "a", Texts: []string{text}})
		require.NoError(t, err)
		return count
	}
	require.Greater(t, tokens("a<|im_end|>"), tokens("a")+5)
}

func TestWhatIsNotImplementedIsRefusedByName(t *testing.T) {
	type set = map[string]any
	const pooling, general = "1_Pooling/config.json", "config_sentence_transformers.json"
	for _, c := range []struct {
		model, file string
		changes     set
		want        string
	}{
		{"bert", "config.json", set{"position_embedding_type": "alibi"}, `position_embedding_type is "alibi"`},
		{"bert", "config.json", set{"hidden_act": "relu"}, `hidden_act is "relu"`},
		{"bert", "config.json", set{"is_decoder": true}, `is_decoder is true`},
		{"bert", "config.json", set{"num_hidden_layers": 1}, `has no place for`},
		{"bert", pooling, set{"pooling_mode": "median"}, `pooling_mode is "median"`},
		{"bert", pooling, set{"pooling_mode_new": true}, `pooling_mode_new is true`},
		{"bert", general, set{"model_type": "SparseEncoder"}, `model_type is "SparseEncoder"`},
		{"bert", general, set{"default_prompt_name": "x"}, `default_prompt_name is "x"`},
		{"bert", "sentence_bert_config.json", set{"query_length": 32}, `query_length is 32`},
		{"bert-modules", "2_Dense/config.json", set{"activation_function": "torch.nn.Mish"}, `"torch.nn.Mish"`},
		{"bert-modules", "2_Dense/config.json", set{"module_input_name": "token_embeddings"}, `module_input_name`},
		{"bert-modules", pooling, set{"pooling_mode": "max"}, `takes 120 values, but is given 20`},
		{"xlm-roberta", "config.json", set{"pad_token_id": 299}, `pad_token_id is 299`},
		{"bert-reranker", "config.json", set{"sbert_ce_default_activation_function": "my.Sigmoid"}, `"my.Sigmoid"`},
		{"qwen3", pooling, set{"pooling_mode": "mean"}, `only lasttoken is implemented for qwen3`},
		{"qwen3", "config.json", set{"auto_map": set{"AutoModel": "a.B"}}, `auto_map is`},
		{"qwen3-reranker", "1_LogitScore/config.json", set{"true_token_id": 9693}, `true_token_id is 9693`},
	} {
		dir := copyOf(t, "retrieval/"+c.model, c.file, c.changes)
		assert.Contains(t, inspect(t, llm.Config{Model: dir}).Refusal, c.want)
	}

	for modules, want := range map[string]string{
		`[]`:                                  "has 0 modules",
		`[{"type": "a.StaticEmbedding"}]`:     `begins with "a.StaticEmbedding"`,
		`[T]`:                                 "has no Pooling module",
		`[T, P, {"type": "mine.Normalize"}]`:  `a module of type "mine.Normalize"`,
		`[T, P, {"path": "../x", "type": D}]`: "lies outside the folder",
		`[T, P, {"path": "x", "type": D}]`:    "lists a Dense module, but x",
	} {
		dir := copyOf(t, "retrieval/bert", "config.json", nil)
		text := strings.NewReplacer("T", `{"type": "sentence_transformers.models.Transformer"}`,
			"P", `{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}`,
			"D", `"sentence_transformers.models.Dense"`).Replace(modules)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "modules.json"), []byte(text), 0o600))
		assert.Contains(t, inspect(t, llm.Config{Model: dir}).Refusal, want)
	}

	for want, config := range map[string]llm.Config{
		"drops the pooler":                     {Model: "bert-reranker/model.gguf"},
		"is for embedding, not for generation": {Model: "bert", Task: llm.Generation},
		"is for generation, not for embedding": {Model: "../llama", Task: llm.Embedding},
		"does not go with context shift":       {Model: "qwen3", ContextShift: true},
		"do not go through a chat template":    {ChatTemplate: "a"},
		"leaves out the texts":                 {Model: "qwen3-reranker", ChatTemplate: "{{ messages[0].content }}"},
	} {
		config.Model = retrievalData + cmp.Or(config.Model, "bert")
		assert.Contains(t, inspect(t, config).Refusal, want)
	}
}

func TestAClassifierWithSeveralLabelsIsRefused(t *testing.T) {
	const name, reason = "retrieval/roberta-reranker", "only a reranker with one label"
	dir := copyOf(t, name, "config.json", map[string]any{"id2label": map[int]string{0: "a", 1: "b"}})
	require.Contains(t, inspect(t, llm.Config{Model: dir}).Refusal, reason)
	path := ggufWith(t, name, map[string]any{"bert.classifier.output_labels": []string{"a", "b"}})
	require.Contains(t, inspect(t, llm.Config{Model: path}).Refusal, reason)
}

func TestModelsBesideEachOtherShareWorkersAndMemory(t *testing.T) {
	chat := open(t, llm.Config{Model: "testdata/llama", Workers: 3, CacheMemory: vmem.Limit() / 2})
	embedder := open(t, llm.Config{Model: retrievalData + "qwen3", Beside: chat, CacheMemory: vmem.Limit() / 4})
	require.Same(t, chat.Runtime().Workers(), embedder.Runtime().Workers())
	embed(t, embedder, llm.TextRequest{Texts: []string{"a"}})

	config := llm.Config{Model: retrievalData + "qwen3-reranker", Beside: embedder}
	require.LessOrEqual(t, inspect(t, config).Cache.Budget, min(vmem.Limit()/16, 1<<30))
	config.CacheMemory = vmem.Limit() / 4
	require.Contains(t, inspect(t, config).Refusal, "and other models")

	config = llm.Config{Model: retrievalData + "bert", MaxBatchTokens: 1000}
	require.EqualValues(t, 1000*4*(6*20+27), inspect(t, config).ScratchBytes)
}
