//go:build unix

package main

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/soak/child"
)

// longStreams each take far longer than a signal does.
func longStreams() []struct {
	path string
	body object
} {
	chat := object{
		"model": "tiny", "messages": greeting, "stream": true, "seed": 7, "max_tokens": 2500, "ignore_eos": true,
	}
	text := object{"type": "string", "minLength": 4000}
	parameters := object{"type": "object", "properties": object{"text": text}, "required": []string{"text"}}
	tool := object{"type": "function", "function": object{"name": "note", "strict": true, "parameters": parameters}}
	return []struct {
		path string
		body object
	}{
		{chats, with(chat, object{"n": 2, "logprobs": true, "presence_penalty": 1, "stop": "never written"})},
		{chats, with(chat, object{"guided_regex": "([a-f]+ )+", "top_p": 0.9})},
		{chats, with(chat, object{"tools": []object{tool}, "tool_choice": "required"})},
		{"/v1/messages", with(chat, object{"messages": greeting[1:]})},
	}
}

func TestAStreamSurvivesItsNode(t *testing.T) {
	for name, fault := range map[string]func(*node){
		"killed": func(n *node) { n.Close() },
		"frozen": func(n *node) { require.NoError(t, n.Freeze()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newNodes(t)
			single, front := c.alone(), c.front()
			running := map[string]*node{"first": c.start("first")}
			streams := longStreams()
			if name == "frozen" {
				streams = streams[:1]
			}
			for i, s := range streams {
				next := c.start(strings.Repeat("n", i+1))
				running[next.name] = next
				got := front.stream(s.path, s.body, func(node string) { fault(running[node]) })
				requireSame(t, single.ok(s.path, s.body), got)
				require.EqualValues(t, i+1, front.metric("quire_cluster_failovers_total"))
			}
			front.awaitIdle()
		})
	}
}

func TestAStreamWithoutASeedGoesOnWhereTheBitsDiffer(t *testing.T) {
	t.Parallel()
	c := newNodes(t)
	c.front()
	holder := c.start("holder")
	prompt := append(tokens(1, 2999), 300) // It ends with a whole character.
	holder.ok(completions, completion(prompt, 1))
	entry := c.start("entry", "--kv-type=q8")
	request := with(completion(prompt, 3000), object{
		"stream": true, "seed": nil, "logprobs": nil, "return_token_ids": true, "guided_regex": "(abc|xyz)+",
	})
	r := entry.stream(completions, request, func(string) { holder.Close() })
	require.Equal(t, "holder", r.node)
	require.Equal(t, 3000, strings.Count(r.text, `"token_ids":[`))
	require.Contains(t, r.text, `"completion_tokens":3000`)
	require.Equal(t, 2999, r.cached(), "usage is that of the node that began it")
	var text strings.Builder
	for _, event := range r.events() {
		text.WriteString(reply{text: event}.field("text"))
	}
	require.Regexp(t, "^(abc|xyz)+(a|ab|x|xy)?$", text.String())
	require.EqualValues(t, 1, entry.metric("quire_cluster_failovers_total"))
}

func TestANodeThatLeavesHandsEverythingOver(t *testing.T) {
	t.Parallel()
	c := newNodes(t)
	single, front, a := c.alone(), c.front(), c.start("a")
	cached := completion(tokens(1, 1000), 1)
	a.ok(completions, cached)
	pin := object{"id": a.ok("/cache/pin", object{"model": "tiny", "prompt": tokens(2, 500)}).field("id")}
	stored := a.ok("/v1/responses", object{"model": "tiny", "input": "hello", "max_output_tokens": 5})
	path, s := "/v1/responses/"+stored.field("id"), longStreams()[0]
	s.body["logprobs"], s.body["top_logprobs"] = true, 20 // Then it cannot end while nobody reads it.

	var b *node
	got := front.stream(s.path, s.body, func(string) {
		b = c.start("b")
		require.NoError(t, a.Signal(syscall.SIGTERM))
	})
	requireSame(t, single.ok(s.path, s.body), got)
	<-a.Exited()
	require.NoError(t, a.ExitErr())
	require.EqualValues(t, 1, front.metric("quire_cluster_handovers_total"))
	require.Zero(t, front.metric("quire_cluster_failovers_total"))
	require.Equal(t, 999, front.ok(completions, cached).cached())
	require.Equal(t, stored.text, front.ok(path, nil).text)

	c.start("c")
	b.terminate() // What it has inherited moves on.
	require.Equal(t, stored.text, front.ok(path, nil).text)
	front.ok("/v1/responses", object{
		"model": "tiny", "input": "more", "max_output_tokens": 1, "previous_response_id": stored.field("id"),
	})
	require.Equal(t, "500", front.ok("/cache/unpin", pin).field("tokens"))
}

func TestAnyHubMayDie(t *testing.T) {
	t.Parallel()
	for _, victim := range []int{0, 1} {
		c := newNodes(t)
		single, first := c.alone(), c.start("hub1", "--name=other")
		hubs := []*node{first, c.start("hub2", "--name=other", "--cluster=127.0.0.1:0")}
		first.awaitPeers(2)
		a, front := c.start("a"), c.front() // They know only the first hub's address.
		s := longStreams()[1]
		got := front.stream(s.path, s.body, func(string) { hubs[victim].Close() })
		requireSame(t, single.ok(s.path, s.body), got)
		a.awaitPeers(3)
	}
}

func TestANodeThatIsCutOffServesAloneAndRejoins(t *testing.T) {
	t.Parallel()
	c := newNodes(t)
	nowhere, err := child.NewGate("127.0.0.1:0", "")
	require.NoError(t, err)
	defer nowhere.Close()
	hub := c.start("hub", "--advertise="+nowhere.Address(), "--name=other")
	gate, err := child.NewGate("127.0.0.1:0", hub.Hub)
	require.NoError(t, err)
	defer gate.Close()
	a := c.start("a", "--join="+gate.Address(), "--cache-dir="+filepath.Join(c.dir, "folder"))
	secret := completion(tokens(1, 200), 1)
	hub.ok(completions, secret)

	gate.Shut(true)
	require.Equal(t, 199, a.ok(completions, secret).cached())
	await(t, "a notices", func() bool { return !a.status().Connected })
	hub.ok("/cache/clear", object{})
	later := a.ok("/v1/responses", object{"model": "tiny", "input": "hello", "max_output_tokens": 1})
	require.Equal(t, 199, a.ok(completions, secret).cached())
	require.Equal(t, http.StatusServiceUnavailable, a.call("/v1/responses/resp_"+strings.Repeat("A", 38), nil).status)

	gate.Reset()
	gate.Shut(false)
	hub.awaitPeers(2)
	await(t, "a clears it too", func() bool { return a.ok("/cache/explain", secret).field("tokens") == "0" })
	require.Equal(t, "a", hub.ok(completions, secret).node)
	hub.ok("/v1/responses/"+later.field("id"), nil)
}

func TestWhatWasClearedIsNotHandedOver(t *testing.T) {
	t.Parallel()
	c := newNodes(t)
	hub := c.start("hub", "--name=other")
	b := c.start("b")
	secret := completion(tokens(1, 200), 1)
	b.ok(completions, secret)
	stored := b.ok("/v1/responses", object{"model": "tiny", "input": "hello", "max_output_tokens": 1})
	path := "/v1/responses/" + stored.field("id")
	a := c.start("a")

	require.NoError(t, b.Freeze())
	for range 2 { // The hub drops it meanwhile, but it is not known to be lost.
		require.Equal(t, http.StatusServiceUnavailable, a.call(path, nil).status)
	}
	a.ok("/cache/clear", object{})
	require.NoError(t, b.Thaw())
	await(t, "b is back", func() bool { return hub.call(path, nil).status != http.StatusServiceUnavailable })
	b.terminate()
	require.NotEqual(t, http.StatusOK, a.call(path, nil).status)
	require.Equal(t, "0", a.ok("/cache/explain", secret).field("tokens"))
}

func TestAFolderIsClearedOnceAndRemembersTheOrder(t *testing.T) {
	t.Parallel()
	c := newNodes(t)
	hub := c.start("hub", "--name=other")
	start := func(name string) *node { return c.start(name, "--cache-dir="+filepath.Join(c.dir, name)) }
	onDisk := func(n *node, request object) string { return n.ok("/cache/explain", request).field("tokens") }
	before, after := completion(tokens(1, 200), 1), completion(tokens(2, 200), 1)
	away := start("away")
	away.ok(completions, before)
	away.terminate()

	a := start("a")
	hub.ok("/cache/clear", object{})
	a.ok(completions, after)
	a.terminate()
	hub.Close()
	c.hub = ""
	a = start("a") // Only its folder knows of the order now.
	require.Equal(t, "199", onDisk(a, after))
	require.Equal(t, "0", onDisk(start("away"), before))
	require.Equal(t, "199", onDisk(a, after))
}

func TestPinsMovePastANodeThatCannotTakeThem(t *testing.T) {
	t.Parallel()
	c := newNodes(t)
	front, leaving := c.front(), c.start("leaving")
	for i := range 7 {
		front.ok("/cache/pin", object{"model": "tiny", "prompt": tokens(i, 1000)})
	}
	c.start("forgetful", "--no-prefix-cache")
	c.start("small", "--cache-memory=300KiB")
	last := c.start("last")
	leaving.terminate()
	require.Equal(t, "7000", front.ok("/cache/unpin", object{"all": true}).field("tokens"))

	last.ok("/cache/pin", object{"model": "tiny", "prompt": tokens(1, 1000)})
	last.terminate()
	last.Close()
	require.Contains(t, last.Notes(), "no other node has taken some pins")
}

func TestNodesMayStartInAnyOrder(t *testing.T) {
	t.Parallel()
	c := newNodes(t)
	first := c.start("first")
	first.Close()
	a := c.start("a")
	a.ok(completions, completion(tokens(1, 5), 1))
	c.alone("--cluster="+first.Hub, "--cluster-key="+filepath.Join(c.dir, "key"))
	a.awaitPeers(2)
}

func TestClusterSoak(t *testing.T) {
	got := quire(t, "", "soak", "--cluster", "--duration=0", "--seed=3", "--only=kill")
	require.Zero(t, got.status, got.errOut)
	require.Regexp(t, `[1-9]\d*  answers were a single server's(?s:.*)no fault`, got.out)
	require.Contains(t, quire(t, "", "soak", "--cluster", "--only=rain").errOut, `"rain" is no fault of a cluster`)
}
