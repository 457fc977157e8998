package server

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

func TestADumpBeyondTheBudgetIsRefusedToItsTenantAlone(t *testing.T) {
	model, err := llm.Open(t.Context(), llm.Config{Model: "../testdata/llama", BlockSize: 4, CacheBlocks: 200})
	require.NoError(t, err)
	defer func() { require.NoError(t, model.Close()) }()
	s, err := New(model, Options{Keys: []Key{{Name: "large", Secret: "large"}, {Name: "small", Secret: "small"}}})
	require.NoError(t, err)
	s.budget.replies = newStage("replies", 256<<10, time.Minute)
	for tenant, tokens := range map[string]int{"large": 500, "small": 8} {
		_, err := model.Generate(t.Context(), llm.Request{Tokens: make([]int32, tokens), MaxTokens: 1, Tenant: tenant})
		require.NoError(t, err)
	}

	status := func(tenant, path string) int {
		request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
		request.Host = "localhost"
		request.Header.Set("Authorization", "Bearer "+tenant)
		s.ServeHTTP(reply, request)
		return reply.Code
	}
	require.Equal(t, http.StatusRequestEntityTooLarge, status("large", "/cache"))
	require.Equal(t, http.StatusOK, status("large", "/cache/live"))
	require.Equal(t, http.StatusOK, status("small", "/cache"))
	require.Zero(t, s.budget.replies.usedBytes())
}
