package llm_test

import (
	"context"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/tokenizer"
	"github.com/quire/quire/messages"
)

func TestMain(m *testing.M) {
	// Downloads leave idle connections for reuse.
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("internal/poll.runtime_pollWait"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

func open(t testing.TB, config llm.Config) *llm.Model {
	t.Helper()
	m, err := llm.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

func openTiny(t *testing.T) *llm.Model { return open(t, llm.Config{Model: "testdata/llama"}) }

// edited returns a copy of the tiny Llama with other settings in one file.
func edited(t *testing.T, file string, changes map[string]any) string {
	return copyOf(t, "llama", file, changes)
}

func generate(t testing.TB, m *llm.Model, request llm.Request) llm.Result {
	t.Helper()
	result, err := m.Generate(t.Context(), request)
	require.NoError(t, err)
	return result
}

func ids(result llm.Result) (ids []int32) {
	for _, token := range result.Tokens {
		ids = append(ids, token.ID)
	}
	return ids
}

// answer is all of a result that must not depend on how it was computed.
func answer(result llm.Result) []llm.Token {
	tokens := slices.Clone(result.Tokens)
	for i := range tokens {
		tokens[i].Usage = llm.Usage{}
	}
	return tokens
}

// sameCacheAsAnother are the checkpoints that add no kind of cache. The tests of llm/model check them.
var sameCacheAsAnother = []string{
	"deepseek-v2", "gemma3-nested", "gemma4-dense", "gpt2-scaled", "granite-dense", "granite-rope",
	"llama-linear", "llama-llama3", "llama-yarn-mscale", "mistral", "qwen2", "qwen3.5-nested",
}

func tinyModels(t *testing.T, test func(t *testing.T, dir string, want fixture.Expected)) {
	files, err := filepath.Glob("testdata/*/expected.json")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		dir := filepath.Dir(file)
		name := filepath.Base(dir)
		if leftToPlainRuns(name) || slices.Contains(sameCacheAsAnother, name) {
			continue
		}
		want, err := fixture.Read(file)
		require.NoError(t, err)
		t.Run(name, func(t *testing.T) { test(t, dir, want) })
	}
}

func requireIdle(t *testing.T, m *llm.Model) {
	t.Helper()
	stats, err := m.Stats(t.Context())
	require.NoError(t, err)
	require.Zero(t, stats.Sequences)
	require.Equal(t, stats.Budget, stats.Free+stats.Evictable)
}

func TestAnswersAreTransformers(t *testing.T) {
	tinyModels(t, func(t *testing.T, dir string, want fixture.Expected) {
		m := open(t, llm.Config{Model: dir, KVType: asm.F32, MaxBatchTokens: 37})
		result := generate(t, m, llm.Request{Tokens: want.Prompt, MaxTokens: len(want.Greedy)})
		require.Equal(t, want.Greedy, ids(result))
		require.Equal(t, llm.Length, result.Finish)

		top := generate(t, m, llm.Request{Tokens: want.Tokens, MaxTokens: 1, TopLogProbs: len(want.Last)}).Tokens[0].Top
		require.Len(t, top, len(want.Last))
		for _, candidate := range top {
			require.InDelta(t, want.Last[candidate.ID], candidate.LogProb, 2e-3)
		}
	})
}

func TestTheDefaultModelAnswers(t *testing.T) {
	if os.Getenv("QUIRE_REAL_MODELS") != "1" {
		t.Skip("set QUIRE_REAL_MODELS=1 to download real models")
	}
	want, err := fixture.Read("testdata/real/smollm2.json")
	require.NoError(t, err)
	request := llm.Request{
		Messages: []llm.Message{{Role: "user", Content: "What is the capital of France?"}}, TopLogProbs: 20,
	}
	m := open(t, llm.Config{})
	cold, cached := generate(t, m, request), generate(t, m, request)
	require.Equal(t, want.Greedy, ids(cold))
	require.Equal(t, "The capital of France is Paris.", cold.Text)
	require.Equal(t, len(want.Prompt)-1, cached.Usage.CachedTokens)
	require.Equal(t, answer(cold), answer(cached))
	require.Equal(t, answer(cold), answer(generate(t, open(t, llm.Config{MaxBatchTokens: 5, Workers: 3}), request)))
}

func TestSameBitsHoweverServed(t *testing.T) {
	tinyModels(t, func(t *testing.T, dir string, fixture fixture.Expected) {
		var requests []llm.Request
		for i, length := range []int{1, 250, 40, 41, 250, 7, 130, 90} {
			r := llm.Request{
				Tokens: fixture.Tokens[:length], MaxTokens: 25, IgnoreEOS: true, TopLogProbs: 30, Seed: new(uint64(i)),
			}
			if i%2 == 0 {
				r.Sampling = &llm.Sampling{Temperature: 1.2, TopP: 0.95, RepetitionPenalty: 1.1}
			}
			requests = append(requests, r)
		}
		cold := open(t, llm.Config{Model: dir, Workers: 1, NoPrefixCache: true})
		want := make([][]llm.Token, len(requests))
		for i, r := range requests {
			want[i] = answer(generate(t, cold, r))
		}

		probe := open(t, llm.Config{Model: dir, BlockSize: 8})
		generate(t, probe, llm.Request{Tokens: fixture.Tokens[:280], MaxTokens: 1})
		oneRequest, err := probe.Stats(t.Context())
		require.NoError(t, err)
		for _, config := range []llm.Config{
			{Workers: 3},
			{Workers: 2, MaxBatchTokens: 7, BlockSize: 4},
			{Workers: 5, MaxBatchTokens: 64, BlockSize: 8, CacheMemory: oneRequest.Evictable}, // forces preemption
		} {
			config.Model = dir
			m := open(t, config)
			var wg sync.WaitGroup
			for i, r := range slices.Concat(requests, requests) {
				wg.Go(func() {
					result, err := m.Generate(t.Context(), r)
					if assert.NoError(t, err) {
						assert.Equal(t, want[i%len(want)], answer(result))
					}
				})
			}
			wg.Wait()
			requireIdle(t, m)
		}
	})
}

func TestCacheReuseIsReported(t *testing.T) {
	m, request := openTiny(t), llm.Request{Tokens: slices.Repeat([]int32{5, 6, 7}, 15), MaxTokens: 10, IgnoreEOS: true}
	first := generate(t, m, request)
	require.Equal(t, [3]int{45, 0, 10},
		[3]int{first.Usage.PromptTokens, first.Usage.CachedTokens, first.Usage.GeneratedTokens})
	require.Equal(t, 44, generate(t, m, request).Usage.CachedTokens)

	request.Tokens = slices.Concat(request.Tokens, ids(first), []int32{9})
	require.Equal(t, 54, generate(t, m, request).Usage.CachedTokens,
		"all but the last token of the answer was computed")
	request.Salt = "another tenant"
	require.Zero(t, generate(t, m, request).Usage.CachedTokens)
}

func TestStreamsJoinToTheDecodedAnswer(t *testing.T) {
	m := openTiny(t)
	for seed := range uint64(10) {
		request := llm.Request{
			Text: "the", MaxTokens: 60, IgnoreEOS: true, Sampling: &llm.Sampling{Temperature: 3}, Seed: &seed,
		}
		whole := generate(t, m, request)
		require.Equal(t, m.Tokenizer().Decode(ids(whole)), whole.Text)
		for _, token := range whole.Tokens {
			require.True(t, utf8.ValidString(token.Text))
		}

		request.Stop = []string{whole.Text + "!"}
		for i, token := range generate(t, m, request).Tokens {
			require.Equal(t, whole.Tokens[i].Offset, token.Offset, "holding text back moves no offset")
		}
		request.Stop = []string{"never said", string([]rune(whole.Text)[20:24])}
		cut := generate(t, m, request)
		before, _, _ := strings.Cut(whole.Text, request.Stop[1])
		require.Equal(t, before, cut.Text)
		require.Equal(t, llm.Stopped, cut.Finish)
	}
}

func TestGenerationConfig(t *testing.T) {
	request := llm.Request{
		Tokens: []int32{5, 6}, MaxTokens: 9, IgnoreEOS: true, Sampling: &llm.Sampling{RepetitionPenalty: 100},
	}
	greedy, end := ids(generate(t, openTiny(t), request)), 4

	m := open(t, llm.Config{Model: edited(t, "generation_config.json", map[string]any{
		"eos_token_id": []int32{1, greedy[end]}, "do_sample": true, "temperature": 0.6, "top_p": 0.9,
	})})
	sampling, recommended := m.Sampling()
	require.True(t, recommended)
	require.Equal(t, llm.Sampling{Temperature: 0.6, TopK: 50, TopP: 0.9}, sampling)
	require.Equal(t, greedy, ids(generate(t, m, request)))

	request.IgnoreEOS = false
	result := generate(t, m, request)
	require.Equal(t, greedy[:end+1], ids(result))
	require.Equal(t, m.Tokenizer().Decode(greedy[:end]), result.Text)
	require.Equal(t, llm.Stopped, result.Finish)
}

func TestMessagesGoThroughTheTemplateIfThereIsOne(t *testing.T) {
	request := llm.Request{Messages: []llm.Message{{Role: "user", Content: "the page"}}, MaxTokens: 1}
	m, bare := openTiny(t), open(t, llm.Config{Model: "testdata/gpt2"})
	length := func(tokens []int32, err error) int {
		require.NoError(t, err)
		return len(tokens)
	}
	require.Equal(t, length(m.Tokenizer().EncodeChat(tokenizer.Chat{Messages: request.Messages})),
		generate(t, m, request).Usage.PromptTokens)
	require.Equal(t, length(bare.Tokenizer().Encode("the page")), generate(t, bare, request).Usage.PromptTokens)
	request.Raw = true
	require.Equal(t, length(m.Tokenizer().Encode("the page")), generate(t, m, request).Usage.PromptTokens)
}

func TestASmallBudgetOnlyShortensTheLongestRequest(t *testing.T) {
	const blockBytes = 2 * 2 * (10 + 16) * 32 * 2
	m := open(t, llm.Config{Model: "testdata/llama", CacheMemory: 3*blockBytes + 100})
	require.Equal(t, 96, m.ContextLength())
	for range 2 {
		result := generate(t, m, llm.Request{Tokens: make([]int32, 70), MaxTokens: math.MaxInt, IgnoreEOS: true})
		require.Len(t, result.Tokens, 26)
		require.Equal(t, llm.Length, result.Finish)
	}
	_, err := m.Generate(t.Context(), llm.Request{Tokens: make([]int32, 96)})
	require.EqualError(t, err,
		"the prompt has 96 tokens, but the cache's budget of 20 KiB holds 96, the answer included")
}

func TestCancellingFreesTheRequest(t *testing.T) {
	m, request := openTiny(t), llm.Request{Tokens: []int32{5}, IgnoreEOS: true}
	for range m.Stream(t.Context(), request) {
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range m.Stream(ctx, request) {
		errs = append(errs, err)
		cancel()
	}
	require.Equal(t, []error{nil, context.Canceled}, errs)

	_, err := m.Generate(ctx, llm.Request{Text: strings.Repeat("far too long ", 1e4)})
	require.ErrorIs(t, err, context.Canceled, "the prompt is not tokenized first")

	generate(t, m, llm.Request{Tokens: []int32{5}, MaxTokens: 1}) // Both are dropped before this step.
	requireIdle(t, m)
}

func TestAStalledReaderHoldsUpNobody(t *testing.T) {
	m, request := openTiny(t), llm.Request{Tokens: []int32{5}, MaxTokens: 50, IgnoreEOS: true}
	var slow []int32
	var other llm.Result
	for token, err := range m.Stream(t.Context(), request) {
		require.NoError(t, err)
		slow = append(slow, token.ID)
		if len(slow) == 1 {
			other = generate(t, m, request)
		}
	}
	require.Equal(t, ids(other), slow)
}

func TestClosingFailsRequestsCleanly(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/llama", MaxBatchTokens: 1})
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			var err error
			for err == nil {
				_, err = m.Generate(t.Context(), llm.Request{Tokens: []int32{5}, MaxTokens: 20})
			}
			assert.EqualError(t, err, "the model is closed")
			assert.ErrorIs(t, err, messages.ErrClosed)
		})
	}
	generate(t, m, llm.Request{Tokens: []int32{5}, MaxTokens: 1})
	require.NoError(t, m.Close())
	wg.Wait()
}

func TestBadRequests(t *testing.T) {
	m, ok := open(t, llm.Config{Model: "testdata/llama", MaxContext: 50}), []int32{5}
	for _, c := range []struct {
		request        llm.Request
		field, message string
	}{
		{llm.Request{}, "prompt", "the prompt is empty"},
		{llm.Request{Text: "a", Tokens: ok}, "prompt", "the request has 2 of those"},
		{llm.Request{Text: "a\xff"}, "prompt", "UTF-8"},
		{llm.Request{Tokens: []int32{5, 301}}, "prompt", "token 1 of the prompt is 301, outside the vocabulary of 301"},
		{
			llm.Request{Tokens: make([]int32, 60)}, "prompt",
			"the prompt has 60 tokens, but the configured context holds 50",
		},
		{llm.Request{Tokens: ok, MaxTokens: -1}, "max_tokens", "is -1"},
		{llm.Request{Tokens: ok, TopLogProbs: 302}, "logprobs", "is 302"},
		{llm.Request{Tokens: ok, Samples: 65}, "n", "the limit of 64 sequences"},
		{llm.Request{Tokens: ok, Beams: -1}, "beams", "is -1"},
		{llm.Request{Tokens: ok, Beams: 2, Samples: 3}, "n", "only 2 beams"},
		{llm.Request{Tokens: ok, Beams: 2, Stop: []string{"a"}}, "stop", "beam search"},
		{llm.Request{Tokens: ok, Beams: 2, Sampling: &llm.Sampling{Temperature: 1}}, "temperature", "does not sample"},
		{llm.Request{Tokens: ok, Stop: []string{""}}, "stop", "stop string 0"},
		{llm.Request{Tokens: ok, Sampling: &llm.Sampling{TopP: 1.5}}, "top_p", "top_p is 1.5, but must be from 0 to 1"},
		{
			llm.Request{Tokens: ok, Sampling: &llm.Sampling{RepetitionPenalty: 1e-35}}, "repetition_penalty",
			"from 0.01 to 100",
		},
		{llm.Request{Tokens: ok, Sampling: &llm.Sampling{Temperature: math.NaN()}}, "temperature", "is NaN"},
	} {
		_, err := m.Generate(t.Context(), c.request)
		var bad *llm.RequestError
		require.ErrorAs(t, err, &bad)
		require.Equal(t, c.field, bad.Field)
		require.ErrorContains(t, err, c.message)
	}
	_, err := open(t, llm.Config{Model: "testdata/qwen2"}).Generate(t.Context(), llm.Request{Text: "a"})
	require.ErrorContains(t, err, "tokenizer.json")
}

func TestBadModels(t *testing.T) {
	cut := edited(t, "config.json", nil)
	require.NoError(t, os.Truncate(filepath.Join(cut, "model.safetensors"), 9000))
	for message, config := range map[string]llm.Config{
		"there is no file or folder ./nowhere": {Model: "./nowhere"},
		"not a GGUF file":                      {Model: "llm.go"},
		"name the model's folder":              {Model: "testdata/llama/model.safetensors"},
		"config.json":                          {Model: t.TempDir()},
		"model.safetensors":                    {Model: cut},
		"num_beams is 4": {
			Model: edited(t, "generation_config.json", map[string]any{"num_beams": 4}),
		},
		"a context of 513 tokens was asked for, but the model's is 512": {Model: "testdata/llama", MaxContext: 513},
		"a budget of 100 bytes is too small":                            {Model: "testdata/llama", CacheMemory: 100},
		"can be at most 1048576": {
			Model: "testdata/llama", MaxSequences: 1<<20 + 1,
		},
		"cannot be negative": {Model: "testdata/llama", MaxBatchTokens: -1},
	} {
		_, err := llm.Open(t.Context(), config)
		require.ErrorContains(t, err, message)
	}
}

func TestDamagedWeightsGiveAnErrorNotAnAnswer(t *testing.T) {
	dir := edited(t, "config.json", nil)
	path := filepath.Join(dir, "model.safetensors")
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	binary.LittleEndian.PutUint32(file[len(file)-4:], math.Float32bits(float32(math.NaN())))
	require.NoError(t, os.WriteFile(path, file, 0o600))

	_, err = open(t, llm.Config{Model: dir}).Generate(t.Context(), llm.Request{Tokens: []int32{5}})
	require.ErrorContains(t, err, "logits are not finite")
}
