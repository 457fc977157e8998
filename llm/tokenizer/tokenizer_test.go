package tokenizer

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestEncodeNeverDoublesBOS(t *testing.T) {
	for name, bos := range map[string]string{"llama2": "<s>", "llama3": "<|begin|>", "gemma3": "<bos>"} {
		tok := loadFamily(t, name)
		assert.Equal(t, encode(t, tok, "the pages"), encode(t, tok, bos+"the pages"), name)
		assert.Len(t, encode(t, tok, bos), 1, name)
	}
}

func TestEncodeNeverDoublesEOS(t *testing.T) {
	tok := mustLoad(t, files{tokenizerFile: tiny(t, `{
		"added_tokens": [{"id": 1, "content": "<x>", "special": true}],
		"post_processor": {"type": "TemplateProcessing", "special_tokens": {"<x>": {"ids": [1]}},
			"single": [{"SpecialToken": {"id": "<x>"}}, {"Sequence": {"id": "A"}},
				{"SpecialToken": {"id": "<x>"}}]}}`)})
	assert.Equal(t, []int32{1, 2, 1}, encode(t, tok, "a<x>"))
	assert.Equal(t, []int32{1, 1}, encode(t, tok, "<x>"))
}

func TestEncodeBareAddsNothing(t *testing.T) {
	tok := loadFamily(t, "llama3")
	ids, err := tok.EncodeBare("the pages<|eot|>")
	require.NoError(t, err)
	assert.Equal(t, encode(t, tok, "the pages<|eot|>")[1:], ids)
}

func TestEncodeLocatesInvalidUTF8(t *testing.T) {
	_, err := loadFamily(t, "gpt2").Encode("é\uFFFD\xFFb")
	assert.EqualError(t, err, "text: invalid UTF-8 at byte 5 (0xFF)")
}

func TestDecodeUndoesEncode(t *testing.T) {
	for _, name := range []string{"gpt2", "smollm2", "llama2", "llama3", "gemma3"} {
		tok := loadFamily(t, name)
		rapid.Check(t, func(t *rapid.T) {
			text := strings.ReplaceAll(rapid.String().Draw(t, "text"), "▁", "")
			require.Equal(t, text, tok.Decode(encode(t, tok, text)), name)
		})
	}
}

func TestLongRunsSurvive(t *testing.T) {
	tok := loadFamily(t, "llama3")
	for _, char := range []string{"a", " ", "7", "\n"} {
		text := strings.Repeat(char, longRun)
		assert.True(t, text == tok.Decode(encode(t, tok, text)), "%q", char)
	}
}

func TestConcurrentUse(t *testing.T) {
	messages := []Message{{Role: "user", Content: "the <|eot|> pages 书页"}}
	want, err := loadFamily(t, "llama3").EncodeChat(Chat{Messages: messages})
	require.NoError(t, err)

	tok := loadFamily(t, "llama3") // its template is not compiled yet
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			ids, err := tok.EncodeChat(Chat{Messages: messages})
			assert.NoError(t, err)
			assert.Equal(t, want, ids)
			assert.Contains(t, tok.Decode(ids), messages[0].Content)
		})
	}
	wg.Wait()
}
