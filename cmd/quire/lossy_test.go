package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/cmd/quire/internal/eval"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/llm"
)

func TestLossyFlagsReachEveryConstant(t *testing.T) {
	parse := func(line string) (eviction.Config, eviction.Prefill) {
		var flags lossyFlags
		_, err := kong.Must(&flags).Parse(strings.Fields(line))
		require.NoError(t, err)
		evict, prefill, err := flags.configs(8)
		require.NoError(t, err)
		return evict, prefill
	}
	evict, prefill := parse(`--evict=KVCRUSH --evict-max=64 --evict-start=0 --evict-recent=8 --evict-rotate
		--evict-queries=0 --evict-pool=3 --evict-history=4 --evict-spare=5 --evict-anchor=Mean --evict-seed=6
		--sparse-prefill=xattention --sparse-tail=0 --sparse-threshold=0.5 --sparse-block=16 --sparse-stride=2`)
	require.Equal(t, eviction.Config{
		Policy: eviction.KVCrush{Of: eviction.NormSum{}, Anchor: eviction.AnchorMean, Seed: 6},
		Recent: 8, Max: 64, Spare: 5, Rotate: true,
		Scoring: eviction.Scoring{Queries: eviction.AllQueries, Pool: 3, History: 4},
	}, evict)
	require.Equal(t, eviction.Prefill{Method: eviction.XAttention, Threshold: 0.5, Block: 16, Stride: 2}, prefill)

	evict, prefill = parse("--evict=adaptive_rkv --evict-mass=0.5 " +
		"--sparse-prefill=tri-shape --sparse-start=8 --sparse-recent=16")
	require.Equal(t, eviction.AdaptiveRKV{Mass: 0.5}, evict.Policy)
	require.Equal(t, eviction.Prefill{Method: eviction.TriShape, Tail: 100, Start: 8, Recent: 16}, prefill)
}

func TestLossyFlagsThatDoNothingAreRefused(t *testing.T) {
	for line, message := range map[string]string{
		"--evict=lru":                                  `unknown eviction policy "lru": choose from fifo,`,
		"--evict-start=32":                             "need --evict",
		"--evict=fifo --evict-max=64":                  "a policy that has a budget",
		"--evict=window --evict-pool=3":                "a policy that scores",
		"--evict=sum --evict-mass=1":                   "needs --evict rkv",
		"--evict=sum --evict-seed=1":                   "need --evict kvcrush",
		"--evict=sum --evict-max=500":                  "a multiple of the block size of 32",
		"--sparse-tail=3":                              "need --sparse-prefill",
		"--sparse-prefill=tri-shape --sparse-stride=3": "takes no threshold, block or stride",
	} {
		got := quire(t, "", append([]string{"generate", tiny, "hi"}, strings.Fields(line)...)...)
		require.Equal(t, exitUsage, got.status, line)
		require.Contains(t, got.errOut, message)
	}
}

func TestGenerateReportsEviction(t *testing.T) {
	got := quire(t, "", "generate", tiny, "hi", "--ignore-eos", "-n", "600",
		"--evict=snapkv", "--evict-max=192", "--evict-rotate")
	require.Regexp(t, `answer: 600 tokens.*; 4\d\d evicted; cut off at --max-tokens`, got.errOut)
}

func TestPerplexity(t *testing.T) {
	text := strings.Repeat("Light is a wave,\nor it is not. ", 12)
	measure := func(content string, args ...string) (r eval.Result) {
		path := filepath.Join(t.TempDir(), "a text.txt")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		got := quire(t, "", append([]string{"eval", "perplexity", path, tiny, "--json"}, args...)...)
		require.NoError(t, json.Unmarshal([]byte(got.out), &r), got.errOut)
		return r
	}

	// Generating reports the same numbers another way: as the odds of every token after each prefix.
	model, err := llm.Open(t.Context(), llm.Config{Model: strings.TrimPrefix(tiny, "--model=")})
	require.NoError(t, err)
	defer func() { require.NoError(t, model.Close()) }()
	tokens, err := model.Tokenizer().Encode(text)
	require.NoError(t, err)
	sum := 0.0
	for i := 5; i < 40; i++ {
		result, err := model.Generate(t.Context(), llm.Request{Tokens: tokens[:i], MaxTokens: 1, TopLogProbs: 301})
		require.NoError(t, err)
		for _, candidate := range result.Tokens[0].Top {
			if candidate.ID == tokens[i] {
				sum += candidate.LogProb
			}
		}
	}
	require.InEpsilon(t, math.Exp(-sum/35), measure(text, "--tokens=40", "--prompt-tokens=5").Perplexity, 1e-9)

	whole := measure(text)
	require.Equal(t, [2]int{len(tokens) - 1, 1}, [2]int{whole.Scored, whole.Passages})
	require.Equal(t, whole.Perplexity, measure("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")).Perplexity)
	require.Greater(t, measure(text, "--max-context=50").Passages, 2)
	evicted := measure(text, "--block-size=4", "--cache-blocks=5", "--evict=fifo")
	require.Equal(t, whole.Scored, evicted.Scored)
	require.Positive(t, evicted.Evicted)

	require.Contains(t, quire(t, text, "eval", "perplexity", "-", tiny).out, "perplexity ")
	require.Contains(t, quire(t, "", "eval", "perplexity", "-", tiny).errOut, "leaves none to score")
	require.Contains(t, quire(t, "caf\xe9", "eval", "perplexity", "-", tiny).errOut, "is not text in UTF-8")
}
