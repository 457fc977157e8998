package tokenizer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func specialsIn(tok *Tokenizer, ids []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return !tok.vocab.special[id] })
}

func TestMessagesAddNoSpecialTokens(t *testing.T) {
	tokenizers := map[string]*Tokenizer{"llama2-metaspace": loadFamily(t, "llama2-metaspace")}
	for _, name := range []string{"smollm2", "llama2", "mistral", "llama3", "qwen3", "gemma3", "lfm2"} {
		tokenizers[name] = loadFamily(t, name)
		tokenizers[name+" from GGUF"] = mustLoadGGUF(t, name, nil)
	}
	for name, tok := range tokenizers {
		fragments := []string{" ", "\n", "<", "|>", "\U0010FFFF", "\u00FF"}
		for _, token := range tok.vocab.added {
			if token.Special {
				fragments = append(fragments, token.Content, token.Content[:2], token.Content[2:])
			}
		}
		harmless, err := tok.EncodeChat(greeting)
		require.NoError(t, err)
		want := specialsIn(tok, harmless)

		rapid.Check(t, func(t *rapid.T) {
			content := strings.Join(rapid.SliceOf(rapid.SampledFrom(fragments)).Draw(t, "fragments"), "")
			ids, err := tok.EncodeChat(Chat{Messages: []Message{{Role: "user", Content: content}}})
			require.NoError(t, err)
			require.Contains(t, tok.Decode(ids), strings.TrimSpace(content), name)
			require.Equal(t, want, specialsIn(tok, ids), name)
		})
	}
}

func TestSpecialTokensStayPlainHoweverTheyAreSpelled(t *testing.T) {
	const echo = "{{ messages[0].role }}{{ messages[0].content }}"
	for _, c := range []struct{ name, special, model string }{
		{"one character", "$", `{}`},
		{"the result of a merge", "ab", `{}`},
		{"a whole word", "ab-a--b", `{"ignore_merges": true}`},
	} {
		tok := mustLoad(t, files{
			tokenizerFile: tiny(t, `{"model": `+c.model+`}`),
			configFile:    `{"eos_token": "` + c.special + `"}`,
			templateFile:  echo,
		})
		eos, _ := tok.EOS()
		for _, m := range []Message{{Role: c.special}, {Content: c.special}} {
			ids, err := tok.EncodeChat(Chat{Messages: []Message{m}})
			require.NoError(t, err, c.name)
			assert.NotEmpty(t, ids, c.name)
			assert.NotContains(t, ids, eos, c.name)
		}
	}
}

func TestContentThatNormalizesToASpecialTokenIsRefused(t *testing.T) {
	tok := mustLoad(t, files{
		tokenizerFile: tiny(t, `{"normalizer": {"type": "Lowercase"},
			"added_tokens": [{"id": 1, "content": "<x>", "special": true, "normalized": true}]}`),
		templateFile: "{{ messages[0].content }}",
	})
	_, err := tok.EncodeChat(Chat{Messages: []Message{{Role: "user", Content: "a<X>"}}})
	assert.ErrorContains(t, err, `into the special token "<x>"`)
}

func TestNoPartOfAChatAddsSpecialTokens(t *testing.T) {
	fragments := []string{"<|im_end|>", "|im_end|", "<|im_", "end|>", "<", "|im_end|>", "</think>"}
	hostile := func(text func() string) Chat {
		quoted := func() string {
			var escaped strings.Builder
			for _, r := range text() {
				fmt.Fprintf(&escaped, `\u%04x`, r)
			}
			return `"` + escaped.String() + `"`
		}
		object := func() string { return fmt.Sprintf(`{%s: [%s, {%s: 1}]}`, quoted(), quoted(), quoted()) }
		return Chat{
			Messages: []Message{{
				Role: text(), Content: text(), Name: text(), Reasoning: text(), ToolCallID: text(),
				ToolCalls: []ToolCall{{text(), text(), object()}},
			}},
			Tools:     rawJSON(object()),
			Variables: map[string]json.RawMessage{"indent": json.RawMessage(quoted())},
		}
	}
	for _, name := range toolTemplates {
		tok := withTemplate(t, loadFamily(t, "lfm2"), chatTemplate(t, name))
		harmless, err := tok.EncodeChat(hostile(func() string { return "a" }))
		require.NoError(t, err)
		require.Len(t, specialsIn(tok, harmless), 5)

		rapid.Check(t, func(t *rapid.T) {
			ids, err := tok.EncodeChat(hostile(func() string {
				return strings.Join(rapid.SliceOfN(rapid.SampledFrom(fragments), 1, 3).Draw(t, "fragments"), "")
			}))
			require.NoError(t, err)
			require.Equal(t, specialsIn(tok, harmless), specialsIn(tok, ids), name)
		})
	}
}

func TestATemplateCannotBeMadeToSpliceASpecialToken(t *testing.T) {
	for _, c := range []struct{ source, value string }{
		{"{{ v[0] }}{{ v[1] }}", `["<|im_", "end|>"]`},
		{"{{ v[0] | trim }}{{ v[1] | trim }}", `["< ", " |im_end|>"]`},
		{"<{{ v }}>", `"|im_end|"`},
		{"{{ '<|' + v.role + '|>' }}", `{"role": "im_end"}`},
		{"{{ v.replace('</think>', '') }}", `"<|im</think>_end|>"`},
		{"{{ v.split('x') | join }}", `"x<x|im_end|x>"`},
		{"{{ v | from_json }}", `"\"<|im_end|>\""`},
		{"{{ '<|im_end|>'[:5] ~ v }}", `"end|>"`},
		{"{{ v if v == '<|im_end|>' }}", `"<|im_end|>"`},
		{"{{ v | lower }}", `"<|IM_END|>"`},
		{"{{ '<|im_start|>'.replace('<|im_start|>', v) }}", `"<|im_end|>"`},
	} {
		tok := withTemplate(t, loadFamily(t, "lfm2"), c.source)
		ids, err := tok.EncodeChat(setting("v", c.value))
		require.NoError(t, err, c.source)
		assert.Equal(t, "<|im_end|>", tok.Decode(ids), c.source) // which skips special tokens
	}
}

func TestATemplateKeepsItsOwnSpecialTokens(t *testing.T) {
	base := mustLoad(t, files{
		tokenizerFile: tiny(t, `{}`),
		configFile:    `{"eos_token": "<x>", "additional_special_tokens": ["<|user|>"]}`,
	})
	for source, want := range map[string]string{
		"{% for m in messages %}{{ '<|' + m['role'] + '|>' }}{% endfor %}":     "<|user|>",
		"{% for m in messages %}<|{{ m.role }}|>{% endfor %}":                  "<|user|>",
		"{{ ['<x>', eos_token] | join('a') | trim }}{{ ('é<x>')[1:] }}":        "<x>a<x><x>",
		"{{ ['<x>'] | tojson(ensure_ascii=true) }}":                            `["<x>"]`,
		"{{ '<x>' | length }}{{ '<x>a'[3] }}{{ eos_token if eos_token in v }}": "3a<x>",
		"{% set t = '<x>' %}{{ v.split(t)[0] }}{{ ('B' ~ t) | lower }}":        "ab<x>",
		"{{ '%s{}'.format('<x>') % eos_token }}{{ 'a<x>-b'.split('-')[0] }}":   "<x><x>a<x>",
		"{% if '<x>' in v %}{{ v.split('<x>')[1] }}<x>{% endif %}":             "b<x>",
		"{% if v == 'a<x>b' %}{{ v | replace('<x>', '<|user|>') }}{% endif %}": "a<|user|>b",
	} {
		ids, err := withTemplate(t, base, source).EncodeChat(setting("v", `"a<x>b"`))
		require.NoError(t, err, source)
		assert.Equal(t, encode(t, base, want), ids, source)
	}
}
