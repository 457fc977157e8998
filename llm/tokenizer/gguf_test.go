package tokenizer

import (
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/gguf"
)

// Each vocabulary.gguf was written by llama.cpp's converter from the files beside it.

// keys are changes to metadata, by what follows "tokenizer." unless they are general. A nil value removes its key.
type keys map[string]any

func familyMetadata(t *testing.T, family string) gguf.Metadata {
	t.Helper()
	file, err := gguf.Open(filepath.Join(familyDir(family), "vocabulary.gguf"))
	require.NoError(t, err)
	require.NoError(t, file.Close())
	return file.Metadata
}

func loadGGUF(t *testing.T, family string, changes keys) (*Tokenizer, error) {
	t.Helper()
	if changes == nil {
		return LoadGGUF(filepath.Join(familyDir(family), "vocabulary.gguf"))
	}
	metadata := familyMetadata(t, family)
	for key, value := range changes {
		if !strings.HasPrefix(key, "general.") {
			key = "tokenizer." + key
		}
		metadata[key] = value
	}
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return value == nil })
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, fixture.GGUF{Metadata: metadata}.Write(path))
	return LoadGGUF(path)
}

func mustLoadGGUF(t *testing.T, family string, changes keys) *Tokenizer {
	t.Helper()
	tok, err := loadGGUF(t, family, changes)
	require.NoError(t, err)
	return tok
}

// listing replaces a family's vocabulary with tokens of one type, and no merges or roles.
func listing(tokenType int64, tokens ...string) keys {
	return keys{
		"ggml.tokens": tokens, "ggml.token_type": slices.Repeat([]int64{tokenType}, len(tokens)),
		"ggml.merges": []string{}, "ggml.scores": nil, "ggml.add_bos_token": false,
		"ggml.bos_token_id": nil, "ggml.eos_token_id": nil, "ggml.unknown_token_id": nil,
	}
}

func (k keys) with(key string, value any) keys {
	k[key] = value
	return k
}

func TestGGUFFamiliesMatchPython(t *testing.T) {
	for _, name := range slices.Concat(families, encoderFamilies) {
		if name == "llama2-metaspace" {
			continue // GGUF cannot store the flags of its "</s>".
		}
		t.Run(name, func(t *testing.T) {
			expected := filepath.Join(familyDir(name), "expected.json")
			checkExpectations(t, mustLoadGGUF(t, name, nil), expected)

			older := keys{
				"ggml.add_bos_token": nil, "ggml.add_eos_token": nil, "ggml.normalizer.nfc": nil,
				"ggml.metaspace.prepend_scheme": nil, "ggml.normalizer.lowercase": nil,
			}
			if name == "xlm-roberta" { // Nothing else tells it from T5.
				delete(older, "ggml.add_bos_token")
			}
			checkExpectations(t, mustLoadGGUF(t, name, older), expected)
		})
	}
}

func TestTinyCheckpointsTokenizeAlikeAsGGUF(t *testing.T) {
	var corpus expectations
	readJSON(t, filepath.Join(familyDir("smollm2"), "expected.json"), &corpus)
	paths, err := filepath.Glob("../testdata/*/model.gguf")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			got, err := LoadGGUF(path)
			want, folderErr := Load(filepath.Dir(path))
			if folderErr != nil {
				require.ErrorIs(t, folderErr, fs.ErrNotExist)
				require.ErrorIs(t, err, fs.ErrNotExist)
				return
			}
			require.NoError(t, err)
			for _, c := range corpus.Texts {
				ids := encode(t, want, c.Text)
				assert.Equal(t, ids, encode(t, got, c.Text), "%q", c.Text)
				assert.Equal(t, want.Decode(ids), got.Decode(ids))
			}
			for _, c := range corpus.Chats {
				wantIDs, wantErr := want.EncodeChat(Chat{Messages: c.Messages})
				gotIDs, gotErr := got.EncodeChat(Chat{Messages: c.Messages})
				assert.Equal(t, wantErr, gotErr)
				assert.Equal(t, wantIDs, gotIDs, "%q", c.Messages)
			}
		})
	}
}

func TestGGUFTakesWholeWordsAsItsKindDoes(t *testing.T) {
	for family, want := range map[string][]int32{"llama3": {2}, "tekken": {2}, "qwen3": {0, 1}} {
		assert.Equal(t, want, encode(t, mustLoadGGUF(t, family, listing(normalToken, "a", "b", "ab")), "ab"), family)
	}
}

func TestGGUFPiecesMergeByScore(t *testing.T) {
	pieces := func() keys { return listing(normalToken, "▁▁", "▁a", "ab", "▁", "a", "b") }
	scored := mustLoadGGUF(t, "llama2", pieces().with("ggml.scores", []float32{-3, -2, -1, -4, -5, -6}))
	assert.Equal(t, []int32{0, 2}, encode(t, scored, " ab"))

	unscored := mustLoadGGUF(t, "llama2", pieces().with("ggml.scores", slices.Repeat([]float32{-1000}, 6)))
	assert.Equal(t, []int32{3, 1, 5}, encode(t, unscored, " ab"), "by id, but spaces last")
}

func TestGGUFSpacesTakeGemmasLongestRun(t *testing.T) {
	runs := listing(userDefinedToken, "▁", "  ", "   ", "    ", "     ").
		with("ggml.token_type", []int32{1, 4, 4, 4, 4})
	tok := mustLoadGGUF(t, "gemma3", runs)
	assert.Equal(t, []int32{4, 2}, encode(t, tok, strings.Repeat(" ", 8)))
	assert.Equal(t, "       ", tok.Decode([]int32{4, 1}))
}

func TestGGUFOptions(t *testing.T) {
	plain := mustLoadGGUF(t, "smollm2", nil)
	tok := mustLoadGGUF(t, "smollm2", keys{
		"ggml.add_bos_token": true, "ggml.add_eos_token": true, "ggml.normalizer.nfc": true,
		"ggml.normalizer.lowercase": true,
		"ggml.padding_token_id":     uint32(1<<32 - 1),
	})
	assert.Equal(t, encode(t, plain, "<|im_start|>café<|im_end|>"), encode(t, tok, "CAFE\u0301"))
}

func TestGGUFEndTokens(t *testing.T) {
	tokens := []string{"a", "</s>", "<|im_end|>", "<end_of_turn>", "<|im_start|>", "<stop>", "<pause>"}
	tok := mustLoadGGUF(t, "qwen3",
		listing(userDefinedToken, tokens...).with("ggml.eos_token_id", 2).with("ggml.eom_token_id", 6))
	assert.Equal(t, []int32{2, 3, 6}, tok.EndTokens())
	assert.Equal(t, []int32{1, 2, 3}, mustLoadGGUF(t, "qwen3", listing(controlToken, tokens...)).EndTokens())
	assert.Equal(t, []int32{2}, loadFamily(t, "llama2").EndTokens())

	assert.Equal(t, []int32{0, 3, 5}, mustLoadGGUF(t, "gemma4", nil).EndTokens(), "<eos>, <turn|> and <|tool_response>")
	assert.Equal(t, []int32{1, 2}, mustLoadGGUF(t, "qwen3", listing(controlToken, "a", "[EOS]", "[EOT]")).EndTokens())

	harmony := listing(controlToken, "a", "<|end|>", "<|return|>", "<|call|>")
	assert.Equal(t, []int32{2, 3}, mustLoadGGUF(t, "qwen3", harmony).EndTokens())
}

func TestGGUFTurnTokensAreSpecialEvenIfUnmarked(t *testing.T) {
	for _, family := range []string{"qwen3", "gemma3", "llama3"} {
		metadata := familyMetadata(t, family)
		types := metadata["tokenizer.ggml.token_type"].([]int64)
		for id, token := range metadata["tokenizer.ggml.tokens"].([]string) {
			if types[id] == controlToken && token != "<unk>" {
				types[id] = userDefinedToken
			}
		}
		checkExpectations(t, mustLoadGGUF(t, family, keys{"ggml.token_type": types}),
			filepath.Join(familyDir(family), "expected.json"))
	}
}

func TestGGUFTemplates(t *testing.T) {
	tok := mustLoadGGUF(t, "llama2",
		keys{"chat_template": "{{ bos_token }}plain", "chat_template.tool_use": "tools{{ eos_token }}"})
	for want, tools := range map[string][]string{"<s>plain": nil, "tools</s>": {"{}"}} {
		text, err := tok.render(Chat{Messages: greeting.Messages, Tools: rawJSON(tools...)})
		require.NoError(t, err)
		assert.Equal(t, want, text)
	}

	for want, changes := range map[string]keys{
		"model.gguf: metadata key tokenizer.chat_template is an integer": {"chat_template": 1},
		"named chat templates, but no tokenizer.chat_template": {
			"chat_template": nil, "chat_templates": []string{"rag"},
		},
	} {
		_, err := mustLoadGGUF(t, "llama2", changes).EncodeChat(greeting)
		assert.ErrorContains(t, err, want)
	}
}

func TestGGUFWithoutATokenizer(t *testing.T) {
	for _, model := range []any{nil, "none", "no_vocab"} {
		_, err := loadGGUF(t, "gpt2", keys{"ggml.model": model})
		assert.ErrorIs(t, err, fs.ErrNotExist)
		assert.ErrorContains(t, err, "model.gguf: the file holds no tokenizer")
	}
}

func TestGGUFRefusals(t *testing.T) {
	for family, cases := range map[string]map[string]keys{
		"gpt2": {
			`tokenizer.ggml.model "rwkv" is not supported`:    {"ggml.model": "rwkv"},
			"tokenizer.ggml.model is an integer":              {"ggml.model": 1},
			`tokenizer.ggml.pre "chameleon" is not supported`: {"ggml.pre": "chameleon"},
			"convert the model again":                         {"ggml.pre": nil},
			"tokens is missing or empty":                      {"ggml.tokens": nil},
			"token_type has 1 entries":                        {"ggml.token_type": []int32{1}},
			"merges is missing":                               {"ggml.merges": nil},
			`merge 1, "ab", is not two tokens`:                {"ggml.merges": []string{"ab"}},
			"needs a token that is not in the vocabulary":     {"ggml.merges": []string{"q q"}},
			"bos_token_id names no token": {
				"ggml.add_bos_token": true, "ggml.bos_token_id": 9999,
			},
			"add_space_prefix true is not supported": {"ggml.add_space_prefix": true},
			"strip_accents true is not supported":    {"ggml.normalizer.strip_accents": true},
			`token "a" has both id 0 and id 1`:       listing(normalToken, "a", "a"),
			"token 1: invalid UTF-8":                 listing(normalToken, "a", "\xFF"),
			"the vocabulary is empty":                listing(unusedToken, "a"),
		},
		"bert": {"cls_token_id names no token": listing(normalToken, "▁a")},
		"xlm-roberta": {
			"scores has 0 entries": {"ggml.scores": nil},
			"token 0 has the score NaN": listing(normalToken, "a").
				with("ggml.scores", []float64{math.NaN()}),
			"precompiled_charsmap: illegal base64": {"ggml.precompiled_charsmap": []string{"?"}},
		},
		"llama2": {
			"scores has 1 entries":                        {"ggml.scores": []float32{0}},
			`prepend_scheme "sometimes" is not supported`: {"ggml.metaspace.prepend_scheme": "sometimes"},
			"token 0 has 2049 bytes":                      listing(normalToken, strings.Repeat("a", maxPieceSize+1)),
		},
	} {
		for want, changes := range cases {
			_, err := loadGGUF(t, family, changes)
			assert.ErrorContains(t, err, want)
			assert.NotErrorIs(t, err, fs.ErrNotExist)
		}
	}
}

// A family's own vocabulary cannot show this, as it has no token that spans a cut.
func TestGGUFGroupsDigitsAsItsKindDoes(t *testing.T) {
	for family, want := range map[string][]int32{"llama3": {2}, "qwen3": {0, 1}, "qwen3.5": {0, 1}, "tekken": {0, 1}} {
		tok := mustLoadGGUF(t, family, listing(normalToken, "1", "2", "12").with("ggml.merges", []string{"1 2"}))
		assert.Equal(t, want, encode(t, tok, "12"), family)
	}
}
