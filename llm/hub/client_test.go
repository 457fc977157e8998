package hub

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTokenDoesNotFollowRedirects(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	t.Setenv("HF_TOKEN", "secret")
	h.requireFetches(modelFiles())
	seenByStorage := map[bool][]string{}
	for _, c := range h.takeCalls() {
		seenByStorage[c.storage] = append(seenByStorage[c.storage], c.authorization)
	}
	assert.Equal(t, []string{""}, seenByStorage[true])
	assert.Subset(t, []string{"Bearer secret"}, seenByStorage[false])
}

func TestNoImplicitTokenIsSent(t *testing.T) {
	for _, source := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"} {
		h := newFakeHub(t, modelFiles())
		saved := filepath.Join(t.TempDir(), "token")
		writeFile(t, saved, "secret")
		t.Setenv(source, saved)
		t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes")
		h.requireFetches(modelFiles())
		for _, c := range h.takeCalls() {
			require.Empty(t, c.authorization, source)
		}

		h.setOverride(func(_ call, w http.ResponseWriter, _ *http.Request) bool {
			refuse(w, http.StatusUnauthorized, "GatedRepo")
			return true
		})
		h.assertRefuses("@v1", "no token was sent, since HF_HUB_DISABLE_IMPLICIT_TOKEN is set")
	}
}

func TestTheHubsOwnMessageIsShown(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	h.serveWeights(1, answerBusy(403, map[string]string{"X-Error-Message": "Access to this resource is disabled."}))
	h.assertRefuses("", `403 Forbidden ("Access to this resource is disabled.")`)
}

// A recorder stands in for the network.
type recorder struct{ authorization string }

func (r *recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	r.authorization = req.Header.Get("Authorization")
	return &http.Response{Body: http.NoBody}, nil
}

func TestTokenGoesToTheEndpointOnly(t *testing.T) {
	for address, want := range map[string]string{
		"https://hub.test/a":       "Bearer secret",
		"https://HUB.test/a":       "Bearer secret",
		"https://cdn.hub.test/a":   "",
		"https://hub.test.other/a": "",
		"https://hub.test:8443/a":  "",
		"http://hub.test/a":        "",
	} {
		var sent recorder
		a := authorizer{&url.URL{Scheme: "https", Host: "hub.test"}, "secret", &sent}
		resp, err := a.RoundTrip(httptest.NewRequest(http.MethodGet, address, nil))
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, want, sent.authorization, address)
	}
}

func TestRefusalsGiveAdvice(t *testing.T) {
	for _, test := range []struct {
		status      int
		code, token string
		want        string
		requests    int
	}{
		{http.StatusUnauthorized, "", "", "does not exist or is private", 1},
		{http.StatusUnauthorized, "", "secret", "token (HF_TOKEN or the saved one) is valid", 1},
		{http.StatusUnauthorized, "GatedRepo", "", "accept its terms", 1},
		{http.StatusForbidden, "", "secret", "403 Forbidden: access is denied", 1},
		{http.StatusNotFound, "RepoNotFound", "secret", "404 Not Found: check the spelling", 1},
		{http.StatusServiceUnavailable, "", "", "503 Service Unavailable", maxAttempts},
	} {
		t.Run(test.want, func(t *testing.T) {
			h := newFakeHub(t, modelFiles())
			t.Setenv("HF_TOKEN", test.token)
			h.setOverride(func(_ call, w http.ResponseWriter, _ *http.Request) bool {
				refuse(w, test.status, test.code)
				return true
			})
			_, err := h.fetch()
			require.ErrorContains(t, err, test.want)
			assert.NotContains(t, err.Error(), "secret")
			assert.Len(t, h.takeCalls(), test.requests)
		})
	}
}

func TestAnswerForAnotherCommitIsRefused(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	h.push(secondCommit, firstCommit, modelFiles())
	_, err := Fetch(t.Context(), modelName+"@"+secondCommit, Options{})
	assert.ErrorContains(t, err, "when asked for "+secondCommit)
}
