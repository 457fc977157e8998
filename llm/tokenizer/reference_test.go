package tokenizer

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/hub"
)

// The expected values in testdata come from Python, through tools/*tokenizer_fixtures.py.

var families = []string{
	"gpt2", "smollm2", "llama2", "llama2-metaspace", "mistral", "tekken",
	"llama3", "qwen3", "qwen3.5", "gemma3", "gemma4", "lfm2",
}

var encoderFamilies = []string{"bert", "xlm-roberta"}

type textCase struct {
	Text    string
	IDs     []int32
	Decoded *string // nil if it equals Text
}

type expectations struct {
	Size  int
	EOS   *int32
	Texts []textCase
	Chats []struct {
		Messages []Message
		IDs      []int32
		Error    string
	}
}

func TestFamiliesMatchPython(t *testing.T) {
	for _, name := range slices.Concat(families, encoderFamilies, []string{"kimi"}) {
		t.Run(name, func(t *testing.T) {
			checkExpectations(t, loadFamily(t, name), filepath.Join(familyDir(name), "expected.json"))
		})
	}
}

func TestRealModelsMatchPython(t *testing.T) {
	if os.Getenv("QUIRE_REAL_MODELS") != "1" {
		t.Skip("set QUIRE_REAL_MODELS=1 to download real tokenizers")
	}
	for _, name := range []string{"HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"} {
		t.Run(name, func(t *testing.T) {
			dir,
				err := hub.Fetch(t.Context(), name,
				hub.Options{Files: []string{tokenizerFile, configFile, specialTokensFile}})
			require.NoError(t, err)
			tok, err := Load(dir)
			require.NoError(t, err)
			checkExpectations(t, tok, filepath.Join("testdata", "real", path.Base(name)+".json"))
		})
	}
}

func TestOptionsMatchPython(t *testing.T) {
	var file struct {
		Variants []struct {
			Name   string
			Fields json.RawMessage
			Texts  []textCase
		}
	}
	readJSON(t, "testdata/variants.json", &file)
	require.NotEmpty(t, file.Variants)
	for _, variant := range file.Variants {
		t.Run(variant.Name, func(t *testing.T) {
			checkTexts(t, mustLoad(t, files{tokenizerFile: tiny(t, string(variant.Fields))}), variant.Texts)
		})
	}
}

func TestToolChatsRenderAsInPython(t *testing.T) {
	var file struct {
		Chats []struct {
			Chat
			Tools []string
		}
		Renderings []struct {
			Template, Text string
			Chat           int
		}
	}
	readJSON(t, "testdata/chats/expected.json", &file)
	require.NotEmpty(t, file.Renderings)
	for _, want := range file.Renderings {
		tok := withTemplate(t, loadFamily(t, "lfm2"), chatTemplate(t, want.Template))
		chat := file.Chats[want.Chat].Chat
		chat.Tools = rawJSON(file.Chats[want.Chat].Tools...)
		text, err := tok.render(chat)
		require.NoError(t, err)
		assert.Equal(t, want.Text, text, "%s, chat %d", want.Template, want.Chat)
	}
}

func checkExpectations(t *testing.T, tok *Tokenizer, path string) {
	var want expectations
	readJSON(t, path, &want)
	assert.Equal(t, want.Size, tok.Size())
	if eos, ok := tok.EOS(); assert.Equal(t, want.EOS != nil, ok) && ok {
		assert.Equal(t, *want.EOS, eos)
	}
	checkTexts(t, tok, want.Texts)

	assert.Equal(t, len(want.Chats) > 0, tok.HasTemplate())
	for _, c := range want.Chats {
		ids, err := tok.EncodeChat(Chat{Messages: c.Messages})
		if c.Error != "" {
			assert.ErrorContains(t, err, c.Error)
		} else if assert.NoError(t, err) {
			assert.Equal(t, c.IDs, ids, "%q", c.Messages)
		}
	}
}

func checkTexts(t *testing.T, tok *Tokenizer, cases []textCase) {
	require.NotEmpty(t, cases)
	for _, c := range cases {
		assert.Equal(t, c.IDs, encode(t, tok, c.Text), "%q", c.Text)
		if c.Decoded == nil {
			c.Decoded = &c.Text
		}
		assert.Equal(t, *c.Decoded, tok.Decode(c.IDs))
	}
}
