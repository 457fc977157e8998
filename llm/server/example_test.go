package server_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func ExampleServer() {
	model, err := llm.Open(context.Background(), llm.Config{Model: "../testdata/llama"})
	if err != nil {
		log.Fatal(err)
	}
	handler, err := server.New(model, server.Options{APIKey: "secret"})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/llm/", http.StripPrefix("/llm", handler))

	recorder := httptest.NewRecorder()
	mux.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/llm/health", nil))
	fmt.Print(recorder.Body)
	if err := model.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: {"status":"ok"}
}
