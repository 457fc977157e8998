package server_test

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func TestTheKeyGuardsAllButHealthAndThePage(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{APIKey: "key"})
	for _, path := range []string{
		"/v1/models", "/v1/models/a", "/cache", "/cache/live", "/metrics", "/nothing",
		"POST /v1/completions", "POST /v1/chat/completions", "POST /tokenize", "POST /detokenize",
		"POST /cache/explain", "POST /cache/pin", "POST /cache/unpin", "POST /cache/clear",
	} {
		for _, wrong := range []string{"", "key", "Bearer", "Bearer ke", "Bearer keys", "Basic key"} {
			status := s.call(path, "", "Authorization", wrong).status
			require.Equal(t, http.StatusUnauthorized, status, "%s with %q", path, wrong)
		}
		require.NotEqual(t, http.StatusUnauthorized, s.call(path, "", "Authorization", "bearer key").status, path)
	}
	require.Equal(t, http.StatusOK, s.call("/health", "").status)
	page := s.call("/", "")
	require.Equal(t, http.StatusOK, page.status)
	require.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
	require.Equal(t, http.StatusNotFound, s.call("/static/..%2Fpage.go", "").status)
}

func TestForeignHostsAndOriginsAreRefusedOnLoopback(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{
		APIKey: "key", AllowHosts: []string{"LLM.example"}, AllowOrigins: []string{"https://app.example/"},
	})
	for headers, want := range map[[2]string]int{
		{"localhost:8080", ""}: 200, {"[::1]:1", ""}: 200, {"127.0.0.2", ""}: 200, {"llm.example:443", ""}: 200,
		{"other.example", ""}: 403, {"localhost.example", ""}: 403, {"127.0.0.1.example", ""}: 403,

		{"localhost:8080", "http://localhost:8080"}: 200,
		{"localhost:8080", "https://llm.example"}:   200,
		{"localhost", "https://app.example"}:        200,
		{"localhost:8080", "http://localhost:3000"}: 403,
		{"localhost", "http://app.example"}:         403,
		{"localhost", "null"}:                       403,
		{"other.example", "http://other.example"}:   403,
	} {
		a := s.call("/health", "", "Host", headers[0], "Origin", headers[1])
		require.Equal(t, want, a.status, headers)
		shared := a.header.Get("Access-Control-Allow-Origin") != ""
		require.Equal(t, headers[1] == "https://app.example", shared, headers)
	}

	preflight := s.call("OPTIONS /v1/chat/completions", "",
		"Origin", "https://app.example", "Access-Control-Request-Headers", "authorization")
	require.Equal(t, http.StatusNoContent, preflight.status)
	require.Equal(t, "authorization", preflight.header.Get("Access-Control-Allow-Headers"))
	refused := s.call("/v1/models", "", "Origin", "https://app.example")
	require.Equal(t, "https://app.example", refused.header.Get("Access-Control-Allow-Origin"),
		"so that a page can read the 401")

	for message, options := range map[string]server.Options{
		"allowed origin": {AllowOrigins: []string{"app.example"}},
		"allowed host":   {AllowHosts: []string{"http://a"}},
		"API key":        {APIKey: "key\n"},
	} {
		_, err := server.New(s.model, options)
		require.ErrorContains(t, err, message)
	}
}

func TestDumpsShowOnlyYourOwnTokens(t *testing.T) {
	for _, shown := range []bool{false, true} {
		s := launch(t, endless, server.Options{ShowTokens: shown})
		get[reply](s, "/v1/completions", `{"prompt": "QQQQ cached"}`)
		s.hold(`"prompt": "ZZZZ running", "cache_salt": "mine", "n": 2`)
		s.hold(`"prompt": "XXXX running"`)
		ids, err := s.model.Tokenizer().EncodeBare("QQQQ")
		require.NoError(t, err)

		for _, path := range []string{"/cache", "/cache?format=text"} {
			for salt, own := range map[string]bool{"": false, "other": false, "mine": true} {
				text := s.call(path, "", "X-Cache-Salt", salt).text
				require.Equal(t, shown || own, strings.Contains(text, "ZZZZ"))
				require.Equal(t, shown, strings.Contains(text, "XXXX"))
				require.Equal(t, shown, strings.Contains(text, "QQQQ"))
				require.Equal(t, shown && path == "/cache", strings.Contains(text, strings.Trim(list(ids), "[]")))
				require.Contains(t, text, "r2/2")
			}
		}
	}
}

// public is a listener on loopback that claims to be on every address.
type public struct{ net.Listener }

func (public) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero} }

func TestBeyondLoopbackOnlyTheKeyCounts(t *testing.T) {
	handler, _ := handlerFor(t, llm.Config{Model: tiny}, server.Options{APIKey: "key"})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	served := make(chan error)
	go func() { served <- handler.Serve(t.Context(), public{listener}) }()
	t.Cleanup(func() { require.NoError(t, <-served) })

	s := &site{t: t, url: "http://" + listener.Addr().String()}
	require.Equal(t, http.StatusUnauthorized, s.call("/v1/models", "", "Host", "llm.example").status)
	a := s.call("/v1/models", "",
		"Host", "llm.example", "Origin", "https://other.example", "Authorization", "Bearer key")
	require.Equal(t, http.StatusOK, a.status)
	require.Empty(t, a.header.Get("Access-Control-Allow-Origin"))
}
