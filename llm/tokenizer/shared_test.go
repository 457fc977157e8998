package tokenizer

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/allocs"
)

var briefing = Message{Role: "system", Content: "Bind the pages."}

// sharedIDs returns the ids that a chat shares.
func sharedIDs(t *testing.T, tok *Tokenizer, chat Chat) []int32 {
	t.Helper()
	ids, err := tok.EncodeChat(chat)
	require.NoError(t, err)
	return ids[:tok.SharedPrefix(chat, ids)]
}

// spell returns the text of ids, special tokens included.
func spell(tok *Tokenizer, ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(tok.decoder.bytesOf(tok.vocab.tokens[id], false))
	}
	return text.String()
}

func TestSharedPrefixEndsWithTheSystemPart(t *testing.T) {
	const (
		turns   = "{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.role }}\n{{ m.content }}{% endfor %}"
		systems = "{% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}"
	)
	laters := [][]Message{
		{{Role: "user", Content: "a"}},
		{{Role: "user", Content: "\n\nthe pages"}},
		{{Role: "user", Content: ". And"}},
		{{Role: "user", Content: "s"}, {Role: "assistant", Content: "b"}, {Role: "user", Content: "Bind the pages."}},
		{{Role: "user", Content: "书"}, {Role: "system", Content: " Tools: secret"}},
	}
	for _, c := range []struct{ name, family, source, want string }{
		{"ChatML", "smollm2", chatTemplate(t, "chatml"), "<|im_start|>system\nBind the pages.<|im_end|>\n<|im_start|>"},
		{"folded into a turn", "gemma3", chatTemplate(t, "turns"), "<bos><start_of_turn>user\nBind the pages."},
		{"text follows at once", "smollm2", "{% for m in messages %}{{ m.content[:-1] }}{% endfor %}", "Bind the"},
		{"hoisted", "smollm2", systems + " Tools: none<|im_end|>" + turns, "Bind the pages"},
		{"counted", "smollm2", "<|im_start|>{{ messages | length }}" + systems + turns, "<|im_start|>"},
		{"last", "smollm2", turns + systems, "<|im_start|>"},
	} {
		tok := withTemplate(t, loadFamily(t, c.family), c.source)
		for _, later := range laters {
			chat := Chat{Messages: append([]Message{briefing}, later...)}
			assert.Equal(t, c.want, spell(tok, sharedIDs(t, tok, chat)), "%s: %q", c.name, later)
		}
	}
}

func TestSharedPrefixIgnoresChatsThatAreRefused(t *testing.T) {
	tok := withTemplate(t, loadFamily(t, "smollm2"),
		"{{ (messages | selectattr('role', 'eq', 'system') | last).content }}"+
			eachMessage("{{ '<|im_start|>' + m.content if m.role != 'system' }}"))
	require.Error(t, tok.CheckChat(chatOf(briefing, question, briefing)))
	assert.Equal(t, "Bind the pages.<|im_start|>", spell(tok, sharedIDs(t, tok, chatOf(briefing, question))))
}

func TestSharedPrefixHoldsToolsAndSwitchesButNoOtherVariable(t *testing.T) {
	tok := withTemplate(t, loadFamily(t, "smollm2"), "{{ tools | tojson }}{{ think }}<|im_end|>"+
		"{{ who | default('the guest') }}<|im_end|>{{ messages[0].content }}")
	chat := offering(`{"a": 1}`)
	chat.Variables = map[string]json.RawMessage{"think": []byte("true"), "who": []byte(`"the guest Ann"`)}
	assert.Equal(t, `[{"a": 1}]True<|im_end|>`, spell(tok, sharedIDs(t, tok, chat)))
}

func TestSharedPrefixIsZeroInDoubt(t *testing.T) {
	base := loadFamily(t, "gpt2")
	assert.Zero(t, base.SharedPrefix(greeting, []int32{1, 2}))
	picky := withTemplate(t, base, "the pages {{ raise_exception('no') if messages[0].content != 'hi' }}")
	assert.Empty(t, sharedIDs(t, picky, greeting))
}

func TestSharedPrefixCostsNothingForLaterMessages(t *testing.T) {
	tok := loadFamily(t, "smollm2")
	chat := Chat{Messages: []Message{briefing, {Role: "user", Content: "hi"}}}
	ids := sharedIDs(t, tok, chat)
	require.NotEmpty(t, ids)
	chat.Messages = append(chat.Messages, slices.Repeat([]Message{{Role: "user", Content: "\xFF"}}, 50_000)...)
	assert.Less(t, allocs.Bytes(func() { assert.Len(t, ids, tok.SharedPrefix(chat, ids)) }), uint64(1<<20))
}

func TestIsSpecial(t *testing.T) {
	tok := loadFamily(t, "qwen3")
	for text, want := range map[string]bool{"<|im_end|>": true, "<think>": false, "a": false} {
		ids := encode(t, tok, text)
		require.Len(t, ids, 1)
		assert.Equal(t, want, tok.IsSpecial(ids[0]), text)
	}
	assert.False(t, tok.IsSpecial(-1))
}
