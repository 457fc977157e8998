//go:build unix

package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// load is a request that several clients send at once, to an engine that runs up to `sequences` of them.
type load struct {
	path, body         string
	clients, sequences int
}

// BenchmarkScale reports the processor time for each unit of a job, at a usual size and at ten times that.
func BenchmarkScale(b *testing.B) {
	const complete, hello = "/v1/completions", `"messages": [{"role": "user", "content": "the page"}]`
	answer := func(tokens int, fields string) string {
		return fmt.Sprintf(`{"prompt": "the page", "ignore_eos": true, "max_tokens": %d%s}`, tokens, fields)
	}
	for _, c := range []struct {
		name  string
		usual int
		of    func(n int) load
	}{
		{"queued", 256, func(n int) load { return load{complete, answer(8, ""), n, 4} }},
		{"running", 64, func(n int) load { return load{complete, answer(32, ""), n, n} }},
		{"samples", 64, func(n int) load { return load{complete, answer(32, fmt.Sprint(`, "n": `, n)), 1, n} }},
		{"answer", 1000, func(n int) load {
			return load{complete, answer(n, `, "stream": true, "presence_penalty": 1`), 1, 1}
		}},
		{"stops", 6, func(n int) load {
			return load{complete, answer(500, `, "stop": `+many(`"the end of it"`, n)), 1, 1}
		}},
		{"messages", 100, func(n int) load {
			return load{"/tokenize", `{"messages": ` + many(`{"role": "user", "content": "the page"}`, n) + `}`, 1, 1}
		}},
		{"tools", 50, func(n int) load {
			tools := many(`{"function": {"name": "f", "parameters": {"type": "object"}}}`, n)
			return load{"/tokenize", `{` + hello + `, "tools": ` + tools + `}`, 1, 1}
		}},
		{"detokenize", 100_000, func(n int) load {
			return load{"/detokenize", `{"tokens": [` + strings.Repeat("9,", n/2) + many("0", n/2)[1:] + `}`, 1, 1}
		}},
	} {
		for _, n := range []int{c.usual, 10 * c.usual} {
			b.Run(fmt.Sprint(c.name, "=", n), func(b *testing.B) {
				l, config := c.of(n), withTools(b)
				config.CacheMemory = 256 << 20
				config.MaxQueue = l.clients
				config.MaxSequences = l.sequences
				config.MaxBatchTokens = 1024
				config.ContextShift = true
				took := runLoad(b, config, l)
				b.ReportMetric(float64(took.Nanoseconds())/1e3/float64(b.N*n), "cpu-µs/unit")
			})
		}
	}
}

func runLoad(b *testing.B, config llm.Config, l load) time.Duration {
	handler, _ := handlerFor(b, config, server.Options{})
	before := cpuTime(b)
	for b.Loop() {
		var clients sync.WaitGroup
		for range l.clients {
			clients.Go(func() { assert.Equal(b, http.StatusOK, record(b.Context(), handler, l.path, l.body).Code) })
		}
		clients.Wait()
	}
	return cpuTime(b) - before
}
