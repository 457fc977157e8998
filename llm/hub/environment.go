package hub

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
)

const (
	defaultEndpoint = "https://huggingface.co"
	defaultTimeout  = 10 * time.Second
	// maxTimeout is effectively unlimited, yet cannot overflow a Duration.
	maxTimeout = 365 * 24 * time.Hour
)

// An environment holds the settings listed in the package comment.
type environment struct {
	cacheDir        string
	endpoint        *url.URL
	token           string
	anonymous       bool   // HF_HUB_DISABLE_IMPLICIT_TOKEN
	offlineBy       string // the variable that forbids requests, or empty
	noSymlinks      bool
	proxy           func(*url.URL) (*url.URL, error)
	metadataTimeout time.Duration
	stallTimeout    time.Duration
}

func readEnvironment() (env environment, err error) {
	env.cacheDir = cmp.Or(pathVariable("HF_HUB_CACHE"), pathVariable("HUGGINGFACE_HUB_CACHE"), inHome("hub"))
	if env.cacheDir == "" {
		return env, errors.New("there is no home folder for the cache: set HF_HOME")
	}
	env.anonymous = isTrue("HF_HUB_DISABLE_IMPLICIT_TOKEN")
	if !env.anonymous {
		env.token = readToken()
	}
	env.offlineBy = readOffline()
	env.noSymlinks = isTrue("HF_HUB_DISABLE_SYMLINKS")
	env.proxy = readProxy()
	env.endpoint, err = readEndpoint()
	if err != nil {
		return env, err
	}
	env.metadataTimeout, err = timeoutVariable("HF_HUB_ETAG_TIMEOUT")
	if err != nil {
		return env, err
	}
	env.stallTimeout, err = timeoutVariable("HF_HUB_DOWNLOAD_TIMEOUT")
	return env, err
}

// inHome returns the path of name in HF_HOME, or "" if there is no such home.
func inHome(name string) string {
	if home := pathVariable("HF_HOME"); home != "" {
		return filepath.Join(home, name)
	}
	if caches := pathVariable("XDG_CACHE_HOME"); caches != "" {
		return filepath.Join(caches, "huggingface", name)
	}
	// Python uses ~/.cache on macOS and Windows too, unlike os.UserCacheDir.
	if user, err := homeOf(""); err == nil {
		return filepath.Join(user, ".cache", "huggingface", name)
	}
	return ""
}

func pathVariable(name string) string { return expandPath(os.Getenv(name)) }

func isTrue(name string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(os.Getenv(name)))
}

// readOffline returns the variable that forbids requests, if one does. The first that has a value decides.
func readOffline() string {
	name := "HF_HUB_OFFLINE"
	if os.Getenv(name) == "" {
		name = "TRANSFORMERS_OFFLINE"
	}
	if !isTrue(name) {
		return ""
	}
	return name
}

// readProxy returns the proxy function. It obeys Go's variables and, as Python does, ALL_PROXY.
func readProxy() func(*url.URL) (*url.URL, error) {
	config := httpproxy.FromEnvironment()
	all := cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	config.HTTPProxy, config.HTTPSProxy = cmp.Or(config.HTTPProxy, all), cmp.Or(config.HTTPSProxy, all)
	return config.ProxyFunc()
}

func readToken() string {
	if token := strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))); token != "" {
		return token
	}
	// Most users have no token file, and public models need none.
	saved, _ := os.ReadFile(cmp.Or(pathVariable("HF_TOKEN_PATH"), inHome("token")))
	return strings.TrimSpace(string(saved))
}

func readEndpoint() (*url.URL, error) {
	endpoint, err := url.Parse(strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), defaultEndpoint), "/"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		// The value is not quoted, since it may hold a password.
		return nil, fmt.Errorf("HF_ENDPOINT is not a URL like %s", defaultEndpoint)
	}
	return endpoint, nil
}

func timeoutVariable(name string) (time.Duration, error) {
	value := strings.TrimSpace(os.Getenv(name))
	if value == "" || value == "0" {
		return defaultTimeout, nil
	}
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxTimeout.Seconds()) * float64(time.Second)), nil
	}
	return 0, fmt.Errorf("%s is %q: want a positive number of seconds", name, value)
}
