package llm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

// One chat grows until most of the cache has been evicted. The window blocks or the state at the end of its
// system message were among the first that it gave up, and must still be there for the next chat.
func TestASystemMessageOutlivesTheChatBehindIt(t *testing.T) {
	for _, name := range []string{"gemma3", "lfm2"} {
		if leftToPlainRuns(name) {
			continue
		}
		for _, coarse := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, coarse %v", name, coarse), func(t *testing.T) {
				dir := copyOf(t, name, "config.json", map[string]any{"max_position_embeddings": 2048})
				testSystemMessageIsKept(t, dir, coarse)
			})
		}
	}
}

func testSystemMessageIsKept(t *testing.T, dir string, coarse bool) {
	const chatTokens, systemTokens = 1800, 256 // roughly
	cold := openCold(t, dir)
	// There is room for the chat at its longest, and for little more than the system message beside it.
	budget := cold.CacheBytes(chatTokens) + cold.CacheBytes(systemTokens)*3/2
	m := open(t, llm.Config{Model: dir, CacheMemory: budget})
	system := llm.Message{Role: "system", Content: strings.Repeat("Be brief, and be kind. ", 14)}
	chat := func(messages ...llm.Message) llm.Request {
		request := ask(nil, 4)
		request.Messages = append([]llm.Message{system}, messages...)
		request.CoarseReuse = coarse
		return request
	}

	// The first message is long, so that the checkpoints which the runtime leaves unasked are of no use.
	history := []llm.Message{{Role: "user", Content: strings.Repeat("Why is that so? ", 30)}}
	turn := []llm.Message{{Role: "assistant", Content: "Yes."}, {Role: "user", Content: "Why?"}}
	for length := 0; length < chatTokens; {
		length = generate(t, m, chat(history...)).Usage.PromptTokens
		history = append(history, turn...)
	}
	stats, err := m.Stats(t.Context())
	require.NoError(t, err)
	var evictedBytes int64
	for _, group := range stats.Groups {
		evictedBytes += group.Evictions * int64(group.BlockBytes)
	}
	require.Greater(t, evictedBytes, budget/2, "most of the cache has been evicted")

	next := chat(llm.Message{Role: "user", Content: "Hello"})
	tokens, err := m.Encode(t.Context(), next)
	require.NoError(t, err)
	result := generate(t, m, next)
	reused := m.Tokenizer().Excerpt(tokens[:result.Usage.CachedTokens])
	require.Contains(t, reused, system.Content)
	requireCold(t, cold, next, result)
}
