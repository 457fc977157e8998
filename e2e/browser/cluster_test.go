package browser

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/cluster"
	"github.com/quire/quire/llm/server"
)

// join makes the site a node: a hub, unless it is given hubs to join.
func (s *site) join(t *testing.T, name string, hubs ...string) *cluster.Node {
	t.Helper()
	config := cluster.Config{Key: []byte(strings.Repeat("k", 32)), Name: name, Join: hubs}
	if len(hubs) == 0 {
		config.Listen = "127.0.0.1:0"
	}
	node, err := cluster.Start(config)
	require.NoError(t, err)
	t.Cleanup(node.Close)
	require.NoError(t, node.Attach(t.Context(), s.handler))
	return node
}

// skipInterval puts the clock forward by the time between polls of the cluster, and awaits two more snapshots.
func (b *tab) skipInterval() {
	b.t.Helper()
	b.eval(`performance.now = (now => () => now() + 2000)(performance.now.bind(performance))`)
	for range 2 {
		b.eval(`await (await import("./static/feed.js")).nextSnapshot({soon: true})`)
	}
}

func column(heading string) string { return "#nodes [data-heading=" + heading + "] bdi" }

func TestANodesPageShowsTheClusterUntilItIsCutOff(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>`
	first := newSite(t, smallPool, server.Options{Name: markup})
	hub := first.join(t, markup)
	second := newSite(t, smallPool, server.Options{Name: "tiny"})
	second.join(t, "b", hub.Address())
	for range 2 { // Only the hub has this model.
		body := fmt.Sprintf(`{"model": %q, "prompt": %q, "max_tokens": 1}`, markup, strings.Repeat("7", 40))
		second.post(t, "v1/completions", body)
	}

	b := second.open(t)
	b.awaitText("#census, #cluster-problem, #own-node", `2 nodes, 1 hub\|\|b`)
	b.awaitText("#nodes th", regexp.QuoteMeta(markup)+` \|b this node`)
	b.awaitText(column("Model"), regexp.QuoteMeta(markup)+`\|tiny`)
	b.awaitText(column("State"), `hub\|up`)
	b.awaitText(column("Reuse"), `[1-9]\d%\|–`)
	b.awaitText("#totals .figure", `0\|[1-9]\d%\|0 B\|[1-9]\|0\|0`)
	require.Equal(t, "true,true,1",
		b.eval(`[$("#cluster").checkVisibility(), $("#scope").checkVisibility(), $$("img").length]`))
	b.write("7")
	b.awaitText("#result", `These samples reused .*, on node b`)

	hub.Close()
	b.skipInterval()
	b.awaitText("#census, #cluster-problem", `1 node\|This node is cut off.*`)
	b.awaitText("#nodes th", `b this node`)
}

func TestALoneServerIsNotAskedForACluster(t *testing.T) {
	b := newSite(t, smallPool, server.Options{}).open(t)
	b.skipInterval()
	require.Zero(t, b.requested("/cluster"))
	require.Equal(t, "false,false", b.eval(`$$("#cluster, #scope").map(e => e.checkVisibility())`))
}

func TestOnlyAnAdminSeesTheCluster(t *testing.T) {
	keys := []server.Key{{Secret: "tenant"}, {Secret: "admin", Admin: true}}
	s := newSite(t, smallPool, server.Options{Keys: keys})
	s.join(t, "a")
	b := s.open(t, "status of 401", "status of 403")
	b.await(`document.activeElement.id`, "key")
	b.press("tenant" + kb.Enter)
	b.awaitText("#cluster-problem", ".*admin.*")
	b.skipInterval()
	require.Equal(t, 1, b.requested("/cluster"))
	require.Equal(t, "false,true", b.eval(`$$("#cluster, #scope").map(e => e.checkVisibility())`))

	b.eval(`(await import("./static/api.js")).setKey("admin")`)
	b.awaitText("#census, #cluster-problem", `1 node, 1 hub\|`)
	require.Equal(t, "true", b.eval(`$("#cluster").checkVisibility()`))
}

func TestTheClusterIsAskedOnceAtATime(t *testing.T) {
	s := newSite(t, smallPool, server.Options{})
	s.join(t, "a")
	release := make(chan struct{})
	s.replace("/cluster", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			w.WriteHeader(http.StatusBadGateway)
		case <-r.Context().Done():
		}
	})
	b := s.open(t, "status of 502")
	b.awaitText("#own-node", "a")
	b.skipInterval()
	require.Equal(t, 1, b.requested("/cluster"))

	close(release)
	b.await(`$("#cluster-problem").checkVisibility() && $("#cluster-problem").textContent`, `.*not live.*502.*`)
	s.replaced.Clear()
	b.skipInterval()
	b.awaitText("#census, #cluster-problem", `1 node, 1 hub\|`)
}

// thousandNodes has nodes n0 to n999, each with as many running requests as its number. Only n0 has pulled bytes.
func thousandNodes(pulled int64) cluster.Status {
	status := cluster.Status{Connected: true}
	for i := range int64(1000) {
		model := cluster.ModelStatus{
			Name: strings.Repeat("long", 30), Kind: "0123456789abcdef", Healthy: i != 5, Running: i,
			CacheBytes: 1 << 28, Budget: 1 << 30,
		}
		status.Nodes = append(status.Nodes, cluster.NodeStatus{
			Name: fmt.Sprint("n", i), Leaving: i == 7, Models: []cluster.ModelStatus{model},
			Failovers: 2, HandedOver: 3,
		})
	}
	status.Nodes[0].PulledBytes = pulled
	return status
}

func TestALargeClusterListsTheNodesThatMatterAndFitsAPhone(t *testing.T) {
	s := newSite(t, smallPool, server.Options{})
	s.join(t, "n0")
	var pulled atomic.Int64
	s.replace("/cluster", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(thousandNodes(pulled.Add(100 << 20)))
	})
	b := s.open(t)
	b.awaitText("#census, #unlisted-nodes", `1,000 nodes, 1 leaving, 1 unhealthy\|And 968 more nodes.*`)
	b.awaitText(column("Node"), `n0\|n7\|n5\|n999\|.*\|n971`)
	b.awaitText(column("State"), `up\|leaving\|unhealthy(\|up){29}`)
	b.awaitText(column("Cache"), `(25%\|?){32}`)
	b.awaitText("#totals .figure", `499,500\|–\|\d+ MiB\|0\|2,000\|3,000`)
	b.skipInterval()
	b.awaitText("#nodes [data-heading=Pulled]", `\d+ MiB [1-5]\d(\.\d)? MiB/s(\|0 B ){31}`)

	for _, width := range []int64{1280, 900, 320} {
		b.do(chromedp.EmulateViewport(width, 640))
		b.await(`$$("html, #cluster, #node-table").some(e => e.scrollWidth > e.clientWidth)`, "false")
	}
}
