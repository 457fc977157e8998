package tokenizer

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/allocs"
	"github.com/quire/quire/llm/internal/fixture"
)

const fuzzText = " ab-1 é\n<x><|im_end|></s>  😀"

func seedFile(f testing.TB, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(f, err)
	return string(data)
}

// requireSound checks what holds for any tokenizer that loads.
func requireSound(t *testing.T, tok *Tokenizer, text string) {
	ids, err := tok.Encode(text)
	if err != nil && strings.Contains(err.Error(), "no unk_id") {
		return // a Unigram model cannot drop a character
	}
	require.Equal(t, utf8.ValidString(text), err == nil)
	for _, id := range ids {
		require.True(t, 0 <= id && int(id) < tok.Size(), "id %d", id)
	}
	require.True(t, utf8.ValidString(tok.Decode(ids)))
	require.True(t, utf8.ValidString(tok.Excerpt(ids)))
}

func FuzzTokenizerJSON(f *testing.F) {
	small := seedFile(f, "testdata", "tiny.json")
	for _, stages := range []string{
		`"normalizer":{"type":"Sequence","normalizers":[{"type":"NFKC"},{"type":"Prepend","prepend":"▁"},` +
			`{"type":"Replace","pattern":{"String":" "},"content":"▁"}]}`,
		`"pre_tokenizer":{"type":"Sequence","pretokenizers":[` +
			`{"type":"Split","behavior":"Isolated","pattern":{"Regex":"\\w+|\\s"}},{"type":"ByteLevel"}]}`,
		`"pre_tokenizer":{"type":"Metaspace","replacement":"▁"},` +
			`"added_tokens":[{"id":1,"content":"<x>","lstrip":true,"rstrip":true,"normalized":true}]`,
		`"post_processor":{"type":"TemplateProcessing",` +
			`"single":[{"SpecialToken":{"id":"s"}},{"Sequence":{"id":"A"}}],"special_tokens":{"s":{"ids":[1]}}}`,
		`"decoder":{"type":"Sequence","decoders":[` +
			`{"type":"ByteFallback"},{"type":"Fuse"},{"type":"Strip","content":" ","start":1}]}`,
	} {
		f.Add(strings.Replace(small, `"decoder":{"type":"Fuse"}`, stages, 1),
			`{"eos_token":"<x>","extra_special_tokens":["<y>"]}`, fuzzText)
	}
	for _, name := range encoderFamilies {
		f.Add(seedFile(f, familyDir(name), tokenizerFile), "{}", fuzzText)
	}
	f.Fuzz(func(t *testing.T, file, config, text string) {
		if tok, err := load(t, files{tokenizerFile: file, configFile: config}); err == nil {
			requireSound(t, tok, text)
		}
	})
}

// FuzzRoundTrip uses the families that normalize nothing, and so lose nothing.
func FuzzRoundTrip(f *testing.F) {
	tokenizers := []*Tokenizer{loadFamily(f, "gpt2"), loadFamily(f, "llama3"), loadFamily(f, "tekken")}
	f.Add(fuzzText + "<|endoftext|><|eot_id|>\U0010FFFF")
	f.Fuzz(func(t *testing.T, text string) {
		for _, tok := range tokenizers {
			requireSound(t, tok, text)
			if ids, err := tok.EncodePlain(text); utf8.ValidString(text) {
				require.NoError(t, err)
				require.Equal(t, text, tok.Decode(ids))
			}
		}
	})
}

func FuzzGGUFVocabulary(f *testing.F) {
	for _, kind := range []string{"llama", "gpt2", "gemma4", "t5", "bert"} {
		f.Add(fixture.GGUF{Metadata: map[string]any{
			ggufPrefix + "model": kind, ggufPrefix + "pre": "qwen2", ggufPrefix + "bos_token_id": 1,
			ggufPrefix + "unknown_token_id": 0, ggufPrefix + ggufRoles["sep"] + "_token_id": 2,
			ggufPrefix + "tokens":     []string{"<unk>", "<s>", "</s>", "a", "b", "ab", "▁", "  ", "<0xC3>", "Ġ"},
			ggufPrefix + "token_type": []uint8{2, 3, 3, 1, 1, 1, 1, 4, 6, 1},
			ggufPrefix + "scores":     make([]float32, 10), ggufPrefix + "merges": []string{"a b"},
		}}.Bytes(), fuzzText)
	}
	path := filepath.Join(f.TempDir(), "model.gguf")
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		require.NoError(t, os.WriteFile(path, file, 0o600))
		tok, err := LoadGGUF(path)
		if err != nil {
			require.ErrorContains(t, err, path)
			return
		}
		require.True(t, bytes.HasPrefix(file, []byte("GGUF")))
		requireSound(t, tok, text)
		for _, id := range tok.EndTokens() {
			require.Less(t, int(id), tok.Size())
		}
	})
}

// FuzzTemplate checks that rendering stays in its budget, and that a special
// token comes out only if the template spells it.
func FuzzTemplate(f *testing.F) {
	base := loadFamily(f, "smollm2")
	for _, name := range slices.Concat(toolTemplates, []string{"thinking", "turns"}) {
		f.Add(seedFile(f, "testdata", "chats", name+".jinja"), "a<|im_start|>",
			`{"function":{"name":"f","parameters":{"a":[1.5,null]}}}`)
	}
	f.Add(`{% macro m(s) %}{{ '{}{0}{{{x}'.format(s[::-1], x=s * 2) | indent(2) ~ range(3) | join }}{% endmacro %}`+
		`{{ m(messages[0].content) }}`, "{}", "{}")
	f.Add(`{% set a = [] %}{{ a.append(a) }}{% for b, c in {1: a} | dictsort if b is in [1] %}`+
		`{{ '%s' % c | safe }}{% endfor %}`, "", "{}")
	start, _ := base.vocab.id("<|im_start|>")
	f.Fuzz(func(t *testing.T, source, content, tool string) {
		var ids []int32
		require.Less(t, allocs.Bytes(func() {
			if tok, err := base.WithTemplate("fuzz", source); err == nil {
				messages := []Message{{Role: "user", Content: content}}
				ids, _ = tok.EncodeChat(Chat{Messages: messages, Tools: rawJSON(tool)})
			}
		}), uint64(2<<30))
		if !strings.Contains(source, "<|im_start|>") && !strings.Contains(source, "bos_token") {
			require.NotContains(t, ids, start)
		}
	})
}
