package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

type cacheUsage struct {
	Rest    int `json:"input_tokens"`
	Read    int `json:"cache_read_input_tokens"`
	Written int `json:"cache_creation_input_tokens"`
}

const ephemeral = `"cache_control": {"type": "ephemeral"}`

// cacheUsage returns the usage of a message, having checked it against the work that was done.
func (s *site) cacheUsage(fields string, headers ...string) cacheUsage {
	s.t.Helper()
	before := s.model.Counters().ComputedTokens
	u := get[struct{ Usage cacheUsage }](s, messagesRoute.path, `{"max_tokens": 1, `+fields+`}`, headers...).Usage
	require.InDelta(s.t, u.Rest+u.Written, s.model.Counters().ComputedTokens-before, 1)
	return u
}

func (s *site) count(text string) int {
	tokens, err := s.model.Tokenizer().EncodeBare(text)
	require.NoError(s.t, err)
	return len(tokens)
}

// about returns a message of a document that is marked for the cache, and a question.
func about(document, question string) string {
	return fmt.Sprintf(`"messages": [{"role": "user", "content": [{"type": "text", "text": %q, %s},
		{"type": "text", "text": %q}]}]`, document, ephemeral, question)
}

func TestCacheControlLeavesACheckpointAndAPin(t *testing.T) {
	hybrid := t.TempDir()
	require.NoError(t, os.CopyFS(hybrid, os.DirFS("../testdata/qwen3.5")))
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		text, err := os.ReadFile(filepath.Join(tiny, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(hybrid, name), text, 0o600))
	}
	for _, model := range []string{tiny, hybrid} {
		s := launch(t, llm.Config{Model: model}, server.Options{})
		document := strings.Repeat("0123456789", 7)
		marked := s.count("<|im_start|>user\n" + document)
		first := s.cacheUsage(about(document, "A?"))
		require.Equal(t, [2]int{0, marked}, [2]int{first.Read, first.Written}, model)

		require.NoError(t, s.model.Forget(t.Context()))
		require.Equal(t, cacheUsage{first.Rest, marked, 0}, s.cacheUsage(about(document, "B?")), model)
		get[any](s, "/cache/clear", "{}")
		requireIdle(t, s.model)
		require.Equal(t, first, s.cacheUsage(about(document, "C?")), model)
	}
}

func TestCacheControlMarksToolsCallsAndTheWholeRequest(t *testing.T) {
	s := launch(t, withTools(t), server.Options{})
	chat := func(onTool, onSystem, onCall, onAll string) string {
		return fmt.Sprintf(`{%s "max_tokens": 0, "tools": [{%s "name": "f"}, {"name": "g"}],
			"system": [{%s "type": "text", "text": "S"}], "messages": [{"role": "user", "content": "U"},
			{"role": "assistant", "content": [{%s "type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}}]},
			{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "R"}]}]}`,
			onAll, onTool, onSystem, onCall)
	}
	const mark = ephemeral + ","
	const tool = "<|im_start|>system\nTools:\n" + `{"type": "function", "function": {"name": "f"}}` + "\n" +
		`{"type": "function", "function": {"name": "`
	const system = tool + `g"}}` + "\n<|im_end|>\n<|im_start|>system\nS"
	const call = system + "<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n<tool_call>\n" +
		`{"name": "f", "arguments": {"x": 1}}` + "\n</tool_call>"
	for body, want := range map[string]string{
		chat(mark, "", "", ""): tool, chat(mark, mark, "", ""): system, chat("", "", mark, ""): call,
		chat("", "", "", mark): call + "<|im_end|>\n<|im_start|>tool for 1\nR",
	} {
		get[any](s, "/cache/clear", "{}")
		usage := func() cacheUsage { return get[struct{ Usage cacheUsage }](s, messagesRoute.path, body).Usage }
		require.Equal(t, s.count(want), usage().Written, want)
		require.Equal(t, s.count(want), usage().Read, want)
	}
}

func TestCacheControlRevealsNoMoreThanReuseDoes(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, threeTenants)
	secret := strings.Repeat("0123456789", 5)
	guess := func(text, fields, key string) cacheUsage {
		get[any](s, "/cache/clear", "{}", as("r")...)
		s.cacheUsage(fields+about(secret, "A?"), "X-Api-Key", "a")
		return s.cacheUsage(about(text, "B?"), "X-Api-Key", key)
	}
	for _, right := range []int{5, 40} {
		require.Equal(t, guess(secret[:right]+"7", "", "a"), guess(secret[:right+1], "", "a"))
	}
	require.Greater(t, guess(secret, "", "a").Read, 50)
	require.Zero(t, guess(secret, "", "b").Read)
	require.Zero(t, guess(secret, `"cache_salt": "s", `, "a").Read)
	require.Less(t, guess(secret, `"metadata": {"user_id": "u"}, `, "a").Read, 5)

	system := fmt.Sprintf(`"system": [{"type": "text", "text": %q, %s}], %s, `, secret, ephemeral, someMessages)
	written := s.cacheUsage(system+`"metadata": {"user_id": "u"}`, as("a")...).Written
	require.GreaterOrEqual(t, s.cacheUsage(system+`"metadata": {"user_id": "v"}`, as("a")...).Read, written)
}

func TestCacheControlStaysWithinTheLimitOnPins(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny, CacheMemory: 1 << 20}, threeTenants)
	limit := s.model.Config().CacheMemory / 2 / 3
	for i := range 12 {
		s.cacheUsage(about(fmt.Sprint(i, strings.Repeat("0123456789", 12)), "A?"), as("a")...)
	}
	require.Greater(t, 12*s.model.CacheBytes(120), limit)
	get[any](s, "/cache/pin", "{"+promptOf(counting(10, 100))+"}", as("a")...)
	require.NoError(t, s.model.Forget(t.Context()))
	stats, err := s.model.Stats(t.Context())
	require.NoError(t, err)
	require.LessOrEqual(t, stats.Budget-stats.Free, limit)
	require.Greater(t, stats.Budget-stats.Free, limit/2)
}

func TestABillingHeaderStaysOutOfThePrompt(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	chat := func(first string) string {
		return fmt.Sprintf(`"system": [{"type": "text", "text": %q}, {"type": "text", "text": "S", %s}], %s`,
			first, ephemeral, someMessages)
	}
	const header = "x-anthropic-billing-header: cc_version=2.1.0; cc_entrypoint=cli; cch="
	marked := s.count("<|im_start|>system\nS")
	require.Equal(t, marked, s.cacheUsage(chat(header+"1a2b3;")).Written)
	require.Greater(t, s.cacheUsage(chat(header+"4c5d6;")).Read, marked)
	require.Positive(t, s.cacheUsage(chat(header+"4c5d6;\nBe brief.")).Written)
}
