// Package server serves a model over an OpenAI-compatible HTTP API.
package server

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"time"

	"github.com/quire/quire/llm"
)

// Handler answers GET /health and POST /v1/completions.
func Handler(model *llm.Model) http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, answer func(*llm.Model, *http.Request) (any, error)) {
		mux.HandleFunc(method+" "+path, func(w http.ResponseWriter, r *http.Request) {
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			if body, err := answer(model, r); err != nil {
				writeError(w, err)
			} else {
				writeJSON(w, http.StatusOK, body)
			}
		})
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", method)
			writeError(w, &statusError{http.StatusMethodNotAllowed, path + " takes " + method})
		})
	}
	route(http.MethodGet, "/health", health)
	route(http.MethodPost, "/v1/completions", complete)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, &statusError{http.StatusNotFound, "the routes are /health and /v1/completions"})
	})
	return mux
}

// Serve serves a model until the context ends, which cancels the requests that are running.
func Serve(ctx context.Context, listener net.Listener, model *llm.Model) error {
	server := &http.Server{
		Handler: Handler(model), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
	defer cancel()
	_ = server.Shutdown(grace) // Lets cancelled requests send their errors; Close ends the rest.
	return server.Close()
}

func health(model *llm.Model, r *http.Request) (any, error) {
	_, err := model.Stats(r.Context())
	return map[string]string{"status": "ok"}, err
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // Only a client that has left makes it fail.
}
