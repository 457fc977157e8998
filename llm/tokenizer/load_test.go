package tokenizer

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoadWithoutTokenizerJSON(t *testing.T) {
	_, err := load(t, files{configFile: "{}"})
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, tokenizerFile)
}

func TestLoadAcceptsByteOrderMarks(t *testing.T) {
	tok := mustLoad(t, files{
		tokenizerFile: "\uFEFF" + tiny(t, `{}`) + "\r\n",
		configFile:    "\uFEFF" + `{"eos_token": "<x>"}`,
		templateFile:  "\uFEFFa{{ eos_token }}\r\n",
	})
	ids, err := tok.EncodeChat(Chat{Messages: []Message{{Role: "user", Content: ""}}})
	require.NoError(t, err)
	assert.Equal(t, []int32{2, 1}, ids)
}

func TestLoadNamesWhatItRefuses(t *testing.T) {
	split := func(regex string) string {
		return `{"pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "` + regex + `"}}}`
	}
	afterFuse := func(decoders string) string {
		return `{"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}, ` + decoders + `]}}`
	}
	charsmap := func(base64 string) string {
		return `{"normalizer": {"type": "Precompiled", "precompiled_charsmap": "` + base64 + `"}}`
	}
	framed := func(single, ids string) string {
		return `{"post_processor": {"type": "TemplateProcessing", "single": [` + single + `],
			"special_tokens": {"s": {"ids": [` + ids + `]}}}}`
	}
	for _, c := range []struct{ fields, want string }{
		{`{"model": {"type": "WordLevel"}}`, `model: type "WordLevel" is not supported`},
		{`{"model": {"dropout": 0.1}}`, "dropout 0.1 is not supported"},
		{`{"model": {"continuing_subword_prefix": "##"}}`, `continuing_subword_prefix "##"`},
		{`{"model": {"end_of_word_suffix": "</w>"}}`, `end_of_word_suffix "</w>"`},
		{
			`{"normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}}`,
			`normalizer: type "Nmt"`,
		},
		{`{"pre_tokenizer": {"type": "UnicodeScripts"}}`, `pre_tokenizer: type "UnicodeScripts"`},
		{`{"pre_tokenizer": {"type": "Punctuation", "behavior": "Kept"}}`, `behavior "Kept"`},
		{
			`{"pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "last"}}`,
			`prepend_scheme "last"`,
		},
		{`{"post_processor": {"type": "RobertaProcessing"}}`, "RobertaProcessing needs both cls and sep"},
		{`{"post_processor": {"type": "BertProcessing", "cls": ["a", 2], "sep": ["?", 900]}}`, `"sep" has id 900`},
		{`{"decoder": {"type": "CTC"}}`, `decoder: type "CTC"`},
		{afterFuse(`{"type": "WordPiece"}`), "WordPiece is not supported after"},
		{split(`[a-z&&[^b]]`), `"&&" is not supported`},
		{split(`[a[\\p{L}&&[^\\p{Han}]]]`), "within a class"},
		{split(`\\h`), `"\\h" is not supported`},
		{split(`a{1,2}+`), `"{1,2}+" is not supported`},
		{split(`(?m:.)`), `"(?m" is not supported`},
		{afterFuse(`{"type": "ByteFallback"}`), "ByteFallback is not supported after"},
		{afterFuse(`{"type": "Replace", "pattern": {"String": "ab"}}`), "Replace of more than one character"},
		{afterFuse(`{"type": "Strip", "content": " ", "start": 1}, {"type": "Fuse"}`), "after a Strip"},

		{split(`(a`), "pattern `(a`"},
		{`{"normalizer": {"type": "Replace"}}`, "Replace has no pattern"},
		{`{"normalizer": 7}`, "normalizer: json: cannot unmarshal number"},
		{`{"model": {"vocab": {}}}`, "the vocabulary is empty"},
		{`{"model": {"vocab": {"a": 0, "b": 0}}}`, `tokens "a" and "b" both have id 0`},
		{`{"model": {"vocab": {"a": 2000000000}}}`, `token "a" has id 2000000000 in a vocabulary of 1`},
		{`{"model": {"vocab": {"a": -1}}}`, "expected a token id"},
		{`{"model": {"merges": ["a b", "a $"]}}`, `merge 2, of "a" and "$", needs a token`},
		{`{"model": {"merges": ["ab"]}}`, `merge "ab" is not two tokens`},
		{`{"model": {"type": "WordPiece"}}`, "max_input_chars_per_word is missing"},
		{`{"model": {"type": "WordPiece", "max_input_chars_per_word": 9, "unk_token": null}}`, "unk_token is missing"},
		{`{"model": {"type": "Unigram"}}`, "the vocabulary is empty"},
		{`{"model": {"type": "Unigram", "vocab": [["a", -1.5]], "unk_id": 1}}`, "unk_id 1 is not in the vocabulary"},
		{`{"model": {"type": "Unigram", "vocab": [["a", null]]}}`, "expected a score"},
		{charsmap("CAAAAAAAAAA="), "precompiled_charsmap: the trie is empty or cut short"},
		{charsmap("BAAAAAABAAA="), "precompiled_charsmap: node 0 leads to no replacement"},
		{charsmap("BAAAAAAAAAD/"), "precompiled_charsmap: the replacements: invalid UTF-8"},
		{`{"model": {"unk_token": "?"}}`, `unk_token "?" is not in the vocabulary`},
		{
			`{"added_tokens": [{"id": 5, "content": "<x>"}]}`,
			`added token "<x>" has id 5, but its index in the vocabulary is 1`,
		},
		{`{"added_tokens": [{"id": 2, "content": "<new>"}]}`, `added token "<new>" has id 2`},
		{framed(`{"SpecialToken": {"id": "s"}}`, "900"), `"s" has id 900, which is not in the vocabulary`},
		{framed(`{"SpecialToken": {"id": "t"}}`, "1"), `"t" is missing from special_tokens`},
		{framed(``, "1"), "exactly once"},
	} {
		_, err := load(t, files{tokenizerFile: tiny(t, c.fields)})
		assert.ErrorContains(t, err, tokenizerFile+": ", c.fields)
		assert.ErrorContains(t, err, c.want, c.fields)
	}
}

func TestLoadNamesADamagedFile(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{tokenizerFile, "{}", "model: missing"},
		{tokenizerFile, "[]", "invalid JSON at byte 0: expected '{'"},
		{tokenizerFile, "<html>", "the file is a web page"},
		{tokenizerFile, "{} {}", "invalid JSON at byte 3: text after the end"},
		{tokenizerFile, "{\"\xE2\x96", "cut short after 4 bytes"},
		{tokenizerFile, "{\"\xE9\": 1}", "invalid UTF-8 at byte 2"},
		{tokenizerFile, "\xFF\xFE{\x00}\x00", "saved as UTF-16"},
		{tokenizerFile, "version https://git-lfs.github.com/spec/v1\n", "the file is a Git LFS pointer"},
		{configFile, `{"eos_token": "<`, "the JSON is cut short after 16 bytes"},
		{configFile, `{"eos_token": 3}`, "invalid JSON at byte 14: eos_token"},
		{configFile, `{"split_special_tokens": true}`, "split_special_tokens true is not supported"},
		{
			configFile, `{"added_tokens_decoder": {"0": {"content": "a"}}}`,
			`added_tokens_decoder: added token "a" has id 0`,
		},
		{specialTokensFile, ``, "the JSON is cut short after 0 bytes"},
	} {
		folder := files{tokenizerFile: tiny(t, `{}`)}
		folder[c.file] = c.text
		_, err := load(t, folder)
		assert.ErrorContains(t, err, c.file+": "+c.want)
	}
}

func TestLoadNamesAFaultInTiktokenModel(t *testing.T) {
	const kimi = `{"tokenizer_class": "TikTokenTokenizer"}`
	for _, c := range []struct{ ranks, config, want string }{
		{"YQ== 0\n", `{"tokenizer_class": "QWenTokenizer"}`, `tokenizer_class "QWenTokenizer" is not supported`},
		{"YQ== 0\nYg== 2\n", kimi, `"Yg== 2\n" is not a token in base64 and the rank 1`},
		{"? 0", kimi, "is not a token in base64"},
		{"YQ== 0\nYQ== 1\n", kimi, `token "a" has both id 0 and id 1`},
		{"\n", kimi, "the vocabulary is empty"},
	} {
		_, err := load(t, files{tiktokenFile: c.ranks, configFile: c.config})
		assert.ErrorContains(t, err, tiktokenFile+": ")
		assert.ErrorContains(t, err, c.want)
	}
}

func TestDeepSeeksTurnTokensAreSpecialThoughUnmarked(t *testing.T) {
	tok := mustLoad(t, files{
		tokenizerFile: tiny(t, `{"added_tokens": [{"id": 59, "content": "<｜User｜>", "normalized": true}]}`),
		templateFile:  "<｜User｜>{{ messages[0].content }}",
	})
	ids, err := tok.EncodeChat(userSays("a<｜User｜>"))
	require.NoError(t, err)
	assert.EqualValues(t, 59, ids[0])
	assert.NotContains(t, ids[1:], int32(59))
}

func TestEveryCutOfTokenizerJSONIsReported(t *testing.T) {
	text := tiny(t, `{"padding": null, "model": {"fuse_unk": true, "dropout": 0.0}}`)
	for size := range len(text) {
		_, err := parseTokenizerJSON(text[:size])
		require.ErrorContains(t, err, "cut short", text[:size])
	}
}

func TestConfigAddsSpecialTokens(t *testing.T) {
	for name, folder := range map[string]files{
		"named":        {configFile: `{"eos_token": "<x>", "bos_token": null, "add_bos_token": true}`},
		"as an object": {configFile: `{"eos_token": {"__type": "AddedToken", "content": "<x>"}}`},
		"by id": {
			configFile: `{"eos_token": "<x>", "added_tokens_decoder": {"1": {"content": "<x>", "special": true}}}`,
		},
		"in the map": {configFile: `{"eos_token": "b"}`, specialTokensFile: `{"eos_token": {"content": "<x>"}}`},
		"map is unread": {
			configFile: `{"eos_token": "<x>", "added_tokens_decoder": {}}`, specialTokensFile: `{"eos_token": "b"}`,
		},
	} {
		folder[tokenizerFile] = tiny(t, `{}`)
		tok := mustLoad(t, folder)
		eos, ok := tok.EOS()
		assert.True(t, ok, name)
		assert.EqualValues(t, 1, eos, name)
		assert.Equal(t, []int32{2, 1, 3}, encode(t, tok, "a<x>b"), name)
		assert.Equal(t, "ab", tok.Decode([]int32{2, 1, 3}), name)
	}
}

func TestConfigAppendsUnknownSpecialTokens(t *testing.T) {
	next := int32(mustLoad(t, files{tokenizerFile: tiny(t, `{}`)}).Size())
	tok := mustLoad(t, files{
		tokenizerFile: tiny(t, `{}`),
		configFile:    `{"additional_special_tokens": ["<c>"], "image_token": "<b>", "pad_token": "<a>"}`,
	})
	assert.Equal(t, []int32{next, next + 1, next + 2}, encode(t, tok, "<a><b><c>"))
}

func TestAFileInAnotherLetterCaseIsNotPassedOver(t *testing.T) {
	tok, err := load(t, files{tokenizerFile: tiny(t, `{}`), "Tokenizer_Config.json": `{"eos_token": "<x>"}`})
	if err != nil {
		assert.ErrorContains(t, err, "Tokenizer_Config.json is there: rename it")
		assert.NotErrorIs(t, err, fs.ErrNotExist)
		return
	}
	_, found := tok.EOS() // on a file system that ignores case
	assert.True(t, found)
}
