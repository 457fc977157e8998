package llm_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/llm"
)

const order = `{"type": "object", "additionalProperties": false, "required": ["the customer", "items", "paid"],
	"properties": {
		"the customer": {"type": "string", "maxLength": 6},
		"items": {"type": "array", "minItems": 1, "maxItems": 3, "items": {"enum": ["bread and butter", "緑茶", "🍕"]}},
		"paid": {"type": "integer", "minimum": 5, "maximum": 120}}}`

func requireFollows(t *testing.T, schema, text string) {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("test:///schema", document))
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(t, err, text)
	require.NoError(t, compiler.MustCompile("test:///schema").Validate(value), text)
}

// withTokenizer gives a tiny model the tokenizer of another, if it has none.
func withTokenizer(t *testing.T, dir string) string {
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			text, err := os.ReadFile(filepath.Join("testdata/llama", name))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
		}
	}
	return dir
}

func TestConstrainedAnswersAreTheSameUnderEverySchedule(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold := openCold(t, withTokenizer(t, dir))
		cold.DraftNoForcedText()
		var requests []llm.Request
		for i := range 8 {
			r := ask(text(i/2, 60), 0)
			r.Schema, r.Samples = json.RawMessage(order), 1+i%3
			if i > 0 {
				r.Sampling, r.Seed = &llm.Sampling{Temperature: 1.5, TopP: 0.95}, new(uint64(i))
			}
			requests = append(requests, r)
		}
		m := open(t, llm.Config{
			Model: dir, Workers: 3, BlockSize: 8, MaxBatchTokens: 23, Speculate: 3,
			CacheMemory: 2 * cold.Runtime().Bytes(256),
		})
		for i, results := range together(t, m, requests...) {
			requireCold(t, cold, requests[i], results...)
			for _, result := range results {
				require.Equal(t, llm.Stopped, result.Finish)
				requireFollows(t, order, result.Content)
			}
		}
		require.Positive(t, m.Counters().Preemptions)
		require.Positive(t, m.Counters().AcceptedTokens)
		require.Zero(t, cold.Counters().DraftedTokens)
	}, "llama")
}

// prefers returns a function on the logits under which a model writes a text wherever it may, and then ends.
func prefers(t *testing.T, m *llm.Model, text string) func(int, []int32, []float32) {
	script, err := m.Tokenizer().EncodeBare(text + "<|im_end|>")
	require.NoError(t, err)
	return func(_ int, answer []int32, logits []float32) {
		logits[script[min(len(answer), len(script)-1)]] = 1000
	}
}

var hello = []llm.Message{{Role: "user", Content: "Hello"}}

func TestForcedTextTakesFewSteps(t *testing.T) {
	const sentence = "the bed and the other bed were in the water"
	lossy, err := eviction.Preset(eviction.Presets()[0], 32)
	require.NoError(t, err)
	for _, config := range []eviction.Config{{}, lossy} {
		m := open(t, llm.Config{Model: "testdata/llama", Eviction: config})
		r := llm.Request{Text: "a", Choices: []string{sentence}, AdjustLogits: prefers(t, m, sentence)}
		result := generate(t, m, r)
		require.Equal(t, sentence, result.Text)
		steps := int64(1 + (len(result.Tokens)-1+8)/9) // After the prefill, each step has 8 drafts.
		if config.Policy != nil {                      // Drafts would change what is evicted.
			steps = int64(len(result.Tokens))
		}
		require.Equal(t, steps, m.Counters().Steps)
	}
}

func TestForcedTextComesInTheTokenizersTokens(t *testing.T) {
	const sentence = "the bed and the other."
	m := open(t, llm.Config{Model: "testdata/llama"})
	want, err := m.Tokenizer().EncodeBare(sentence + "<|im_end|>")
	require.NoError(t, err)
	r := llm.Request{Text: "a", Choices: []string{sentence}, Samples: 8, Sampling: &llm.Sampling{Temperature: 2}}
	for _, result := range generateAll(t, m, r) {
		require.Equal(t, want, ids(result))
	}
}

func TestEachKindOfConstraint(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/llama"})
	for want, r := range map[string]llm.Request{
		`^[α-ω]{3}😀\d$`:   {Regex: `[α-ω]{3}😀\d`},
		`^(a|ab|日本|)$`:    {Choices: []string{"a", "ab", "日本", ""}},
		`^\(\(?[^a]\)+$`:  {Grammar: "root ::= \"(\" (one | \"(\" one \")\") \")\"\none ::= [^a\\n]"},
		`^ <\|im_end\|>$`: {Choices: []string{" <|im_end|>"}},
	} {
		r.Messages, r.Samples, r.Sampling, r.IgnoreEOS = hello, 20, &llm.Sampling{Temperature: 2}, true
		r.Seed = new(uint64(1))
		for _, result := range generateAll(t, m, r) {
			assert.Regexp(t, want, result.Content)
			assert.Equal(t, result.Content, result.Text)
			assert.Equal(t, llm.Stopped, result.Finish)
		}
	}
}

func TestIgnoreEOSGoesOnWhileTheConstraintAllows(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/llama"})
	for ignore, want := range map[bool]string{false: "1", true: "1111"} {
		r := llm.Request{Text: "a", Regex: "1{1,4}", IgnoreEOS: ignore, AdjustLogits: prefers(t, m, "1")}
		result := generate(t, m, r)
		assert.Equal(t, want, result.Content)
		assert.Equal(t, llm.Stopped, result.Finish)
	}
}

func TestBadConstraintsAreRefused(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/llama"})
	a, err := m.Tokenizer().EncodeBare("a")
	require.NoError(t, err)
	for want, r := range map[string]llm.Request{
		"but the request has 2":              {Regex: "a", Choices: []string{"a"}},
		`"uniqueItems" at # cannot`:          {Schema: json.RawMessage(`{"uniqueItems": true}`)},
		"missing closing )":                  {Regex: "(a"},
		"choice 1 is not valid UTF-8":        {Choices: []string{"a", "\xff"}},
		"no text can match":                  {Grammar: `root ::= "a" root`},
		"at most 1048576 are allowed":        {Grammar: strings.Repeat(" ", 1<<20+1)},
		"beam search cannot follow":          {Regex: "a", Beams: 2},
		"token that may come next is banned": {Regex: "a", LogitBias: map[int32]float64{a[0]: math.Inf(-1)}},
		"the request has no tools":           {ToolChoice: llm.ToolsRequired},
		"must be auto, none or required":     {ToolChoice: "any"},
		"not among the tools":                {AllowedTools: []string{"f"}},
		"must be none, minimal":              {ReasoningEffort: "hard"},
		"stop token 301 is outside":          {StopTokens: []int32{301}},
	} {
		r.Messages = hello
		_, err := m.Generate(t.Context(), r)
		assert.ErrorContains(t, err, want)
		assert.ErrorAs(t, err, new(*llm.RequestError), want)
	}
}

func TestAdjustLogitsSeesEachTokenOnce(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/llama", Speculate: 4})
	var lengths [2][]int
	r := ask(text(1, 9), 12)
	r.Samples = 2
	r.AdjustLogits = func(sample int, answer []int32, logits []float32) {
		lengths[sample] = append(lengths[sample], len(answer))
		logits[10*(1+sample)+len(answer)%2] = 1000
	}
	for i, result := range generateAll(t, m, r) {
		first := int32(10 * (1 + i))
		assert.Equal(t, []int32{first, first + 1, first, first + 1}, ids(result)[8:])
		assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, lengths[i])
		assert.Less(t, result.Tokens[0].LogProb, -1.0, "log-probabilities are the model's own")
	}
	require.Positive(t, m.Counters().AcceptedTokens)
}

func TestAFaultyAdjustLogitsFailsOnlyItsRequest(t *testing.T) {
	m, cold := open(t, llm.Config{Model: "testdata/llama"}), openCold(t, "testdata/llama")
	for want, hook := range map[string]func(int, []int32, []float32){
		"has panicked":    func(_ int, answer []int32, _ []float32) { _ = answer[5] },
		"token 7 to NaN":  func(_ int, _ []int32, logits []float32) { logits[7] = float32(math.NaN()) },
		"token 8 to +Inf": func(_ int, _ []int32, logits []float32) { logits[8] = float32(math.Inf(1)) },
	} {
		good, bad := ask(text(1, 9), 5), ask(text(2, 9), 5)
		bad.AdjustLogits = hook
		_, waits, err := m.Submit(t.Context(), []llm.Request{good, bad})
		require.NoError(t, err)
		results, err := waits[0]()
		require.NoError(t, err)
		requireCold(t, cold, good, results...)
		_, err = waits[1]()
		require.ErrorContains(t, err, want)
	}
}

func TestFill(t *testing.T) {
	type event struct {
		Zone  int8       `json:"zone"`
		Count int        `json:"count"`
		When  time.Time  `json:"when"`
		Flags [2]bool    `json:"flags"`
		Until *time.Time `json:"until,omitempty"`
	}
	m := open(t, llm.Config{Model: copyOf(t, "llama", "config.json", map[string]any{"max_position_embeddings": 2048})})
	const written = `{"zone": -3, "count": 12, "when": "2024-02-29T10:00:00Z", "flags": [true, false]}`
	got, err := llm.Fill[event](t.Context(), m, llm.Request{Messages: hello, AdjustLogits: prefers(t, m, written)})
	require.NoError(t, err)
	require.Equal(t, event{-3, 12, time.Date(2024, 2, 29, 10, 0, 0, 0, time.UTC), [2]bool{true}, nil}, got)

	for seed := range uint64(30) { // Whatever a random model writes must decode.
		_, err := llm.Fill[event](t.Context(), m,
			llm.Request{Messages: hello, Sampling: &llm.Sampling{Temperature: 2}, Seed: &seed})
		require.NoError(t, err)
	}
	_, err = llm.Fill[event](t.Context(), m, llm.Request{Messages: hello, MaxTokens: 5})
	require.ErrorIs(t, err, llm.ErrCutOff)
	_, err = llm.Fill[chan int](t.Context(), m, llm.Request{Messages: hello})
	require.ErrorContains(t, err, "chan int")
}

func TestGrammarBytesGrowWithTheGrammar(t *testing.T) {
	m := open(t, llm.Config{Model: "testdata/llama"})
	r := llm.Request{Messages: hello}
	before := -1
	for _, choices := range []int{0, 10, 1000} {
		for len(r.Choices) < choices {
			r.Choices = append(r.Choices, fmt.Sprint("choice ", len(r.Choices)))
		}
		bytes, err := m.GrammarBytes(t.Context(), r)
		require.NoError(t, err)
		require.Greater(t, bytes, before)
		require.Equal(t, choices == 0, bytes == 0)
		before = bytes
	}
}
