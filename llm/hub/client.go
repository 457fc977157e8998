package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	connectTimeout = 15 * time.Second
	maxRedirects   = 10
)

// A client speaks to the hub about one repository.
type client struct {
	environment
	repo      string
	logger    *slog.Logger
	transport *http.Transport
}

func newClient(env environment, repo string, logger *slog.Logger) *client {
	return &client{environment: env, repo: repo, logger: logger, transport: &http.Transport{
		Proxy:               func(req *http.Request) (*url.URL, error) { return env.proxy(req.URL) },
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
	}}
}

func (c *client) close() { c.transport.CloseIdleConnections() }

func (c *client) host() string { return c.endpoint.Host }

// A fileInfo is what the hub says about a file. Commit and hash are safe as file names.
type fileInfo struct {
	name   string
	commit string // may be empty if the file does not exist
	exists bool
	hash   string // SHA-256 of a file in Git LFS, else its Git object id
	size   int64
}

// stat asks about a file at a revision. A missing file is no error.
func (c *client) stat(ctx context.Context, revision, file string, attempts int) (info fileInfo, err error) {
	err = c.askBriefly(ctx, attempts, func(ctx context.Context) error {
		resp, err := c.request(ctx, http.MethodHead, revision, file, "")
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		info, err = c.readInfo(resp, revision, file)
		return err
	})
	return info, err
}

// askBriefly retries a request for metadata, and limits each attempt to the metadata timeout.
func (c *client) askBriefly(ctx context.Context, attempts int, ask func(context.Context) error) error {
	return c.retry(ctx, attempts, func() error {
		timeout := fmt.Errorf("no answer within %v (HF_HUB_ETAG_TIMEOUT)", c.metadataTimeout)
		ctx, cancel := context.WithTimeoutCause(ctx, c.metadataTimeout, timeout)
		defer cancel()
		return ask(ctx)
	})
}

func (c *client) readInfo(resp *http.Response, revision, file string) (fileInfo, error) {
	info := fileInfo{name: file, commit: redirectedHeader(resp, "X-Repo-Commit")}
	if isMissingFile(resp) {
		if !commitPattern.MatchString(info.commit) {
			info.commit = ""
		}
		return info, nil
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return info, c.statusError(resp, revision)
	}
	if commitPattern.MatchString(revision) {
		info.commit = cmp.Or(info.commit, revision)
		if info.commit != revision {
			return info, fmt.Errorf("%s answered for commit %q when asked for %s", c.host(), info.commit, revision)
		}
	}
	if !commitPattern.MatchString(info.commit) {
		return info, fmt.Errorf("%s does not answer like a hub: the commit is %q", c.host(), info.commit)
	}
	etag := cmp.Or(redirectedHeader(resp, "X-Linked-Etag"), resp.Header.Get("ETag"))
	info.hash = strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)
	if !hashPattern.MatchString(info.hash) {
		return info, fmt.Errorf("%s gave no hash to check the file against: its ETag is %q", c.host(), etag)
	}
	length := cmp.Or(resp.Header.Get("X-Linked-Size"), resp.Header.Get("Content-Length"))
	size, err := strconv.ParseUint(length, 10, 62)
	if err != nil {
		return info, fmt.Errorf("%s gave %q as the file's size", c.host(), length)
	}
	info.size = int64(size)
	info.exists = true
	return info, nil
}

// request asks for a file, or for a range of its bytes, following redirects.
func (c *client) request(ctx context.Context, method, revision, file, byteRange string) (*http.Response, error) {
	path := (&url.URL{Path: "/" + file}).EscapedPath()
	address := fmt.Sprintf("%s/%s/resolve/%s%s", c.endpoint, c.repo, url.PathEscape(revision), path)
	return c.send(ctx, method, address, byteRange)
}

func (c *client) send(ctx context.Context, method, address, byteRange string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "quire")
	req.Header.Set("Accept-Encoding", "identity") // Sizes and offsets count the file's own bytes.
	if byteRange != "" {
		req.Header.Set("Range", byteRange)
	}
	sender := http.Client{Transport: authorizer{c.endpoint, c.token, c.transport}, CheckRedirect: checkRedirect}
	resp, err := sender.Do(req)
	if err != nil {
		return nil, transient{fmt.Errorf("cannot reach %s: %w", c.host(), networkCause(ctx, err))}
	}
	return resp, nil
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	// The hub describes a large file in its redirect to the file's storage.
	if next.Method == http.MethodHead && next.Response.Header.Get("X-Linked-Size") != "" {
		return http.ErrUseLastResponse
	}
	if len(via) > maxRedirects {
		return errors.New("too many redirects")
	}
	return nil
}

// redirectedHeader looks in a response, then in the redirects that led to it.
func redirectedHeader(resp *http.Response, key string) string {
	for ; resp != nil; resp = resp.Request.Response {
		if value := resp.Header.Get(key); value != "" {
			return value
		}
	}
	return ""
}

// An authorizer adds the token to each request that goes to the endpoint's own scheme, host and
// port. http.Client would also send it along redirects to subdomains and other ports.
type authorizer struct {
	endpoint *url.URL
	token    string
	next     http.RoundTripper
}

func (a authorizer) RoundTrip(req *http.Request) (*http.Response, error) {
	if a.token != "" && req.URL.Scheme == a.endpoint.Scheme && strings.EqualFold(req.URL.Host, a.endpoint.Host) {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+a.token)
	}
	return a.next.RoundTrip(req)
}
