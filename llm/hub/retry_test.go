package hub

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func atOnce(time.Duration) <-chan time.Time { return time.After(0) }

// recordPauses collects the pauses between attempts, and skips them.
func recordPauses(t *testing.T) *[]time.Duration {
	pauses := new([]time.Duration)
	after = func(pause time.Duration) <-chan time.Time {
		*pauses = append(*pauses, pause)
		return atOnce(pause)
	}
	t.Cleanup(func() { after = atOnce })
	return pauses
}

func answerBusy(status int, headers map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for key, value := range headers {
			w.Header().Set(key, value)
		}
		w.WriteHeader(status)
	}
}

func TestTheServerSetsThePause(t *testing.T) {
	const date, later = "Mon, 05 Jan 2026 10:00:00 GMT", "Mon, 05 Jan 2026 10:00:40 GMT"
	for name, test := range map[string]struct {
		status  int
		headers map[string]string
		want    time.Duration // Like huggingface_hub, we add a second.
	}{
		"seconds":       {429, map[string]string{"Retry-After": "30"}, 31 * time.Second},
		"unavailable":   {503, map[string]string{"Retry-After": "30"}, 31 * time.Second},
		"date":          {429, map[string]string{"Retry-After": later, "Date": date}, 41 * time.Second},
		"past date":     {429, map[string]string{"Retry-After": date, "Date": later}, firstPause},
		"garbage":       {429, map[string]string{"Retry-After": "soon"}, firstPause},
		"quota used up": {429, map[string]string{"RateLimit": `"api";r=0;t=55`, "Retry-After": "3"}, 56 * time.Second},
		"quota left":    {429, map[string]string{"RateLimit": `"api";r=10;t=55`}, firstPause},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t, modelFiles())
			pauses := recordPauses(t)
			h.serveWeights(1, answerBusy(test.status, test.headers))
			var log bytes.Buffer
			_, err := Fetch(t.Context(), modelName, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			require.NoError(t, err)
			assert.Equal(t, []time.Duration{test.want}, *pauses)
			assert.Equal(t, test.want > firstPause, strings.Contains(log.String(), "wait="+test.want.String()))
		})
	}
}

func TestAVeryLongPauseIsAnError(t *testing.T) {
	for _, seconds := range []string{"3600", "99999999999999999999999"} {
		h := newFakeHub(t, modelFiles())
		pauses := recordPauses(t)
		h.serveWeights(1, answerBusy(429, map[string]string{"Retry-After": seconds}))
		_, err := h.fetch()
		assert.ErrorContains(t, err, "429 Too Many Requests: try again in ")
		assert.Empty(t, *pauses)
	}
}

func TestACachedCopyDoesNotWaitForABusyHub(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	pauses := recordPauses(t)
	h.requireFetches(modelFiles())
	h.setOverride(func(_ call, w http.ResponseWriter, r *http.Request) bool {
		answerBusy(429, map[string]string{"Retry-After": "30"})(w, r)
		return true
	})
	h.requireFetches(modelFiles())
	assert.Empty(t, *pauses)
}

// sendPiece answers a request for the rest of content with its next 500 bytes, and breaks off.
func sendPiece(content string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		from := 0
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(content)-1, len(content)))
		w.WriteHeader(http.StatusPartialContent)
		_, _ = io.WriteString(w, content[from:from+500])
	}
}

func TestProgressResetsTheAttempts(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	h.serveWeights(100, sendPiece(weights))
	h.requireFetches(modelFiles())
	assert.Len(t, h.takeTransfers(), 20)
}

func TestTransfersThatGetNowhereEnd(t *testing.T) {
	for want, test := range map[string]struct {
		answer   http.HandlerFunc
		requests int
	}{
		"broke off":               {sendHalf, maxAttempts}, // It ignores the range, and starts again each time.
		"the download is corrupt": {sendPiece(strings.Repeat("x", len(weights))), 40},
	} {
		h := newFakeHub(t, modelFiles())
		h.serveWeights(100, test.answer)
		_, err := h.fetch()
		assert.ErrorContains(t, err, want)
		assert.Len(t, h.takeTransfers(), test.requests)
	}
}
