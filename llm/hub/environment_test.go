package hub

import (
	"net/http"
	"net/http/httptest"
	"os/user"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func requireEnvironment(t *testing.T) environment {
	t.Helper()
	env, err := readEnvironment()
	require.NoError(t, err)
	return env
}

func TestEachCacheVariableOverridesTheLast(t *testing.T) {
	home := isolateEnvironment(t)
	for _, step := range []struct{ variable, value, want string }{
		{"HF_HOME", "", ".cache/huggingface/hub"},
		{"XDG_CACHE_HOME", filepath.Join(home, "xdg"), "xdg/huggingface/hub"},
		{"HF_HOME", "~/hf", "hf/hub"},
		{"HF_HUB_CACHE", filepath.Join(home, "models"), "models"},
	} {
		t.Setenv(step.variable, step.value)
		assert.Equal(t, filepath.Join(home, step.want), requireEnvironment(t).cacheDir)
	}
}

// The wanted paths are huggingface_hub's.
func TestPathsAreExpanded(t *testing.T) {
	home := isolateEnvironment(t)
	t.Setenv("EMPTY", "")
	t.Setenv("A", "a")
	account, err := user.Current()
	require.NoError(t, err)
	for value, want := range map[string]string{
		"$HOME/hf":                home + "/hf",
		"${HOME}/hf":              home + "/hf",
		"/m/$UNSET/${UNSET}/$/${": "/m/$UNSET/${UNSET}/$/${",
		"/m/$EMPTY/x":             "/m/x",
		"/m/$A$A-${A}b/$Ab":       "/m/aa-ab/$Ab",
		"~no-such-user/hf":        "~no-such-user/hf",
	} {
		t.Setenv("HF_HOME", value)
		assert.Equal(t, filepath.Join(want, "hub"), requireEnvironment(t).cacheDir)
	}
	if runtime.GOOS != "windows" { // There a user's name has a backslash.
		t.Setenv("HF_HUB_CACHE", "~"+account.Username+"/$A")
		assert.Equal(t, account.HomeDir+"/a", requireEnvironment(t).cacheDir)
		t.Setenv("HOME", "")
		t.Setenv("HF_HUB_CACHE", "~/hf")
		assert.Equal(t, account.HomeDir+"/hf", requireEnvironment(t).cacheDir)
	}
}

func TestHubOfflineOverridesTransformersOffline(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	t.Setenv("TRANSFORMERS_OFFLINE", "1")
	h.assertRefuses("", "TRANSFORMERS_OFFLINE is set")
	assert.Empty(t, h.takeCalls())
	t.Setenv("HF_HUB_OFFLINE", "0")
	h.requireFetches(modelFiles())
}

func TestEachProxyVariableOverridesTheLast(t *testing.T) {
	isolateEnvironment(t)
	for _, step := range []struct{ variable, value, want string }{
		{"ALL_PROXY", "socks5://all.test:1080", "socks5://all.test:1080"},
		{"HTTPS_PROXY", "http://secure.test", "http://secure.test"},
		{"NO_PROXY", "hub.test", ""},
	} {
		t.Setenv(step.variable, step.value)
		request := httptest.NewRequest(http.MethodGet, "https://hub.test", nil)
		proxy, err := newClient(requireEnvironment(t), modelName, nil).transport.Proxy(request)
		require.NoError(t, err)
		assert.Equal(t, step.want, proxy.Redacted())
	}
}

func TestTokenSources(t *testing.T) {
	home := isolateEnvironment(t)
	assert.Empty(t, requireEnvironment(t).token)

	writeFile(t, filepath.Join(home, ".cache", "huggingface", "token"), "saved\r\n")
	assert.Equal(t, "saved", requireEnvironment(t).token)

	writeFile(t, filepath.Join(home, "other"), "elsewhere")
	t.Setenv("HF_TOKEN_PATH", "~/other")
	assert.Equal(t, "elsewhere", requireEnvironment(t).token)

	t.Setenv("HF_TOKEN", "given")
	assert.Equal(t, "given", requireEnvironment(t).token)
}

func TestTimeouts(t *testing.T) {
	isolateEnvironment(t)
	for value, want := range map[string]time.Duration{
		"": defaultTimeout, "0": defaultTimeout, "2.5": 2500 * time.Millisecond,
		"1500000000": maxTimeout, "99999999999999999999": maxTimeout,
	} {
		t.Setenv("HF_HUB_ETAG_TIMEOUT", value)
		assert.Equal(t, want, requireEnvironment(t).metadataTimeout, value)
	}
}

func TestBadVariablesAreNamed(t *testing.T) {
	for _, bad := range []struct{ variable, value string }{
		{"HF_HUB_ETAG_TIMEOUT", "soon"},
		{"HF_HUB_ETAG_TIMEOUT", "NaN"},
		{"HF_HUB_DOWNLOAD_TIMEOUT", "-1"},
		{"HF_ENDPOINT", "hub.test"},
		{"HF_ENDPOINT", "ftp://hub.test"},
	} {
		isolateEnvironment(t)
		t.Setenv(bad.variable, bad.value)
		_, err := readEnvironment()
		assert.ErrorContains(t, err, bad.variable)
	}
}
