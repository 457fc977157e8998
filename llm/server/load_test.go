package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/llm/server"
)

// serveUntil runs Serve, and returns a function that ends it and one that waits for that.
func serveUntil(t *testing.T, options server.Options) (_ *site, interrupt func(), wait func() error) {
	handler, model := handlerFor(t, endless, options)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, interrupt := context.WithCancel(t.Context())
	var serving errgroup.Group
	serving.Go(func() error { return handler.Serve(ctx, listener) })
	t.Cleanup(func() { require.NoError(t, serving.Wait()) })
	return &site{t: t, url: "http://" + listener.Addr().String(), model: model}, interrupt, serving.Wait
}

// dial sends the start of a request and leaves the connection to the test.
func (s *site) dial(start string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, start)
	require.NoError(s.t, err)
	return conn
}

func post(body string, length int) string {
	return fmt.Sprintf("POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", length, body)
}

func TestStalledClientsAreDroppedAndHoldUpNobody(t *testing.T) {
	s, _, _ := serveUntil(t, server.Options{Timeout: 300 * time.Millisecond})
	const flood = `{"prompt": "a", "stream": true, "ignore_eos": true, "max_tokens": 50000, "logprobs": 301}`
	headers, body := s.dial("POST /v1/completions HTTP/1.1\r\nHo"), s.dial(post(`{"prompt"`, 99))
	s.dial(post(flood, len(flood)))
	started := func() bool { return s.model.Counters().GeneratedTokens > 0 }
	require.Eventually(t, started, 20*time.Second, time.Millisecond)
	get[reply](s, "/v1/completions", `{"prompt": "b"}`)

	_, err := io.ReadAll(headers)
	require.NoError(t, err)
	line, err := bufio.NewReader(body).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "408")
	dropped := func() bool { return strings.Contains(s.call("/metrics", "").text, `status="499"`) }
	require.Eventually(t, dropped, 30*time.Second, 10*time.Millisecond)
	requireIdle(t, s.model)
}

func TestADisconnectCancelsAnAnswerThatIsNotStreamed(t *testing.T) {
	const timeout = 200 * time.Millisecond
	s, _, _ := serveUntil(t, server.Options{Timeout: timeout})
	const request = `{"prompt": "a", "ignore_eos": true, "max_tokens": 1000000000}`
	conn := s.dial(post(request, len(request)))
	gone := func() bool {
		counters := s.model.Counters() // It counts as waiting whenever the handler falls behind the engine.
		return counters.Running+counters.Waiting == 0
	}
	require.Eventually(t, func() bool { return !gone() }, 20*time.Second, time.Millisecond)
	require.Never(t, gone, 2*timeout, time.Millisecond, "waiting is no stall")
	require.NoError(t, conn.Close())
	requireIdle(t, s.model)
}

func TestShutdownDrainsAndThenFailsWhatIsLeft(t *testing.T) {
	const shuttingDown = `"the server is shutting down","type":"server_error","param":null,` +
		`"code":"service_unavailable"}}`
	for _, c := range []struct {
		tokens int
		drain  time.Duration
		end    string
	}{{1500, time.Minute, "data: [DONE]\n\n"}, {1e9, 50 * time.Millisecond, shuttingDown + "\n\n"}} {
		s, interrupt, wait := serveUntil(t, server.Options{DrainTimeout: c.drain})
		body := fmt.Sprintf(`{"prompt": "a", "stream": true, "ignore_eos": true, "max_tokens": %d}`, c.tokens)
		response := s.open("/v1/completions", body)
		require.Equal(t, http.StatusOK, response.StatusCode)
		interrupt()
		text, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.True(t, strings.HasSuffix(string(text), c.end), string(text[len(text)-200:]))
		require.NoError(t, wait())
		requireIdle(t, s.model)
	}
}

func TestRepliesAreBounded(t *testing.T) {
	s := launch(t, endless, server.Options{})
	prompts := "[" + strings.Repeat(list(make([]int32, 500))+",", 39) + "[1]]"
	manyEchoes := `{"echo": true, "max_tokens": 0, "n": 64, "prompt": ` + prompts + `}`
	require.Contains(t, s.call("/v1/completions", manyEchoes).text, "the reply would be too large")
	require.Contains(t, s.call("/v1/completions", `{"echo": true, "prompt": `+list(make([]int32, 600))+`}`).text,
		"echo takes at most the context's 512")

	// Each of 128 × 64 choices has room for 2²² / (128 × 64 × 305) tokens: one.
	response := s.open("/v1/completions", `{"max_tokens": 1000000, "ignore_eos": true, "n": 64, "logprobs": 301,
		"stream": true, "prompt": [`+strings.Repeat("[1],", 127)+`[1]]}`)
	line, err := bufio.NewReader(response.Body).ReadString('\n')
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Contains(t, line, `"finish_reason":"length"`)
}

func TestLargeBodiesTakeTurnsOnlyToBeParsed(t *testing.T) {
	s := launch(t, endless, server.Options{})
	padding := `"prompt": "a", "padding": "` + strings.Repeat(" ", 1<<20) + `"`
	s.hold(padding)
	require.Equal(t, http.StatusBadRequest, s.call("/tokenize", "{"+padding).status)
	get[reply](s, "/v1/completions", "{"+padding+"}")
}
