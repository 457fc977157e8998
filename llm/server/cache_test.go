package server_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func TestExplainPinUnpinAndClear(t *testing.T) {
	type fact struct {
		ID, Reason, Explanation string
		Tokens                  int
	}
	s := launch(t, llm.Config{Model: tiny, CacheBlocks: 8}, server.Options{})
	prompt := func(n int, salt string) string {
		return fmt.Sprintf(`{"prompt": %s, "cache_salt": %q}`, list(make([]int32, n)), salt)
	}
	reused := func(salt string) int { return get[fact](s, "/cache/explain", prompt(200, salt)).Tokens }

	pin := get[fact](s, "/cache/pin", prompt(70, "a"))
	get[reply](s, "/v1/completions", prompt(40, "b"))
	require.Equal(t, []int{70, 70, 40, 0}, []int{pin.Tokens, reused("a"), reused("b"), reused("c")})
	require.Equal(t, fact{Reason: "exhausted", Explanation: "nothing further is cached under this salt"},
		get[fact](s, "/cache/explain", prompt(9, "c")))
	require.Contains(t, s.call("/cache/pin", prompt(33, "c")).text, "pins may take half the cache")

	get[fact](s, "POST /cache/clear", "")
	require.Equal(t, []int{70, 0}, []int{reused("a"), reused("b")})
	require.Equal(t, 70, get[fact](s, "/cache/unpin", fmt.Sprintf(`{"id": %q}`, pin.ID)).Tokens)
	require.Equal(t, http.StatusNotFound, s.call("/cache/unpin", fmt.Sprintf(`{"id": %q}`, pin.ID)).status)

	get[fact](s, "/cache/pin", prompt(128, "c"))
	require.Equal(t, 128, get[fact](s, "/cache/unpin", `{"all": true}`).Tokens)
	requireIdle(t, s.model)
}

func TestMetricsAndTheLog(t *testing.T) {
	var log sharedLog
	logger := slog.New(slog.NewTextHandler(&log, nil))
	handler, _ := handlerFor(t, llm.Config{Model: tiny}, server.Options{Logger: logger})
	send := func(method, path, body string) string {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, httptest.NewRequest(method, path, strings.NewReader(body)))
		return recorder.Body.String()
	}
	for range 2 {
		send(http.MethodPost, "/v1/completions",
			`{"prompt": [5, 6, 7], "max_tokens": 4, "ignore_eos": true, "temperature": 0, "user": "secret"}`)
	}
	send(http.MethodPost, "/v1/chat/completions?secret", `{"messages": [{"role": "secret"}]}`)
	send("SECRET", "/secret", "")

	metrics := send(http.MethodGet, "/metrics", "")
	for _, line := range []string{
		`quire_cache_blocks{group="0",kind="full, 2×10+10",state="cached"} 1`,
		`quire_cache_bytes{group="0",kind="full, 2×10+10",state="held"} 0`,
		`quire_cache_hits_total{group="0",kind="full, 2×10+10"} 1`,
		`quire_cache_evictions_total{group="0",kind="full, 2×10+10"} 0`,
		"quire_prompt_tokens_total 6", "quire_cached_tokens_total 2", "quire_generated_tokens_total 8",
		"quire_preemptions_total 0", "quire_draft_tokens_total 0", "quire_queue_length 0", "quire_requests_running 0",
		"quire_time_to_first_token_seconds_count 2", "quire_time_between_tokens_seconds_count 6",
		`quire_http_requests_total{route="/v1/chat/completions",status="400"} 1`,
	} {
		require.Contains(t, metrics, line+"\n")
	}
	lines := log.await(t, 4)
	require.Len(t, lines, 4)
	require.Regexp(t, `route=/v1/completions status=200 took=\S+ request_id=req_\w+ label=r2 queued=\S+ `+
		`first_token=\S+ prompt_tokens=3 cached_tokens=2 completion_tokens=4 tokens_per_second=`, lines[1])
	require.NotContains(t, strings.ToLower(strings.Join(lines, "")), "secret")
}
