package llm_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/tokenizer"
)

var (
	userTurn   = llm.Message{Role: "user", Content: "the page"}
	callTurn   = llm.Message{Role: "assistant", ToolCalls: []tokenizer.ToolCall{{Name: "bind"}}}
	singleTool = []json.RawMessage{json.RawMessage(`{"type": "function", "function": {"name": "bind"}}`)}
)

func requireRefusal(t *testing.T, m *llm.Model, request llm.Request, field, want string) {
	t.Helper()
	_, err := m.Encode(t.Context(), request)
	var refusal *llm.RequestError
	require.ErrorAs(t, err, &refusal, want)
	require.Equal(t, field, refusal.Field, want)
	require.ErrorContains(t, err, want)
}

func requireEncodedAs(t *testing.T, m *llm.Model, request llm.Request, text string) {
	t.Helper()
	want, err := m.Encode(t.Context(), llm.Request{Text: text})
	require.NoError(t, err)
	got, err := m.Encode(t.Context(), request)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestABaseModelTakesOnlyALonePrompt(t *testing.T) {
	m := openCold(t, filepath.Join("testdata", "gpt2"))
	requireEncodedAs(t, m, llm.Request{Messages: []llm.Message{userTurn}}, "the page")
	requireEncodedAs(t, m, llm.Request{Messages: []llm.Message{userTurn, userTurn}, Raw: true}, "the page\nthe page")
	for _, messages := range [][]llm.Message{{userTurn, userTurn}, {{Role: "system"}}, {{Role: "usr"}}, {callTurn}} {
		requireRefusal(t, m, llm.Request{Messages: messages}, "prompt", "--chat-template")
	}
	requireRefusal(t, m, llm.Request{Messages: []llm.Message{userTurn}, Tools: singleTool}, "tools", "--chat-template")
}

func TestAChatModelWithoutItsTemplateTakesNoChat(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "llama"))))
	require.NoError(t, os.Remove(filepath.Join(dir, "tokenizer_config.json")))
	m := openCold(t, dir)
	lone := llm.Request{Messages: []llm.Message{userTurn}}
	requireRefusal(t, m, lone, "prompt", "has the chat token <|im_start|>: give a template with --chat-template")
	lone.Raw = true
	requireEncodedAs(t, m, lone, "the page")
}

func TestNoPartOfAChatIsDroppedSilently(t *testing.T) {
	m := openCold(t, filepath.Join("testdata", "llama"))
	lone, calling := []llm.Message{userTurn}, []llm.Message{userTurn, callTurn}
	requireRefusal(t, m, llm.Request{Messages: []llm.Message{{Role: "usr"}}}, "prompt", `role: "usr" is not`)
	nameless := []json.RawMessage{json.RawMessage(`{"function": {}}`)}
	requireRefusal(t, m, llm.Request{Messages: lone, Tools: nameless}, "tools", "tools[0]: the tool has no name")
	requireRefusal(t, m, llm.Request{Messages: calling, Raw: true}, "prompt", "no place for calls")
	for _, request := range []llm.Request{{Messages: lone, Raw: true}, {Text: "a"}, {Tokens: []int32{1}}} {
		request.Tools = singleTool
		requireRefusal(t, m, request, "tools", "tools need messages")
	}
}
