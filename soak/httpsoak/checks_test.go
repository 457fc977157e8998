package httpsoak

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// These tests show that the checks can fail. Those of the command run them on the real server.

// roundOn returns a round whose server is a handler.
func roundOn(t *testing.T, handler http.HandlerFunc) *round {
	fake := httptest.NewServer(handler)
	t.Cleanup(fake.Close)
	c := newClient("secret", time.Minute)
	c.address = fake.Listener.Addr().String()
	return &round{
		soak:   &soak{vocabulary: 100, context: 100, events: events{counts: map[string]int{}}},
		server: &server{client: c}, random: rand.New(rand.NewPCG(1, 1)), probes: newProbes(),
	}
}

// drain reads a request's body. A reply before that may reset the connection while the client still writes.
func drain(request *http.Request) { _, _ = io.Copy(io.Discard, request.Body) }

func always(status int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		drain(request)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, text)
	}
}

func noWork(context.Context) error { return nil }

func TestAProbeFailsOnAnotherAnswer(t *testing.T) {
	var calls atomic.Int32
	r := roundOn(t, func(w http.ResponseWriter, request *http.Request) {
		drain(request)
		_, _ = fmt.Fprintf(w, `{"choices": [%d]}`, calls.Add(1))
	})
	require.NoError(t, r.check(t.Context(), r.probes[0], false))
	require.ErrorContains(t, r.underProbes(t.Context(), noWork), "but on the idle server")
}

func TestAProbeFailsOnARefusalOrAStall(t *testing.T) {
	r := roundOn(t, always(http.StatusTooManyRequests, ""))
	require.ErrorContains(t, r.underProbes(t.Context(), noWork), "answered 429")

	r = roundOn(t, func(_ http.ResponseWriter, request *http.Request) {
		drain(request)
		<-request.Context().Done()
	})
	r.server.timeout = time.Millisecond
	require.ErrorContains(t, r.underProbes(t.Context(), noWork), "no reply within")
}

func TestAProbeFailsOnIllHealth(t *testing.T) {
	r := roundOn(t, func(w http.ResponseWriter, request *http.Request) {
		drain(request)
		if request.URL.Path == "/health" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, `{"choices": [1]}`)
	})
	require.ErrorContains(t, r.underProbes(t.Context(), noWork), "/health answered 503")
}

func TestAFloodFailsOnAnErrorThatIsNoRefusal(t *testing.T) {
	chunks := strings.Repeat("data: {}\n\n", 9999)
	for _, c := range []struct {
		status int
		text   string
		passes bool
	}{
		{http.StatusOK, `{"choices": []}`, true},
		{http.StatusTooManyRequests, `{"error":{"code":"rate_limit_exceeded"}}`, true},
		{http.StatusBadRequest, `{"error":{"code":"invalid_value"}}`, false},
		{http.StatusServiceUnavailable, `{"error":{"code":"service_unavailable"}}`, false},
		{http.StatusBadGateway, "", false},
		{http.StatusOK, chunks + `data: {"error":{"code":"server_error"}}` + "\n\n", false},
	} {
		f := &flooder{round: roundOn(t, always(c.status, c.text))}
		err := f.send(t.Context(), f.post(chatRoute, object{}))
		require.Equal(t, c.passes, err == nil, "%d %.50s: %v", c.status, c.text, err)
	}
}

func TestAConfirmedGuessFails(t *testing.T) {
	for _, text := range []string{`{"usage": {"prompt_tokens_details": {"cached_tokens": 48}}}`, `{"matched": 48}`} {
		f := &flooder{round: roundOn(t, always(http.StatusOK, text))}
		require.ErrorContains(t, guesses(f)(t.Context(), 0, f.random), "confirmed a guess")
	}
}

func TestABrokenModelMustNotSeemToWork(t *testing.T) {
	r := roundOn(t, always(http.StatusOK, ""))
	require.ErrorContains(t, r.server.checkBroken(t.Context()), "/health answered 200")

	r = roundOn(t, func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	require.ErrorContains(t, r.server.checkBroken(t.Context()), "completions answered 200")
}

func TestWhatStaysAfterTheClientsIsALeak(t *testing.T) {
	idle := map[string]float64{}
	for _, metric := range loadMetrics {
		idle[metric] = 0
	}
	require.NoError(t, findLeak(nil, idle))
	require.ErrorContains(t, findLeak(nil, nil), "no metric")
	for _, metric := range loadMetrics {
		idle[metric] = spareGoroutines + 1
		require.ErrorContains(t, findLeak(nil, idle), metric)
		idle[metric] = 0
	}
}

func TestAMetricThatDoesNotRiseFails(t *testing.T) {
	r := roundOn(t, always(http.StatusOK, savedBytes+" 5\n"))
	r.server.timeout = 500 * time.Millisecond
	require.Error(t, r.server.raise(t.Context(), savedBytes, func() error { return nil }))
}
