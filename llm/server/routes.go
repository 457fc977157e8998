package server

import (
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/quire/quire/llm/server/internal/page"
)

// access says who may use a route, and at which level it is logged.
type access int

const (
	keyed  access = iota // needs the API key
	polled               // needs the key, and is logged at debug level unless it fails
	public               // like polled, but needs no key
)

// handler answers a request, or returns why not.
type handler func(*exchange) error

func (s *Server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	methods := map[string][]string{} // by path
	for _, route := range []struct {
		pattern string
		access
		handler
	}{
		{"POST /v1/chat/completions", keyed, s.generating((*modelServer).chat)},
		{"POST /v1/completions", keyed, s.generating((*modelServer).complete)},
		{"POST /v1/responses", keyed, s.generating((*modelServer).createResponse)},
		{"GET /v1/responses/{id}", keyed, s.showResponse},
		{"DELETE /v1/responses/{id}", keyed, s.deleteResponse},
		{"POST " + anthropicRoute, keyed, s.generating((*modelServer).createMessage)},
		{"POST " + anthropicRoute + "/count_tokens", keyed, s.generating((*modelServer).countTokens)},
		{"POST " + embeddingsRoute, keyed, s.withBody(s.embed)},
		{"POST " + rerankRoute, keyed, s.withBody(s.rerank)},
		{"POST /v2/rerank", keyed, s.withBody(s.rerank)},
		{"POST /rerank", keyed, s.withBody(s.rerank)},
		{"GET /v1/models", keyed, s.listModels},
		{"GET /v1/models/{name...}", keyed, s.showModel},
		{"POST /tokenize", keyed, s.withBody(s.tokenize)},
		{"POST /detokenize", keyed, s.withBody(s.detokenize)},
		{"GET /tokenizer_info", keyed, s.tokenizerInfo},

		{"GET /cache", keyed, s.dump},
		{"GET /cache/live", polled, s.live},
		{"POST /cache/explain", keyed, s.generating((*modelServer).explain)},
		{"POST /cache/pin", keyed, s.generating((*modelServer).pin)},
		{"POST /cache/unpin", keyed, s.withBody(s.unpin)},
		{"POST /cache/clear", keyed, s.withBody(s.clear)},

		{"GET /cluster", polled, s.showCluster},
		{"GET /metrics", polled, s.metrics.serve},
		{"GET /health", public, s.health},
		{"GET /ready", public, s.ready},
		{"GET /{$}", public, servePage},
		{"GET /static/{file}", public, servePage},
	} {
		method, path, _ := strings.Cut(route.pattern, " ")
		mux.Handle(route.pattern, s.serve(path, route.access, route.handler))
		methods[path] = append(methods[path], method)
		if len(methods[path]) > 1 {
			continue
		}
		mux.Handle(path, s.serve(path, route.access, func(x *exchange) error {
			allowed := strings.Join(methods[path], ", ")
			x.Header().Set("Allow", allowed)
			return &statusError{http.StatusMethodNotAllowed, "method_not_allowed", "this route takes " + allowed}
		}))
	}
	mux.Handle("/", s.serve("unknown", keyed, func(*exchange) error { return errNoRoute }))
	return mux
}

var errNoRoute = &statusError{http.StatusNotFound, "unknown_url", "there is no such route; OpenAI's are under /v1"}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(requestIDHeader, requestID(r))
	if s.inCluster() {
		w.Header().Set(nodeHeader, s.cluster.Name())
	}
	s.mux.ServeHTTP(w, r)
}

var healthy = map[string]string{"status": "ok"}

func (s *Server) health(x *exchange) error {
	for _, m := range s.models {
		switch err := m.Health(x.ctx); {
		case x.ctx.Err() != nil:
			return x.ctx.Err()
		case err != nil && m.Model == s.own:
			return &statusError{http.StatusServiceUnavailable, unavailable, err.Error()}
		case err != nil: // The route is public, so it does not name the model.
			return &statusError{http.StatusServiceUnavailable, unavailable, fmt.Sprintf("%s: %v", m.Task(), err)}
		}
	}
	return x.answer(healthy)
}

func (s *Server) ready(x *exchange) error {
	if s.inFlight.draining() {
		return errShutdown
	}
	return s.health(x)
}

func servePage(x *exchange) error {
	file := x.request.PathValue("file")
	if file == "" {
		file = "index.html"
	}
	content, err := fs.ReadFile(page.Files, file)
	if err != nil {
		return errNoRoute
	}
	// Package mime would use the system's table, which on Windows may be wrong for scripts.
	types := map[string]string{"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
	x.Header().Set("Content-Type", types[file[strings.LastIndexByte(file, '.')+1:]]+"; charset=utf-8")
	x.Header().Set("Content-Security-Policy",
		"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "+
			"connect-src 'self'; frame-ancestors 'none'")
	_, err = x.Write(content)
	return err
}
