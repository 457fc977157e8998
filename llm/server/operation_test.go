package server_test

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func TestReadyFailsWhileLoadingAndDraining(t *testing.T) {
	handler, model := handlerFor(t, endless, server.Options{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, interrupt := context.WithCancel(t.Context())
	loaded, ended := make(chan struct{}), make(chan error)
	go func() {
		ended <- server.ServeLoading(ctx, listener, server.Options{}, func() (*server.Server, error) {
			<-loaded
			return handler, nil
		})
	}()
	s := &site{t: t, url: "http://" + listener.Addr().String(), model: model}

	loading := s.call("/ready", "", "X-Request-Id", "first")
	require.Equal(t, "503 service_unavailable", loading.code())
	require.Equal(t, "first", loading.header.Get("X-Request-Id"))
	require.Equal(t, "200", s.call("/health", "").code(), "a long download is no reason to restart it")
	const request = `{"prompt": "a", "stream": true, "ignore_eos": true, "max_tokens": 1000000}`
	early := s.dial(post(request, len(request)))
	close(loaded)
	line, err := bufio.NewReader(early).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "200", "a request waits for the model")
	require.Equal(t, "200", s.call("/ready", "").code())

	interrupt()
	require.Eventually(t, func() bool { return s.call("/ready", "").status == 503 }, 20*time.Second, time.Millisecond)
	require.Equal(t, "503 service_unavailable", s.call("/v1/completions", `{"prompt": "b"}`).code())
	require.Equal(t, "200", s.call("/health", "").code())
	require.NoError(t, early.Close())
	require.NoError(t, <-ended)
}

func TestHealthFailsWithTheModel(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{APIKey: "key"})
	require.JSONEq(t, `{"status": "ok"}`, s.call("/health", "").text)
	require.NoError(t, s.model.Close())
	for _, route := range []string{"/health", "/ready"} {
		require.Equal(t, "503 service_unavailable", s.call(route, "").code())
	}
}

func TestALogThatNobodyReadsStopsNoRequest(t *testing.T) {
	unread, log := io.Pipe()
	defer func() { require.NoError(t, unread.Close()) }()
	logger := slog.New(slog.NewTextHandler(log, nil))
	handler, model := handlerFor(t, llm.Config{Model: tiny}, server.Options{Logger: logger})
	for range 1100 {
		require.Equal(t, http.StatusOK, record(t.Context(), handler, "/tokenize", `{"prompt": "a"}`).Code)
	}
	require.InDelta(t, 1100-1024, siteOf(t, handler, model).metric("log_lines_dropped_total"), 1)
}

func TestEveryReplyAndItsLogLineHaveARequestID(t *testing.T) {
	var log sharedLog
	logger := slog.New(slog.NewTextHandler(&log, nil))
	s := launch(t, llm.Config{Model: tiny}, server.Options{APIKey: "k", Logger: logger})
	id := func(path, given string) string {
		return s.call(path, "", "X-Request-Id", given).header.Get("X-Request-Id")
	}
	require.Equal(t, `mine level="x`, id("/v1/models", `mine level="x`))
	require.Contains(t, log.await(t, 1)[0], `request_id="mine level=\"x"`)
	for _, given := range []string{"", "caf\xe9", strings.Repeat("a", 513)} {
		require.Regexp(t, `^req_\w{26}$`, id("/nowhere", given))
	}
	require.NotEqual(t, id("/health", ""), id("/health", ""))
}

func TestErrorsCarryCodes(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	long := strings.Repeat("a b ", 50_000)
	const tooLong = "400 context_length_exceeded"
	for _, c := range [][3]string{
		{"/v1/completions", `{"prompt": "` + long + `"}`, tooLong},
		{"/v1/completions", `{"prompt": [[5], ` + list(make([]int32, 512)) + `]}`, tooLong},
		{"/v1/completions", `{"echo": true, "prompt": ` + list(make([]int32, 513)) + `}`, tooLong},
		{"/v1/chat/completions", `{"messages": [{"role": "user", "content": "` + long + `"}]}`, tooLong},
		{"/v1/chat/completions", `{"messages": [{"role": "user"}]}`, "400 missing_required_parameter"},
		{"/v1/completions", `{"prompt": "a", "top_p": "high"}`, "400 invalid_type"},
		{"/v1/completions", `{"prompt": "a", "top_p": 2}`, "400 invalid_value"},
		{"/v1/completions", `{"prompt": "a", "mirostat": 2}`, "400 unsupported_value"},
		{"/v1/completions", `{"prompt"`, "400 invalid_json"},
		{"/v1/models/another", "", "404 model_not_found"},
		{"/v1/nothing", "", "404 unknown_url"},
	} {
		require.Equal(t, c[2], s.call(c[0], c[1]).code(), "%s %.60s", c[0], c[1])
	}
}

func TestMetricsCountTheCachedTokensThatUsageDoes(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	for range 2 {
		body := `{"echo": true, "logprobs": 1, "max_tokens": 1, ` + promptOf(counting(10, 40)) + "}"
		require.Contains(t, s.call("/v1/completions", body).text, `"cached_tokens":0`)
	}
	require.Zero(t, s.metric("cached_tokens_total"))
	require.Equal(t, 80.0, s.metric("prompt_tokens_total"))
}

func TestUsageCanComeWithEveryChunk(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	text := s.call("/v1/completions", `{"prompt": [5], "max_tokens": 3, "ignore_eos": true, "return_token_ids": true,
		"stream": true, "stream_options": {"continuous_usage_stats": true}}`).text
	require.Regexp(t, `(?s)"completion_tokens":1,.*"completion_tokens":2,.*"completion_tokens":3,`, text)
}

func TestIdleConnectionsMakeWayForNewOnes(t *testing.T) {
	s, _, _ := serveUntil(t, server.Options{})
	headers := "GET /health HTTP/1.1\r\n" + strings.Repeat("a:\r\n", 15_000)
	oldest := s.dial(headers)
	for range 40 {
		s.dial(headers)
	}
	require.NoError(t, oldest.SetReadDeadline(time.Now().Add(20*time.Second)))
	_, err := oldest.Read(make([]byte, 1))
	require.NotContains(t, err.Error(), "timeout")
	get[reply](s, "/v1/completions", `{"prompt": "b"}`)
}

func TestStalledUploadsMakeWayForOthers(t *testing.T) {
	s, _, _ := serveUntil(t, server.Options{Timeout: 10 * time.Minute})
	for _, size := range []int{8 << 20, 8 << 20} {
		s.dial(post(strings.Repeat(" ", 17<<10), size))
	}
	require.Eventually(t, func() bool { return s.metric(`request_memory_bytes{stage="bodies"}`) == 16<<20 },
		time.Minute, time.Millisecond)
	require.Equal(t, "200", s.call("/tokenize", `{"prompt": "a"`+strings.Repeat(" ", 4<<20)+"}").code())
}

func TestABodyWithoutALengthIsReadWhole(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	for size, status := range map[int]int{
		100: 200, 16 << 10: 200, 16<<10 + 1: 200, 256<<10 + 1: 200, 8 << 20: 200, 8<<20 + 1: 413,
	} {
		const start = `{"prompt": "a"`
		text := start + strings.Repeat(" ", size-len(start)-1) + "}"
		body := io.MultiReader(strings.NewReader(text)) // It hides the length.
		response, err := http.Post(s.url+"/tokenize", "application/json", body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, status, response.StatusCode, size)
	}
}
