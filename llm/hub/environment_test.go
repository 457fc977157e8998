package hub

import (
	"path/filepath"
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
		"": defaultTimeout, "2.5": 2500 * time.Millisecond, "1500000000": maxTimeout, "99999999999999999999": maxTimeout,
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
