package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

const tiny = "../testdata/llama"

// endless is a model whose answers need not end.
var endless = llm.Config{Model: tiny, ContextShift: true}

func handlerFor(t testing.TB, config llm.Config, options server.Options) (*server.Server, *llm.Model) {
	model, err := llm.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	handler, err := server.New(model, options)
	require.NoError(t, err)
	return handler, model
}

// site is a server on loopback.
type site struct {
	t     *testing.T
	url   string
	model *llm.Model
}

func launch(t *testing.T, config llm.Config, options server.Options) *site {
	handler, model := handlerFor(t, config, options)
	return siteOf(t, handler, model)
}

func siteOf(t *testing.T, handler *server.Server, model *llm.Model) *site {
	listening := httptest.NewServer(handler)
	t.Cleanup(listening.Close)
	return &site{t, listening.URL, model}
}

// open sends a request, by POST if it has a body. Headers come as pairs of name and value.
func (s *site) open(path, body string, headers ...string) *http.Response {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	if other, rest, found := strings.Cut(path, " "); found {
		method, path = other, rest
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
		if headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	return response
}

type answer struct {
	status int
	header http.Header
	text   string
}

func (s *site) call(path, body string, headers ...string) answer {
	response := s.open(path, body, headers...)
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.NoError(s.t, response.Body.Close())
	return answer{response.StatusCode, response.Header, string(text)}
}

// get returns the JSON of a request that must succeed.
func get[T any](s *site, path, body string, headers ...string) (value T) {
	s.t.Helper()
	a := s.call(path, body, headers...)
	require.Equal(s.t, http.StatusOK, a.status, a.text)
	require.NoError(s.t, json.Unmarshal([]byte(a.text), &value))
	return value
}

// hold starts an answer that runs until the test ends. The model must be endless.
func (s *site) hold(fields string) {
	body := `{"stream": true, "ignore_eos": true, "max_tokens": 1000000000, ` + fields + `}`
	response := s.open("/v1/completions", body) //nolint:bodyclose // The goroutine does.
	require.Equal(s.t, http.StatusOK, response.StatusCode)
	go func() {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}()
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

// sharedLog is a log that a test can read while the server writes it.
type sharedLog struct {
	sync.Mutex
	lines []string
}

func (l *sharedLog) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

// await returns the lines, once there are at least n.
func (l *sharedLog) await(t *testing.T, n int) (lines []string) {
	require.Eventually(t, func() bool {
		l.Lock()
		defer l.Unlock()
		lines = slices.Clone(l.lines)
		return len(lines) >= n
	}, 20*time.Second, time.Millisecond)
	return lines
}

// code returns the status and the code of an error.
func (a answer) code() string {
	var failure struct{ Error struct{ Code string } }
	_ = json.Unmarshal([]byte(a.text), &failure) // Any other reply has no code.
	return strings.TrimSpace(fmt.Sprint(a.status, " ", failure.Error.Code))
}

// metric returns the value of the metric whose name and labels are given.
func (s *site) metric(name string, headers ...string) float64 {
	_, rest, found := strings.Cut(s.call("/metrics", "", headers...).text, "\nquire_"+name+" ")
	require.True(s.t, found, name)
	value, err := strconv.ParseFloat(rest[:strings.IndexByte(rest, '\n')], 64)
	require.NoError(s.t, err)
	return value
}
