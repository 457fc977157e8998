package hub

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func answerStatus(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func answerBody(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

// sendHalf promises all the weights, and sends half.
func sendHalf(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
	_, _ = io.WriteString(w, weights[:len(weights)/2])
	_ = http.NewResponseController(w).Flush()
}

func sendHalfAndStall(w http.ResponseWriter, r *http.Request) {
	sendHalf(w, r)
	<-r.Context().Done()
}

func (h *fakeHub) assertNoWeights() {
	h.t.Helper()
	assert.NoFileExists(h.t, h.cache.blob(lfsHash(weights)))
	assert.False(h.t, h.cache.snapshot(firstCommit).has(weightsFile))
}

func TestProgress(t *testing.T) {
	newFakeHub(t, modelFiles())
	var reports []string
	opts := Options{Files: []string{weightsFile}, Progress: func(file string, done, total int64) {
		reports = append(reports, fmt.Sprint(file, " ", done, total))
	}}
	for range 2 {
		_, err := Fetch(t.Context(), modelName, opts)
		require.NoError(t, err)
	}
	assert.Equal(t, "model.safetensors 0 10000", reports[0])
	assert.Equal(t, "model.safetensors 10000 10000", reports[len(reports)-1])
	assert.NotContains(t, reports[:len(reports)-1], "model.safetensors 10000 10000", "a cached file is not reported")
}

func TestTransferRecovers(t *testing.T) {
	half := weights[:len(weights)/2]
	for name, test := range map[string]struct {
		partial     string
		firstAnswer http.HandlerFunc
		wantRanges  []string
	}{
		"broken connection": {firstAnswer: sendHalf, wantRanges: []string{"", "bytes=5000-"}},
		"busy server":       {firstAnswer: answerStatus(http.StatusTooManyRequests), wantRanges: []string{"", ""}},
		"earlier half":      {partial: half, wantRanges: []string{"bytes=5000-"}},
		"earlier whole":     {partial: weights},
		"earlier garbage":   {partial: "garbage", wantRanges: []string{"bytes=7-", ""}},
		"earlier excess":    {partial: weights + "!", wantRanges: []string{""}},
		"range ignored":     {partial: half, firstAnswer: answerBody(weights), wantRanges: []string{"bytes=5000-"}},
		"range refused": {
			partial: half, firstAnswer: answerStatus(http.StatusRequestedRangeNotSatisfiable),
			wantRanges: []string{"bytes=5000-", ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t, modelFiles())
			partial := h.cache.blob(lfsHash(weights)) + partialSuffix
			writeFile(t, partial, test.partial)
			if test.firstAnswer != nil {
				h.serveWeights(1, test.firstAnswer)
			}
			h.requireFetches(modelFiles())
			assert.Equal(t, test.wantRanges, h.takeTransfers())
			assert.NoFileExists(t, partial)
		})
	}
}

func TestBadTransferLeavesNoFile(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"the download is corrupt":             answerBody(strings.Repeat("x", len(weights))),
		"more than the 10000 bytes":           answerBody(weights + "!"),
		"broke off after 5000 of 10000 bytes": sendHalf,
		"broke off after 4 of 10000 bytes":    answerBody("0123"),
	} {
		t.Run(want, func(t *testing.T) {
			h := newFakeHub(t, modelFiles())
			h.serveWeights(maxAttempts, answer)
			_, err := h.fetch()
			assert.ErrorContains(t, err, "fetch acme/tiny: model.safetensors: ")
			assert.ErrorContains(t, err, want)
			h.assertNoWeights()

			h.setOverride(nil)
			h.requireFetches(modelFiles())
		})
	}
}

func TestStallTimeout(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.02")
	h.serveWeights(maxAttempts, sendHalfAndStall)
	_, err := Fetch(t.Context(), modelName, Options{Files: []string{weightsFile}})
	assert.ErrorContains(t, err, "no data for 20ms (HF_HUB_DOWNLOAD_TIMEOUT)")
}

func TestCancelledTransferResumesLater(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "inf")
	h.serveWeights(1, sendHalfAndStall)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Fetch(ctx, modelName, Options{Progress: func(_ string, done, _ int64) {
		if done == int64(len(weights)/2) {
			cancel()
		}
	}})
	require.ErrorIs(t, err, context.Canceled)
	h.assertNoWeights()

	h.requireFetches(modelFiles())
	assert.Equal(t, []string{"", "bytes=5000-"}, h.takeTransfers())
}
