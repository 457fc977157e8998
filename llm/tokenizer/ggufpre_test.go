package tokenizer

import (
	"encoding/base64"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func wordsOf(t *testing.T, tok *Tokenizer, text string) (words []string) {
	m := newMeter(len(text))
	tok.preTokenize(m, func(word span) { words = append(words, word.text) })(whole(text))
	require.NoError(t, m.err)
	return words
}

func TestEachPreTokenizerCutsAsInLlamaCpp(t *testing.T) {
	var file struct {
		Kinds []struct {
			Names []string
			Words [][]string
		}
	}
	readJSON(t, "testdata/pretokenizers.json", &file)
	want := make(map[string][][]string)
	for _, kind := range file.Kinds {
		for _, name := range kind.Names {
			want[name] = kind.Words
		}
	}
	for _, kind := range byteLevelKinds {
		for name := range strings.FieldsSeq(kind.names) {
			require.NotEmpty(t, want[name], name)
			tok := mustLoadGGUF(t, "gpt2", listing(normalToken, "a").with("ggml.pre", name))
			for _, words := range want[name] {
				assert.Equal(t, words, wordsOf(t, tok, strings.Join(words, "")), name)
			}
			delete(want, name)
		}
	}
	assert.Empty(t, want)
}

func TestAPreTokenizerIsImpliedIfNoneIsNamed(t *testing.T) {
	const text = "It's camelCase 1234 किताब"
	for _, c := range []struct{ architecture, token, pre string }{
		{"gptoss", "a", "gpt-4o"}, {"lfm2moe", "a", "lfm2"}, {"qwen3next", "<|endoftext|>", "qwen2"},
		{"qwen35", "a", "qwen35"}, {"llama", "<|eot_id|>", "llama-bpe"}, {"llama", "[INST]", "tekken"},
		{"gptneox", "a", "mpt"},
	} {
		changes := listing(controlToken, c.token).with("general.architecture", c.architecture)
		want := wordsOf(t, mustLoadGGUF(t, "gpt2", changes.with("ggml.pre", c.pre)), text)
		for _, unnamed := range []any{nil, "default"} {
			assert.Equal(t, want, wordsOf(t, mustLoadGGUF(t, "gpt2", changes.with("ggml.pre", unnamed)), text), c)
		}
	}
}

// Each case changes a file of llama.cpp's converter to what Ollama's writes.
func TestOllamasVocabularies(t *testing.T) {
	gemma3 := familyMetadata(t, "gemma3")
	tokens := gemma3[ggufPrefix+"tokens"].([]string)
	types := gemma3[ggufPrefix+"token_type"].([]int64)
	scores := gemma3[ggufPrefix+"scores"].([]float64)
	for id := range tokens {
		switch types[id] {
		case userDefinedToken:
			tokens[id] = strings.ReplaceAll(tokens[id], " ", spaceMark)
			types[id] = normalToken
			scores[id] = 0
		case unusedToken:
			types[id] = userDefinedToken
		}
	}

	var charsmap []byte
	for _, value := range familyMetadata(t, "xlm-roberta")[ggufPrefix+"precompiled_charsmap"].([]int64) {
		charsmap = append(charsmap, byte(value))
	}

	for family, changes := range map[string]keys{
		"gemma3": {
			"ggml.add_space_prefix": nil, "ggml.tokens": tokens, "ggml.token_type": types, "ggml.scores": scores,
		},
		"gemma4": {
			"ggml.model": "llama", "ggml.pre": "gemma4", "ggml.add_space_prefix": nil, "ggml.add_bos_token": false,
		},
		"bert":        {"ggml.bos_token_id": nil, "ggml.add_bos_token": nil, "ggml.cls_token_id": 2},
		"xlm-roberta": {"ggml.precompiled_charsmap": strings.Split(base64.StdEncoding.EncodeToString(charsmap), "")},
	} {
		t.Run(family, func(t *testing.T) {
			checkExpectations(t, mustLoadGGUF(t, family, changes), filepath.Join(familyDir(family), "expected.json"))
		})
	}

	zeros := listing(normalToken, "a", "b", "c", "ab", "bc").with("ggml.add_space_prefix", nil).
		with("ggml.scores", []float64{-1, -2, -3, math.Copysign(0, -1), 0})
	assert.Equal(t, []int32{0, 4}, encode(t, mustLoadGGUF(t, "gemma3", zeros), "abc"), "only bc is an added token")

	ends := listing(controlToken, "a", "b", "c").with("ggml.eos_token_ids", []int32{2, 1, -1, 3})
	assert.Equal(t, []int32{1, 2}, mustLoadGGUF(t, "qwen3", ends).EndTokens())
}

func TestACasedBertThatDoesNotSaySoKeepsItsCase(t *testing.T) {
	changes := listing(normalToken, "[UNK]", "[CLS]", "[SEP]", "▁a", "▁A").
		with("ggml."+ggufRoles["sep"]+"_token_id", nil).with("ggml.normalizer.lowercase", nil)
	assert.Equal(t, []int32{1, 4, 2}, encode(t, mustLoadGGUF(t, "bert", changes), "A"))
	changes["ggml.normalizer.lowercase"] = true
	assert.Equal(t, []int32{1, 3, 2}, encode(t, mustLoadGGUF(t, "bert", changes), "A"))
}
