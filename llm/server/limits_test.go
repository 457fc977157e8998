package server_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/allocs"
	"github.com/quire/quire/llm/server"
)

func many(element string, n int) string {
	return "[" + strings.Repeat(element+",", n-1) + element + "]"
}

func TestRefusalsTakeLittleMoreMemoryThanTheBody(t *testing.T) {
	handler, _ := handlerFor(t, withTools(t), server.Options{})
	for _, c := range []struct{ path, field, value, message string }{
		{"/v1/completions", "prompt", many("0", 1<<20+1), "more than 1048576 values"},
		{"/v1/completions", "prompt", many("[]", 1<<17), "more than 131072 strings, lists and objects"},
		{"/v1/completions", "prompt", many(`"a"`, 100_000), "has 100000 prompts"},
		{"/v1/completions", "prompt", `["a", ` + many("null", 200_000)[1:], "must be a string, a list"},
		{"/v1/completions", "stop", many("0", 1<<19), "stop has more than 131072 values"},
		{"/v1/completions", "model", `"` + strings.Repeat("a", 1<<19) + `"`, "at most 4096"},
		{"/v1/chat/completions", "messages", many(`{"role":"user","content":""}`, 30_000), "more than 131072 strings"},
		{"/v1/chat/completions", "tools", many("0", 1<<19), "tools has more than 131072 values"},
	} {
		body := `{"` + c.field + `": ` + c.value + `}`
		var reply *httptest.ResponseRecorder
		allocated := allocs.Bytes(func() { reply = record(t.Context(), handler, c.path, body) })
		require.Contains(t, reply.Body.String(), c.message)
		require.Less(t, allocated, uint64(8*len(body)), c.message)
	}
}

func TestAListOfPromptsMayReachItsLimit(t *testing.T) {
	handler, _ := handlerFor(t, withTools(t), server.Options{MaxTokens: 1})
	for _, prompt := range []string{`"a"`, "[5, 6]"} {
		for count, status := range map[int]int{128: http.StatusOK, 129: http.StatusBadRequest} {
			body := `{"prompt": ` + many(prompt, count) + `}`
			require.Equal(t, status, record(t.Context(), handler, "/v1/completions", body).Code)
		}
	}
}

func TestABodyInAnotherEncodingIsNamedAsSuch(t *testing.T) {
	handler, _ := handlerFor(t, withTools(t), server.Options{})
	for _, body := range []string{"\xff\xfe{\x00}\x00", "{\x00}\x00", "{\"prompt\": \"caf\xe9\"}"} {
		require.Contains(t, record(t.Context(), handler, "/tokenize", body).Body.String(), "the body is not in UTF-8")
	}
}
