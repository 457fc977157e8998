package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// serve starts a server on a free port, and returns its URL and a function that ends it as SIGTERM does.
func serve(t *testing.T, args ...string) (url string, stop func()) {
	ctx, interrupt := context.WithCancel(t.Context())
	log, errOut := io.Pipe()
	status := make(chan int)
	go func() {
		status <- run(append([]string{"serve", tiny, "--listen=127.0.0.1:0"}, args...),
			&console{ctx: ctx, errOut: errOut})
	}()
	line, err := bufio.NewReader(log).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "batch tokens 512, sequences 64, queue 256")
	go func() { _, _ = io.Copy(io.Discard, log) }()
	return regexp.MustCompile(`http://[\d.:]+`).FindString(line), func() {
		interrupt()
		require.Zero(t, <-status)
		require.NoError(t, log.Close())
	}
}

func post(t *testing.T, url, key, body string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return string(text)
}

func TestServeTakesVariablesAndSavesItsCache(t *testing.T) {
	template := filepath.Join(t.TempDir(), "mine.jinja")
	require.NoError(t,
		os.WriteFile(template, []byte("\ufeff{% for m in messages %}\r\nQQQ{{ m.content }}{% endfor %}\r\n"), 0o600))
	t.Setenv("QUIRE_API_KEY", "key")
	t.Setenv("QUIRE_CACHE_DIR", t.TempDir())
	t.Setenv("QUIRE_MAX_TOKENS", "3")
	t.Setenv("QUIRE_WORKERS", "")
	t.Setenv("QUIRE_CHAT_TEMPLATE", template)
	for _, cached := range []string{"0", "3"} {
		url, stop := serve(t)
		const request = `{"messages": [{"role": "user", "content": "Z"}], "ignore_eos": true}`
		require.Contains(t, post(t, url+"/v1/chat/completions", "", request), "invalid_api_key")
		require.Contains(t, post(t, url+"/v1/chat/completions", "key", request),
			`"prompt_tokens":4,"completion_tokens":3,"total_tokens":7,"prompt_tokens_details":{"cached_tokens":`+cached)
		stop()
	}
}

func TestServeRefusesBadSettingsAtStart(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "broken.jinja")
	require.NoError(t, os.WriteFile(broken, []byte("{% if"), 0o600))
	for flag, message := range map[string]string{
		"--listen=0.0.0.0:0":        "set --api-key, or --allow-no-key",
		"--listen=:0":               "set --api-key, or --allow-no-key",
		"--listen=8080":             "--listen: address 8080: missing port",
		"--top-p=3":                 "top_p is 3",
		"--allow-origin=a.example":  "is not one such as https://",
		"--timeout=0":               "must be above 0",
		"--chat-template=" + broken: "the tag is not closed",
	} {
		got := quire(t, "", "serve", tiny, "--listen=127.0.0.1:0", flag)
		require.NotZero(t, got.status)
		require.Contains(t, got.errOut, message)
	}
}

func TestBenchServe(t *testing.T) {
	url, stop := serve(t, "--api-key=key")
	defer stop()
	flags := []string{"--clients=2", "--turns=3", "--system-words=20", "--message-words=3", "--max-tokens=4"}
	got := quire(t, "", append([]string{"bench", "serve", url + "/v1/", "--api-key=key"}, flags...)...)
	const want = `(?s)^shared system prompt: 6 requests.* 24 tokens.*first token .*` +
		`multi-turn: 6 requests.*on later turns`
	require.Regexp(t, want, got.out, got.errOut)
	require.Contains(t, quire(t, "", append([]string{"bench", "serve", url}, flags...)...).errOut,
		"401 Unauthorized: \"the API key is missing")
}
