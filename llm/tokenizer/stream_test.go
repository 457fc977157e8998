package tokenizer

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// stream returns what each Push gives, and then what Flush gives.
func stream(tok *Tokenizer, prompt, ids []int32) []string {
	s := tok.NewStream(prompt)
	var pieces []string
	for _, id := range ids {
		pieces = append(pieces, s.Push(id))
	}
	return append(pieces, s.Flush())
}

// byteIDs spells raw with one token for each byte.
func byteIDs(t *testing.T, tok *Tokenizer, raw string) []int32 {
	var ids []int32
	for _, b := range []byte(raw) {
		id, ok := tok.vocab.id(fmt.Sprintf("<0x%02X>", b))
		if !ok {
			id, ok = tok.vocab.id(string(runeOfByte[b]))
		}
		require.True(t, ok)
		ids = append(ids, id)
	}
	return ids
}

func TestStreamContinuesAnyPromptInValidUTF8(t *testing.T) {
	for _, name := range families {
		tok := loadFamily(t, name)
		rapid.Check(t, func(t *rapid.T) {
			prompt := encode(t, tok, rapid.String().Draw(t, "prompt"))
			ids := rapid.SliceOf(rapid.Int32Range(-2, int32(tok.Size())+2)).Draw(t, "ids")
			pieces := stream(tok, prompt, ids)
			for _, piece := range pieces {
				require.True(t, utf8.ValidString(piece), "%s: %q", name, piece)
			}
			require.Equal(t, tok.Decode(append(prompt, ids...)), tok.Decode(prompt)+strings.Join(pieces, ""), name)
		})
	}
}

func TestStreamHoldsBackOnlyAnUnfinishedCharacter(t *testing.T) {
	for _, name := range []string{"gpt2", "llama2"} {
		tok := loadFamily(t, name)
		ids := byteIDs(t, tok, "\n书\xFF\xE4")
		assert.Equal(t, []string{"\n", "", "", "书", "\uFFFD", "", "\uFFFD"}, stream(tok, nil, ids), name)
		assert.Equal(t, []string{"书", ""}, stream(tok, ids[:3], ids[3:4]), name)
	}
}

func TestStreamKeepsTheSpaceAfterAPrompt(t *testing.T) {
	tok := loadFamily(t, "llama2")
	ids := encode(t, tok, "the pages")
	assert.Equal(t, "the pages", strings.Join(stream(tok, encode(t, tok, ""), ids), ""))
	assert.Equal(t, " the pages", strings.Join(stream(tok, encode(t, tok, "bind"), ids), ""))
}

func TestDecodeReplacesBrokenCharacters(t *testing.T) {
	const raw = "\xF0\x9F\x98a\xED\xA0é\xE4\xB9"
	for name, want := range map[string]string{"gpt2": "?a??é?", "llama2": "???a??é??"} {
		tok := loadFamily(t, name)
		assert.Equal(t, want, strings.ReplaceAll(tok.Decode(byteIDs(t, tok, raw)), "\uFFFD", "?"), name)
	}
}

func TestDecodeSkipsSpecialAndUnknownIDs(t *testing.T) {
	tok := loadFamily(t, "gpt2")
	ids := byteIDs(t, tok, "é")
	assert.Equal(t, "é", tok.Decode([]int32{-1, ids[0], 0, int32(tok.Size()), ids[1]}))
}

func TestPiecesAreRawBytes(t *testing.T) {
	for name, want := range map[string]string{"gpt2": "the 书\n", "llama2": "<s> the 书\n"} {
		tok := loadFamily(t, name)
		var joined []byte
		for _, id := range encode(t, tok, "the 书\n") {
			joined = append(joined, tok.Piece(id)...)
		}
		assert.Equal(t, want, string(joined))
		assert.Nil(t, tok.Piece(-1))
		assert.Nil(t, tok.Piece(int32(tok.Size())))
	}
}

func TestStreamShowsOnlyTheChosenSpecialTokens(t *testing.T) {
	tok := loadFamily(t, "lfm2")
	ids := encode(t, tok, "<|im_start|>a<|im_end|>")
	s := tok.NewStream(nil)
	s.Show(ids[len(ids)-1:])
	var text string
	for _, id := range ids {
		text += s.Push(id)
	}
	assert.Equal(t, "a<|im_end|>", text)
}
