package client

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func TestTwoHundredClientsOfWhichAThirdLeave(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny, CacheBlocks: 60, BlockSize: 16, Speculate: 2}, server.Options{})
	cold := launch(t, llm.Config{Model: tiny, NoPrefixCache: true}, server.Options{})
	params := func(i int) openai.ChatCompletionNewParams {
		p := chatAbout(fmt.Sprint(strings.Repeat("a shared start ", 3), i%7, " and ", i), i)
		p.MaxCompletionTokens = openai.Int(int64(map[bool]int{true: 300, false: 40}[i%3 == 0]))
		return p
	}
	endless := option.WithJSONSet("ignore_eos", true)

	var clients errgroup.Group
	texts := make([]string, 200)
	for i := range texts {
		clients.Go(func() error {
			stream := s.Chat.Completions.NewStreaming(t.Context(), params(i), endless)
			for n := 0; stream.Next() && (i%3 > 0 || n < i%10); n++ {
				texts[i] += stream.Current().Choices[0].Delta.Content
			}
			if err := stream.Err(); err != nil {
				return err
			}
			return stream.Close()
		})
	}
	require.NoError(t, clients.Wait())
	requireIdle(t, s.model)
	for i, text := range texts {
		if i%3 > 0 {
			require.Equal(t, cold.chat(params(i), endless).Choices[0].Message.Content, text)
		}
	}
	metrics := s.call(http.MethodGet, "/metrics", "")
	require.NotContains(t, metrics, `status="5`)
	require.Contains(t, metrics, `status="499"`)
	require.Positive(t, s.model.Counters().Preemptions)
}

func requireIdle(t *testing.T, model *llm.Model) {
	t.Helper()
	require.Eventually(t, func() bool {
		stats, err := model.Stats(t.Context())
		counters := model.Counters()
		return err == nil && stats.Sequences == 0 && stats.Free+stats.Evictable == stats.Budget &&
			counters.Running+counters.Waiting == 0
	}, 20*time.Second, time.Millisecond)
}
