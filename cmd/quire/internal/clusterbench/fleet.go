package clusterbench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/quire/quire/soak/child"
)

const modelName = "measured"

// fleet is servers on this machine, with one worker each.
type fleet struct {
	executable, dir string
	flags           []string
	servers         []*child.Server
	hub             string
	http            *http.Client
}

// withFleet calls use with an empty fleet, and ends its servers afterwards.
func withFleet(executable string, use func(*fleet) error) (err error) {
	f := &fleet{executable: executable, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}}
	f.dir, err = os.MkdirTemp("", "quire-bench-")
	if err != nil {
		return err
	}
	err = use(f)
	f.http.CloseIdleConnections()
	for _, s := range f.servers {
		s.Close()
	}
	return errors.Join(err, os.RemoveAll(f.dir))
}

// start starts a server that is in no cluster.
func (f *fleet) start(ctx context.Context, flags ...string) (*child.Server, error) {
	flags = append(append([]string{"--workers=1", "--name=" + modelName}, f.flags...), flags...)
	s, err := child.Start(ctx, f.executable, 0, flags...)
	if err == nil {
		f.servers = append(f.servers, s)
	}
	return s, err
}

// join starts a node. The first is the hub.
func (f *fleet) join(ctx context.Context, name string, flags ...string) (*child.Server, error) {
	place := "--join=" + f.hub
	if f.hub == "" {
		place = "--cluster=127.0.0.1:0"
	}
	s, err := f.start(ctx, append(flags, place, "--node-name="+name, "--cluster-key="+filepath.Join(f.dir, "key"))...)
	if err == nil && f.hub == "" {
		f.hub = s.Hub
	}
	return s, err
}

func (f *fleet) exchange(ctx context.Context, s *child.Server, path string, body any) (*http.Response, error) {
	method, text := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		text, _ = json.Marshal(body) // It has only numbers and strings.
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.Address+path, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	response, err := f.http.Do(request)
	if err == nil && response.StatusCode != http.StatusOK {
		reply, _ := io.ReadAll(io.LimitReader(response.Body, 500)) // It is optional.
		return nil, errors.Join(fmt.Errorf("%s answers %s: %s", path, response.Status, reply), response.Body.Close())
	}
	return response, err
}

// answer is a streamed completion.
type answer struct {
	node     string
	arrivals []time.Duration // of its tokens, from the request
	cached   int
}

// complete streams a greedy answer of some tokens. It calls progress, unless that is nil, after each.
func (f *fleet) complete(
	ctx context.Context, s *child.Server, prompt []int32, tokens int, progress func(*answer),
) (a answer, err error) {
	started := time.Now()
	response, err := f.exchange(ctx, s, "/v1/completions", map[string]any{
		"model": modelName, "prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": true,
		"stream": true, "return_token_ids": true,
	})
	if err != nil {
		return a, err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	a.node = response.Header.Get("X-Quire-Node")
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		var chunk struct {
			Choices []struct{}
			Usage   struct {
				Details struct {
					Cached int `json:"cached_tokens"`
				} `json:"prompt_tokens_details"`
			}
		}
		data := bytes.TrimPrefix(lines.Bytes(), []byte("data:"))
		if err := json.Unmarshal(data, &chunk); err != nil || len(chunk.Choices) == 0 {
			continue
		}
		a.arrivals, a.cached = append(a.arrivals, time.Since(started)), chunk.Usage.Details.Cached
		if progress != nil {
			progress(&a)
		}
	}
	if len(a.arrivals) != tokens {
		return a, fmt.Errorf("a stream has ended after %d of its %d tokens", len(a.arrivals), tokens)
	}
	return a, nil
}

// metrics returns a server's figures that have no labels, by name.
func (f *fleet) metrics(ctx context.Context, s *child.Server) (map[string]float64, error) {
	response, err := f.exchange(ctx, s, "/metrics", nil)
	if err != nil {
		return nil, err
	}
	values := map[string]float64{}
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		name, value, _ := strings.Cut(lines.Text(), " ")
		values[strings.TrimPrefix(name, "quire_")], _ = strconv.ParseFloat(value, 64) // A comment gives 0.
	}
	return values, errors.Join(lines.Err(), response.Body.Close())
}
