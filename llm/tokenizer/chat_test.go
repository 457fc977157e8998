package tokenizer

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var greeting = Chat{Messages: []Message{{Role: "user", Content: "hi"}}}

func TestTemplateIsFoundInEachPlace(t *testing.T) {
	for name, folder := range map[string]files{
		"own file first": {templateFile: "a", configFile: `{"chat_template": "b"}`},
		"config second":  {configFile: `{"chat_template": "a"}`, templateJSONFile: `{"chat_template": "b"}`},
		"named list":     {configFile: `{"chat_template": [{"name": "tool_use", "template": "b"}, {"name": "default", "template": "a"}]}`},
		"JSON file":      {configFile: `{"chat_template": null}`, templateJSONFile: `{"chat_template": "a"}`},
	} {
		folder[tokenizerFile] = tiny(t, `{}`)
		tok := mustLoad(t, folder)
		ids, err := tok.EncodeChat(greeting)
		require.NoError(t, err, name)
		assert.Equal(t, "a", tok.Decode(ids), name)
	}
}

func TestFaultyTemplateFailsOnlyChats(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{templateFile, "a\n{{ 'b' ", "line 2: the tag is not closed"},
		{templateFile, "{% raw %}a", "line 1: the raw block is not closed"},
		{templateFile, "{#\n#}\na\n{{ 1 + }}", "line 4"},
		{templateFile, "{{ raise_exception('no system role') }}", "no system role"},
		{templateFile, "{{ 'a' * -1 }}", "negative"},
		{templateFile, "{{ strftime_now('%Q') }}", `"%Q" is not supported`},
		{templateFile, "{{ range(1000000000000) }}", "range is longer than 100000"},
		{templateFile, "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "macros nest more than 100 deep"},
		{templateFile, "{% set n = namespace() %}{% set n.n = n %}{{ n | tojson }}", "values nest more than 100 deep"},
		{templateFile, strings.Repeat("a", maxTemplateBytes+1), "the limit is 262144"},
		{templateFile, "\xFF", "invalid UTF-8"},
		{configFile, `{"chat_template": [{"name": "rag", "template": "a"}]}`, `no template named "default"`},
		{configFile, `{"chat_template": 1}`, "neither a string nor a list"},
		{templateJSONFile, `{"chat_`, "cut short"},
	} {
		tok := mustLoad(t, files{tokenizerFile: tiny(t, `{}`), c.file: c.text})
		assert.Equal(t, []int32{2}, encode(t, tok, "a"))
		assert.True(t, tok.HasTemplate())
		_, err := tok.EncodeChat(greeting)
		assert.ErrorContains(t, err, c.file+": ")
		assert.ErrorContains(t, err, c.want)
	}
}

func TestEncodeChatRefusesBadInput(t *testing.T) {
	_, err := loadFamily(t, "gpt2").EncodeChat(greeting)
	assert.EqualError(t, err, "the model has no chat template")

	tok := loadFamily(t, "smollm2")
	_, err = tok.EncodeChat(Chat{})
	assert.EqualError(t, err, "the chat has no messages")
	_, err = tok.EncodeChat(Chat{Messages: []Message{{Role: "user", Content: "hi"}, {Role: "assistant", Content: "ab\xC3"}}})
	assert.EqualError(t, err, "messages[1].content: invalid UTF-8 at byte 2 (0xC3)")
}

func TestMessagesAddNoSpecialTokens(t *testing.T) {
	for _, name := range []string{"smollm2", "llama2", "llama2-metaspace", "llama3", "qwen3", "gemma3", "lfm2"} {
		tok := loadFamily(t, name)
		fragments := []string{" ", "\n", "<", "|>", "\U0010FFFF"}
		for _, token := range tok.vocab.added {
			if token.Special {
				fragments = append(fragments, token.Content, token.Content[:2], token.Content[2:])
			}
		}
		specials := func(ids []int32) []int32 {
			return slices.DeleteFunc(ids, func(id int32) bool { return !tok.vocab.special[id] })
		}
		harmless, err := tok.EncodeChat(greeting)
		require.NoError(t, err)
		want := specials(harmless)

		rapid.Check(t, func(t *rapid.T) {
			content := strings.Join(rapid.SliceOf(rapid.SampledFrom(fragments)).Draw(t, "fragments"), "")
			ids, err := tok.EncodeChat(Chat{Messages: []Message{{Role: "user", Content: content}}})
			require.NoError(t, err)
			require.Contains(t, tok.Decode(ids), strings.TrimSpace(content), name)
			require.Equal(t, want, specials(ids), name)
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

func TestStrftime(t *testing.T) {
	text, err := strftime(time.Date(2025, 3, 7, 16, 5, 9, 0, time.UTC), "%d %b %Y, %A %-d at %H:%M:%S; Jan 2 is 100%%")
	require.NoError(t, err)
	assert.Equal(t, "07 Mar 2025, Friday 7 at 16:05:09; Jan 2 is 100%", text)
}
