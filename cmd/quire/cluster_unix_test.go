//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var greeting = []object{
	{"role": "system", "content": strings.Repeat("be brief and kind ", 60)}, {"role": "user", "content": "hello"},
}

func TestAnyNodeAnswersEveryRouteAsTheModelsServerWould(t *testing.T) {
	c := newNodes(t)
	const retrieval = "../../llm/testdata/retrieval/"
	flags := []string{
		"--embedding-model=" + retrieval + "bert", "--rerank-model=" + retrieval + "bert-reranker", "--top-k=7",
	}
	single, a, b, front := c.alone(flags...), c.start("a", flags...), c.start("b", flags...), c.front()
	chat := object{"model": "tiny", "messages": greeting, "max_tokens": 9, "seed": 0}
	for _, r := range []struct {
		path string
		body object
	}{
		{chats, with(chat, object{"n": 2, "logprobs": true, "top_logprobs": 3, "logit_bias": object{"hello": -100}})},
		{chats, with(chat, object{"stream": true, "enable_thinking": false, "guided_choice": []string{"yes", "no"}})},
		{completions, with(completion(tokens(1, 90), 5), object{"echo": true})},
		{completions, object{"model": "tiny", "prompt": []string{"one", "two"}, "temperature": 0, "stream": true}},
		{"/v1/responses", object{"model": "tiny", "input": "hello", "max_tokens": 7, "seed": 3, "top_logprobs": 1}},
		{"/v1/messages", with(chat, object{"messages": greeting[1:], "stream": true, "system": []object{
			{"type": "text", "text": greeting[0]["content"], "cache_control": object{"type": "ephemeral"}},
		}})},
		{"/v1/messages/count_tokens", object{"model": "tiny", "messages": greeting[1:]}},
		{"/v1/embeddings", object{"input": []string{"a b", "c"}}},
		{"/v1/rerank", object{"query": "a", "documents": []string{"a b", "c"}}},
		{"/tokenize", object{"model": "tiny", "prompt": "hello é", "return_token_strs": true}},
		{"/detokenize", object{"model": "tiny", "tokens": tokens(2, 9)}},
		{"/tokenizer_info?model=tiny", nil},
		{"/v1/models/tiny", nil},
		{"/cache/explain", object{"model": "tiny", "messages": greeting}},

		{chats, with(chat, object{"top_p": 7})},
		{chats, with(chat, object{"guided_regex": "("})},
		{completions, completion(tokens(3, 9000), 1)},
		{"/v1/embeddings", object{"input": strings.Repeat("a ", 2000)}},
	} {
		single.call(r.path, r.body) // It leaves the prompt in the cache, as the first call to the cluster does.
		want := single.call(r.path, r.body)
		for _, n := range []*node{a, b, front} {
			got := n.call(r.path, r.body)
			requireSame(t, want, got)
			assert.Contains(t, []string{"a", "b", n.name}, got.node, r.path)
			assert.Empty(t, want.node)
		}
	}
	for _, n := range []*node{a, b, front} {
		n.awaitIdle()
	}
}

func TestARequestGoesToItsPrefixAndAPopularOneSpreads(t *testing.T) {
	c := newNodes(t)
	all := []*node{c.start("a"), c.start("b"), c.start("c")}
	prompt := tokens(1, 3000)
	holder := all[0].ok(completions, completion(prompt, 1)).node
	for i, n := range all {
		r := n.ok(completions, completion(append(prompt[:2990:2990], tokens(2+i, 20)...), 1))
		require.Equal(t, holder, r.node)
		require.Equal(t, 2976, r.cached())
	}

	running := map[string]int{}
	for i := range 18 {
		node, _ := all[0].occupy(completion(append(prompt[:700:700], int32(i)), 1))
		running[node]++
	}
	require.Len(t, running, 3)
	for _, n := range all {
		require.LessOrEqual(t, running[n.name], 12, running)
		if n.name != holder {
			require.Positive(t, n.metric("quire_cluster_pulled_tokens_total"))
		}
	}
}

var contextSetting = regexp.MustCompile(`"max_position_embeddings": *\d+`)

func TestBlocksMoveFromMemoryAndFromAFolder(t *testing.T) {
	for _, model := range []string{"llama", "gemma3", "qwen3-next"} { // full attention, windows, and state
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			c := newNodes(t)
			dir := filepath.Join(c.dir, model)
			require.NoError(t, os.CopyFS(dir, os.DirFS("../../llm/testdata/"+model)))
			config, err := os.ReadFile(filepath.Join(dir, "config.json"))
			require.NoError(t, err)
			config = contextSetting.ReplaceAll(config, []byte(`"max_position_embeddings": 8192`))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
			flag, folder := "--model="+dir, "--cache-dir="+filepath.Join(c.dir, "folder")

			// The first prompt is only in a's folder, and the second only in its memory.
			requests := []object{completion(tokens(1, 1500), 8), completion(tokens(2, 1500), 8)}
			single := c.alone(flag, folder)
			want := []reply{single.ok(completions, requests[0])}
			single.terminate()
			a := c.start("a", flag, folder, "--max-queue=1", "--max-sequences=1")
			want = append(want, a.ok(completions, requests[1]))
			a.fill()

			b := c.start("b", flag)
			for i, request := range requests {
				r := b.ok(completions, request)
				requireSame(t, want[i], r)
				require.Equal(t, "b", r.node)
				require.GreaterOrEqual(t, r.cached(), 1472)
			}
			require.Less(t, b.metric("quire_computed_tokens_total"), 100.0)
			require.Equal(t, a.metric("quire_cluster_sent_bytes_total"), b.metric("quire_cluster_pulled_bytes_total"))
		})
	}
}

func TestNodesWithOtherBitsExchangeNoBlocks(t *testing.T) {
	c := newNodes(t)
	request := completion(tokens(1, 1500), 8)
	a := c.start("a", "--max-queue=1", "--max-sequences=1")
	a.ok(completions, request)
	a.fill()
	b := c.start("b", "--kv-type=q8")
	r := b.ok(completions, request)
	require.Equal(t, "b", r.node)
	require.Zero(t, r.cached())
	require.Zero(t, a.metric("quire_cluster_sent_bytes_total"))
}

func TestModelChoosesAmongSeveral(t *testing.T) {
	t.Parallel()
	c := newNodes(t)
	a := c.start("a")
	request := completion(tokens(1, 5), 3)
	require.Equal(t, "tiny", a.ok(completions, with(request, object{"model": "any"})).field("model"))
	front := c.front()
	await(t, "a knows the new model", func() bool { return strings.Contains(a.ok("/v1/models", nil).text, "gemma") })
	for _, n := range []*node{a, front} {
		require.Equal(t, 2, strings.Count(n.ok("/v1/models", nil).text, `"object":"model"`))
		require.Equal(t, "a", n.ok(completions, request).node)
		require.Equal(t, "front", n.ok(completions, with(request, object{"model": "gemma"})).node)
		require.Equal(t, n.name, n.ok(completions, with(request, object{"model": nil})).node)
		unknown := n.call(completions, with(request, object{"model": "any"}))
		require.Equal(t, http.StatusNotFound, unknown.status)
		require.Regexp(t, "model must be (tiny or gemma|gemma or tiny)", unknown.text)
	}

	front.Close()
	lost := a.call(completions, with(request, object{"model": "gemma"}))
	require.Equal(t, http.StatusServiceUnavailable, lost.status, "no other model may answer for it")
	require.Contains(t, lost.text, "no node that has the model gemma")
	require.NotContains(t, a.ok("/v1/models", nil).text, "gemma")
}

// tenantFlag writes the keys of two tenants and an admin, each of which is its name.
func (c *nodes) tenantFlag() string {
	path := filepath.Join(c.dir, "keys")
	require.NoError(c.t, os.WriteFile(path, []byte("shop shop\nbank bank\nops ops admin\n"), 0o600))
	return "--api-keys-file=" + path
}

func TestTenantsAndUsersHoldAcrossNodes(t *testing.T) {
	c := newNodes(t)
	keys := c.tenantFlag()
	a, b := c.start("a", keys), c.start("b", keys)
	request := completion(tokens(1, 2000), 1)
	a.as("shop").ok(completions, request)
	require.Equal(t, 1999, b.as("shop").ok(completions, request).cached())
	for _, other := range []struct {
		key  string
		more object
	}{{"bank", nil}, {"shop", object{"user": "someone"}}, {"shop", object{"cache_salt": "salt"}}} {
		require.Zero(t, b.as(other.key).ok(completions, with(request, other.more)).cached(), other)
	}
	require.Equal(t, http.StatusUnauthorized, b.call(completions, request).status)
	require.Equal(t, http.StatusForbidden, b.as("shop").call("/cluster", nil).status)

	pin := a.as("shop").ok("/cache/pin", object{"prompt": tokens(2, 500)})
	unpin := object{"id": pin.field("id")}
	for _, n := range []*node{a, b} {
		n.as("shop").ok("/cache/clear", object{})
		require.Equal(t, "500", n.as("shop").ok("/cache/explain", object{"prompt": tokens(2, 600)}).field("tokens"))
		require.Equal(t, "0", n.as("shop").ok("/cache/explain", request).field("tokens"))
		require.Equal(t, "1999", n.as("bank").ok("/cache/explain", request).field("tokens"))
	}
	elsewhere := map[string]*node{"a": b, "b": a}[pin.node]
	require.Equal(t, http.StatusNotFound, elsewhere.as("bank").call("/cache/unpin", unpin).status)
	require.Equal(t, "500", elsewhere.as("shop").ok("/cache/unpin", unpin).field("tokens"))
}

func TestANodeChargesOthersRequestsToItsOwnBudgetAndQueue(t *testing.T) {
	c := newNodes(t)
	keys := c.tenantFlag()
	a, front := c.start("a", keys, "--max-queue=4", "--max-sequences=4"), c.front(keys)
	var stops []func()
	for range 4 {
		_, stop := front.as("shop").occupy(completion(tokens(1, 5), 1))
		stops = append(stops, stop)
	}
	admin := a.as("ops")
	await(t, "all wait for their readers", func() bool { return admin.metric("quire_queue_length") == 4 })
	require.Positive(t, admin.metric(`quire_request_memory_bytes{stage="replies"}`))
	await(t, "the queue is full for the tenant that has filled it", func() bool {
		return front.as("shop").call(completions, completion(tokens(2, 5), 1)).status == http.StatusTooManyRequests
	})
	front.as("bank").ok(completions, completion(tokens(2, 5), 1))
	for _, stop := range stops {
		stop()
	}
	admin.awaitIdle()
}

func TestAConversationGoesOnThroughAnyNode(t *testing.T) {
	c := newNodes(t)
	keys := c.tenantFlag()
	single, all := c.alone(keys).as("shop"), []*node{c.start("a", keys), c.start("b", keys), c.front(keys)}
	var want, got reply
	for turn := range 4 {
		request := object{"model": "tiny", "input": fmt.Sprint("turn ", turn), "max_output_tokens": 9, "seed": 1}
		after := func(r reply) object {
			if turn == 0 {
				return request
			}
			return with(request, object{"previous_response_id": r.field("id")})
		}
		want, got = single.ok("/v1/responses", after(want)), all[turn%3].as("shop").ok("/v1/responses", after(got))
		requireSame(t, want, got)
	}

	path := "/v1/responses/" + got.field("id")
	next := object{"model": "tiny", "input": "more", "previous_response_id": got.field("id")}
	b := all[1].as("shop")
	require.Equal(t, got.text, b.ok(path, nil).text)
	require.Equal(t, http.StatusNotFound, b.as("bank").call(path, nil).status)
	require.Equal(t, "previous_response_not_found", b.as("bank").call("/v1/responses", next).field("code"))
	next["user"] = "another"
	require.Equal(t, "previous_response_not_found", b.call("/v1/responses", next).field("code"))
	b.ok("DELETE "+path, nil)
	require.Equal(t, http.StatusNotFound, all[0].as("shop").call(path, nil).status)
	require.Equal(t, http.StatusNotFound, b.call("/v1/responses/resp_*.>", nil).status)
}

func TestTheClusterCanBeWatched(t *testing.T) {
	c := newNodes(t)
	a, front := c.start("a"), c.front()
	for range 2 {
		front.ok(completions, completion(tokens(1, 100), 1))
	}
	key := "--cluster-key=" + filepath.Join(c.dir, "key")
	for _, args := range [][]string{{"http://" + front.Address + "/v1/"}, {"--join", a.Hub, key}} {
		got := quire(t, "", append([]string{"cluster", "status"}, args...)...)
		require.Zero(t, got.status, got.errOut)
		require.Regexp(t, `(?m)^a +hub +tiny +\w{6} +0 +0 +[\d,]+ +0% +2 +50% +0 B +0 B\nfront +up +gemma `, got.out)
		require.Contains(t, got.out, "2 nodes; 50% of 200 prompt tokens reused")
	}
	require.Contains(t, quire(t, "", "cluster", "status", c.alone().Address).errOut, "the server is in no cluster")

	front.occupy(completion(tokens(1, 100), 1))
	const labels = `{model_name="tiny"}`
	await(t, "the request waits for its reader", func() bool {
		return a.metric("vllm:num_requests_waiting"+labels) == 1 && a.metric("vllm:num_requests_running"+labels) == 0
	})
	require.InDelta(t, 0.5, a.metric("vllm:kv_cache_usage_perc"+labels), 0.4999)
	require.Equal(t, 1.0, a.metric(`vllm:cache_config_info{block_size="32",num_gpu_blocks="8192"}`))
}

// listening returns the addresses that a node listens on.
func (n *node) listening() (addresses []string) {
	process := fmt.Sprint("/proc/", n.PID())
	files, err := filepath.Glob(process + "/fd/*")
	require.NoError(n.t, err)
	own := map[string]bool{}
	for _, file := range files {
		target, _ := os.Readlink(file)
		own[target] = true
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(process + "/net/" + table)
		for line := range strings.Lines(string(text)) {
			const local, state, inode, listen = 1, 3, 9, "0A"
			if fields := strings.Fields(line); fields[state] == listen && own["socket:["+fields[inode]+"]"] {
				host, port, _ := strings.Cut(fields[local], ":")
				number, _ := strconv.ParseInt(port, 16, 0)
				host = strings.Replace(host, "0100007F", "127.0.0.1", 1)
				addresses = append(addresses, fmt.Sprint(host, ":", number))
			}
		}
	}
	return addresses
}

func forHubs(hub string) string {
	return fmt.Sprint("127.0.0.1:", netip.MustParseAddrPort(hub).Port()+1000)
}

func TestOnlyAHubListensAndOnlyWhereItIsTold(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	c := newNodes(t)
	single, hub, a := c.alone(), c.start("hub"), c.start("a")
	require.ElementsMatch(t, []string{hub.Address, hub.Hub, forHubs(hub.Hub)}, hub.listening())
	require.Equal(t, []string{a.Address}, a.listening())
	require.Equal(t, []string{single.Address}, single.listening())
}

func TestMistakesAboutAClusterAreNamedBeforeTheModelLoads(t *testing.T) {
	c := newNodes(t)
	hub := c.start("hub")
	key, other := "--cluster-key="+filepath.Join(c.dir, "key"), filepath.Join(c.dir, "other")
	require.Zero(t, quire(t, "", "cluster", "key", other).status)
	require.Contains(t, quire(t, "", "cluster", "key", other).errOut, "exists already")
	for want, flags := range map[string][]string{
		"the hub has another key":      {"--join", hub.Hub, "--cluster-key", other},
		"cannot join: the hub has":     {"--join", hub.Hub, "--cluster-key", other, "--cluster=127.0.0.1:0"},
		"what listens there is no hub": {"--join", hub.Address, key},
		"the credentials for NATS":     {"--join=nats://" + hub.Hub, "--nats-credentials=" + other + "-missing", key},
		"there is no key file":         {"--join", hub.Hub, key + "-missing"},
		"address already in use":       {"--cluster", hub.Hub, key},
		"is not a host and a port":     {"--cluster=7400", key},
		"need --cluster-key":           {"--cluster=127.0.0.1:0"},
		"need --cluster or --join":     {key},
		"printable ASCII":              {"--join", hub.Hub, key, "--node-name=a\r\nSet-Cookie: x"},
		"must be nats://HOST:PORT":     {"--join=http://user:hidden@127.0.0.1:1", key},
		"but both are given":           {"--join=nats://" + hub.Hub, "--cluster=127.0.0.1:0", key},
	} {
		got := quire(t, "", append([]string{"serve", "--listen=127.0.0.1:0", "--model=./none"}, flags...)...)
		assert.NotZero(t, got.status, want)
		assert.Contains(t, got.errOut, want)
		assert.NotContains(t, got.errOut, "hidden")
	}
}

func TestBenchTrace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	var trace strings.Builder
	for i := range 60 { // Twenty conversations of three turns, each of which adds two blocks.
		ids := []int{0}
		for block := range 2 * (1 + i/20) {
			ids = append(ids, 100*(1+i%20)+block)
		}
		line, _ := json.Marshal(object{
			"timestamp": 1000 * i, "input_length": 512 * len(ids), "output_length": 20, "hash_ids": ids,
		})
		fmt.Fprintf(&trace, "%s\r\n", line)
	}
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+trace.String()), 0o600))
	got := quire(t, "", "bench", "trace", path, "--real=3", "--simulated=7")
	require.Zero(t, got.status, got.errOut)
	// Of 300 blocks, all but the first of each of the 121 ids can be reused.
	require.Regexp(t, `7 simulated nodes, knows everything: +reuse 59.7%`, got.out)
	require.Regexp(t, `7 simulated nodes, quire: +reuse 59.7%`, got.out)
	require.Regexp(t, `7 simulated nodes, round-robin: +reuse 17.7%`, got.out)
	require.Regexp(t, `3 real nodes, round-robin: +reuse 19.0%`, got.out)
	require.Regexp(t, `3 real nodes, quire: +reuse [45]\d`, got.out)

	require.NoError(t, os.WriteFile(path, []byte(`{"input_length": 513, "hash_ids": [1]}`), 0o600))
	require.Contains(t, quire(t, "", "bench", "trace", path).errOut, "request 1: it has 1 hash_ids, but")
}

func TestNodesWithLowerLimitsChangeNoAnswer(t *testing.T) {
	c := newNodes(t)
	single, front := c.alone(), c.front()
	c.start("short", "--max-context=256")
	c.start("narrow", "--max-sequences=2")
	c.start("forgetful", "--no-prefix-cache")
	c.start("whole")
	for i := range 12 {
		for _, request := range []object{
			completion(tokens(i, 400), 1), completion(tokens(i, 200), 100),
			with(completion(tokens(i, 9), 2), object{"n": 4}),
		} {
			requireSame(t, single.ok(completions, request), front.ok(completions, request))
		}
		require.NotEqual(t, "forgetful", front.ok("/cache/pin", object{"model": "tiny", "prompt": tokens(i, 50)}).node)
		require.Equal(t, "8192", front.ok("/v1/models/tiny", nil).field("max_model_len"))
	}
}

func TestANameMayChangeItsFamily(t *testing.T) {
	c := newNodes(t)
	front := c.front()
	families := map[string]*node{"x": c.start("x"), "y": c.start("y", "--context-shift")}
	request := completion(tokens(1, 5), 1)
	first := front.ok(completions, request).node
	families[first].terminate()
	require.NotEqual(t, first, front.ok(completions, request).node)
	front.Close()
	require.Contains(t, front.Notes(), "cannot take each other's requests")
}

func TestLargeBodiesWaitOnTheNodeThatReadsThem(t *testing.T) {
	c := newNodes(t)
	entries := []*node{c.start("a"), c.front()}
	var group sync.WaitGroup
	for i := range 10 {
		group.Go(func() {
			r := entries[i%2].call("/tokenize", object{"model": "tiny", "prompt": strings.Repeat("é", 140_000)})
			assert.Equal(t, http.StatusOK, r.status, "%.200s", r.text)
		})
	}
	group.Wait()
}
