//go:build unix

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/cluster"
	"github.com/quire/quire/soak/child"
	tinymodel "github.com/quire/quire/soak/tiny"
)

type object = map[string]any

// nodes starts servers in processes of their own, on a tiny model with a long context.
type nodes struct {
	t   *testing.T
	dir string
	hub string
}

func newNodes(t *testing.T) *nodes {
	c := &nodes{t: t, dir: t.TempDir()}
	require.NoError(t, tinymodel.Write(filepath.Join(c.dir, "model"), tinymodel.Weights()))
	return c
}

type node struct {
	*child.Server
	t    *testing.T
	name string
	key  string // for the API
}

// alone starts a server in no cluster.
func (c *nodes) alone(flags ...string) *node {
	c.t.Helper()
	flags = append([]string{
		"--model=" + filepath.Join(c.dir, "model"), "--name=tiny", "--workers=1", "--cache-memory=64MiB",
	}, flags...)
	s, err := child.Start(c.t.Context(), os.Args[0], 1<<30, flags...)
	require.NoError(c.t, err)
	c.t.Cleanup(func() {
		s.Close()
		if c.t.Failed() {
			c.t.Logf("%v:\n%s", flags, s.Notes())
		}
	})
	return &node{Server: s, t: c.t}
}

// start starts a node that joins the first, unless its flags say otherwise.
func (c *nodes) start(name string, flags ...string) *node {
	c.t.Helper()
	if c.hub == "" {
		flags = append([]string{"--cluster=127.0.0.1:0"}, flags...)
	} else if !strings.Contains(strings.Join(flags, " "), "--join") {
		flags = append(flags, "--join="+c.hub)
	}
	n := c.alone(append(flags, "--node-name="+name, "--cluster-key="+filepath.Join(c.dir, "key"))...)
	n.name = name
	if c.hub == "" {
		c.hub = n.Hub
	}
	return n
}

// front starts a node that lacks the model, and so forwards every request for it.
func (c *nodes) front(flags ...string) *node {
	return c.start("front", append(flags, "--model=../../llm/testdata/gemma3", "--name=gemma")...)
}

// as returns the node for the holder of an API key.
func (n *node) as(key string) *node {
	return &node{n.Server, n.t, n.name, key}
}

// open sends a request, by POST if it has a body. The path may begin with another method.
func (n *node) open(path string, body object) *http.Response {
	n.t.Helper()
	method, text := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		text, _ = json.Marshal(body)
	}
	if other, rest, found := strings.Cut(path, " "); found {
		method, path = other, rest
	}
	request, err := http.NewRequestWithContext(n.t.Context(), method, "http://"+n.Address+path, bytes.NewReader(text))
	require.NoError(n.t, err)
	request.Header.Set("X-Api-Key", n.key)
	response, err := http.DefaultClient.Do(request)
	require.NoError(n.t, err)
	return response
}

type reply struct {
	status     int
	node, text string
}

func (n *node) call(path string, body object) reply {
	n.t.Helper()
	return n.finish(n.open(path, body), nil) //nolint:bodyclose // finish does.
}

// finish reads a reply to its end. It calls begun, unless that is nil, after the first line.
func (n *node) finish(response *http.Response, begun func(node string)) reply {
	n.t.Helper()
	r := reply{status: response.StatusCode, node: response.Header.Get("X-Quire-Node")}
	lines := bufio.NewReader(response.Body)
	r.text, _ = lines.ReadString('\n')
	if begun != nil {
		begun(r.node)
	}
	rest, err := io.ReadAll(lines)
	require.NoError(n.t, err)
	require.NoError(n.t, response.Body.Close())
	r.text += string(rest)
	return r
}

// stream calls begun once a streamed request has had its first event.
func (n *node) stream(path string, body object, begun func(node string)) reply {
	n.t.Helper()
	return n.finish(n.open(path, body), begun) //nolint:bodyclose // finish does.
}

func (n *node) ok(path string, body object) reply {
	n.t.Helper()
	r := n.call(path, body)
	require.Equal(n.t, http.StatusOK, r.status, r.text)
	return r
}

// field returns the first number or string of some name in a reply.
func (r reply) field(name string) string {
	match := regexp.MustCompile(`"` + name + `":"?([^",}]*)`).FindStringSubmatch(r.text)
	if match == nil {
		return ""
	}
	return match[1]
}

func (r reply) cached() int {
	tokens, _ := strconv.Atoi(r.field("cached_tokens"))
	return tokens
}

var (
	incidental = regexp.MustCompile(`(cmpl-|resp_|msg_|rerank-)[A-Z2-7]{20,}|,"usage":\{"prompt_tokens[^}]*\}\}|` +
		`"(created|created_at|completed_at|cached_tokens|\w*input_tokens)":\d+`)
	choiceIndex = regexp.MustCompile(`"choices":\[\{"index":\d+`)
)

// events returns a reply without ids, times and usage, with the events of each choice together.
func (r reply) events() []string {
	events := strings.Split(incidental.ReplaceAllString(r.text, ""), "\n\n")
	byChoice := map[string][]string{}
	for _, event := range events {
		choice := choiceIndex.FindString(event)
		byChoice[choice] = append(byChoice[choice], event)
	}
	events = nil
	for _, choice := range slices.Sorted(maps.Keys(byChoice)) {
		events = append(events, byChoice[choice]...)
	}
	return events
}

func requireSame(t *testing.T, want, got reply) {
	t.Helper()
	require.Equal(t, want.status, got.status, got.text)
	a, b := want.events(), got.events()
	for i := range min(len(a), len(b)) {
		require.Equal(t, a[i], b[i], "event %d", i)
	}
	require.Equal(t, len(a), len(b))
}

func (n *node) metric(name string) float64 {
	n.t.Helper()
	line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`)
	match := line.FindStringSubmatch(n.ok("/metrics", nil).text)
	require.NotNil(n.t, match, name)
	value, err := strconv.ParseFloat(match[1], 64)
	require.NoError(n.t, err)
	return value
}

func (n *node) status() (status cluster.Status) {
	require.NoError(n.t, json.Unmarshal([]byte(n.ok("/cluster", nil).text), &status))
	return status
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		require.False(t, time.Now().After(deadline), "still waiting until %s", what)
	}
}

func (n *node) awaitPeers(count int) {
	n.t.Helper()
	await(n.t, fmt.Sprint(n.name, " sees ", count, " nodes"), func() bool { return len(n.status().Nodes) == count })
}

func (n *node) awaitIdle() {
	n.t.Helper()
	await(n.t, n.name+" is idle", func() bool {
		return n.metric("quire_sequences")+n.metric("quire_cluster_streams")+
			n.metric(`quire_request_memory_bytes{stage="replies"}`) == 0
	})
}

// tokens returns a prompt that shares nothing with those of other seeds.
func tokens(seed, count int) (ids []int32) {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	for range count {
		ids = append(ids, 3+random.Int32N(250))
	}
	return ids
}

func completion(prompt []int32, answer int) object {
	return object{"model": "tiny", "prompt": prompt, "max_tokens": answer, "seed": 1, "ignore_eos": true, "logprobs": 1}
}

func with(body, more object) object {
	body = maps.Clone(body)
	maps.Copy(body, more)
	return body
}

const (
	completions = "/v1/completions"
	chats       = "/v1/chat/completions"
)

// occupy keeps an endless answer running through the node until the test ends, or stop is called. Its
// client does not read, so it costs no time.
func (n *node) occupy(body object) (node string, stop func()) {
	response := n.open(completions, with(body, object{"stream": true, "max_tokens": 7000, "n": 4, "logprobs": 100}))
	require.Equal(n.t, http.StatusOK, response.StatusCode)
	stop = func() { _ = response.Body.Close() }
	n.t.Cleanup(stop)
	return response.Header.Get("X-Quire-Node"), stop
}

// fill makes a node that is still alone, and whose queue has one place, refuse all further requests.
func (n *node) fill() {
	request := with(completion(tokens(99, 5), 6000), object{"stream": true, "logprobs": 200})
	response := n.open(completions, request) //nolint:bodyclose // The cleanup does.
	n.t.Cleanup(func() { _ = response.Body.Close() })
	stalled := 0
	await(n.t, "its reader holds it up", func() bool {
		stalled = (stalled + 1) * int(n.metric("quire_queue_length"))
		return stalled > 20
	})
}

func (n *node) terminate() {
	n.t.Helper()
	require.NoError(n.t, n.Signal(syscall.SIGTERM))
	<-n.Exited()
	require.NoError(n.t, n.ExitErr())
}
