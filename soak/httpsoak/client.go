package httpsoak

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The names of the server's keys.
const (
	noisyTenant = "noisy" // floods
	rivalTenant = "rival" // floods too
	quietTenant = "quiet" // probes
	adminTenant = "ops"   // reads /metrics, which shows other keys only their own tokens
)

var tenants = []string{noisyTenant, rivalTenant, quietTenant}

const (
	chatRoute       = "/v1/chat/completions"
	responseRoute   = "/v1/responses"
	messageRoute    = "/v1/messages"
	completionRoute = "/v1/completions"
)

// object is a JSON object.
type object = map[string]any

// request is a POST, or a GET if it has no body. Many may share a body.
type request struct {
	tenant, route string
	body          []byte
}

func post(tenant, route string, body object) request {
	text, _ := json.Marshal(body) // The soak's values always marshal.
	return request{tenant, route, text}
}

func get(route string) request { return request{tenant: quietTenant, route: route} }

func userSays(text string) []object { return []object{{"role": "user", "content": text}} }

// client calls one server.
type client struct {
	address string
	secret  string // the suffix of every API key
	timeout time.Duration
	http    *http.Client
}

func newClient(secret string, timeout time.Duration) client {
	// The server may close an idle connection at any time, which would fail the request that reuses it.
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	return client{secret: secret, timeout: timeout, http: &http.Client{Transport: transport}}
}

func (c *client) keyOf(tenant string) string { return tenant + "-" + c.secret }

// send copies the reply to a request into a writer, and returns its status.
func (c *client) send(ctx context.Context, r request, reply io.Writer) (status int, err error) {
	method := http.MethodPost
	if r.body == nil {
		method = http.MethodGet
	}
	out, err := http.NewRequestWithContext(ctx, method, "http://"+c.address+r.route, bytes.NewReader(r.body))
	if err != nil {
		return 0, err
	}
	out.Header.Set("Authorization", "Bearer "+c.keyOf(r.tenant))
	out.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(out)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(reply, response.Body)
	return response.StatusCode, err
}

// call returns the reply to a request, which must come in time.
func (c *client) call(ctx context.Context, r request) (status int, reply []byte, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("no reply within %v", c.timeout))
	defer cancel()
	var text bytes.Buffer
	status, err = c.send(ctx, r, &text)
	return status, text.Bytes(), err
}

// expect returns the reply to a request, which must have a status.
func (c *client) expect(ctx context.Context, r request, want int) ([]byte, error) {
	status, reply, err := c.call(ctx, r)
	if err == nil && status != want {
		err = fmt.Errorf("%s answered %d, not %d: %.300s", r.route, status, want, reply)
	}
	return reply, err
}

// head returns a POST's first line and headers, without the empty line that ends them.
func (c *client) head(tenant, route string, bodyBytes int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n", route, c.address, c.keyOf(tenant), bodyBytes)
}

// dial returns a connection that is closed when the context ends.
func (c *client) dial(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.address)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

// metrics returns the server's metrics, by name with labels.
func (c *client) metrics(ctx context.Context) (map[string]float64, error) {
	text, err := c.expect(ctx, request{tenant: adminTenant, route: "/metrics"}, http.StatusOK)
	values := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			values[line[:space]], _ = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		}
	}
	return values, err
}

// raise repeats an action until a metric has risen, which must happen in time.
func (c *client) raise(ctx context.Context, metric string, action func() error) error {
	before, err := c.metrics(ctx)
	if err != nil {
		return err
	}
	const leastTries = 10 // Under floods each takes long.
	deadline := time.Now().Add(c.timeout)
	for tries := 0; tries < leastTries || time.Now().Before(deadline); tries++ {
		if err := action(); err != nil {
			return err
		}
		now, err := c.metrics(ctx)
		if err != nil || now[metric] > before[metric] {
			return err
		}
	}
	return fmt.Errorf("%s stayed at %v for %v", metric, before[metric], c.timeout)
}

// pause sleeps, unless the context ends first.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
