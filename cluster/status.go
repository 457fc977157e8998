package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

// Status is the cluster as one node sees it.
type Status struct {
	// Connected is false on a node that is cut off from every hub.
	Connected bool         `json:"connected"`
	Nodes     []NodeStatus `json:"nodes"` // that have answered, by name
}

// NodeStatus is one node's figures. Its counts are since its start.
type NodeStatus struct {
	Name    string        `json:"name"`
	Hub     string        `json:"hub,omitempty"` // the address that it listens on
	Leaving bool          `json:"leaving"`
	Models  []ModelStatus `json:"models"`

	// Of its clients' requests: those that other nodes began, and the times that one went on
	// elsewhere because its node had failed or was leaving.
	Forwarded  int64 `json:"forwarded"`
	Failovers  int64 `json:"failovers"`
	HandedOver int64 `json:"handed_over"`

	// Blocks that it has pulled, the time that those pulls took, and blocks that others have pulled from it.
	PulledBytes int64   `json:"pulled_bytes"`
	PullSeconds float64 `json:"pull_seconds"`
	SentBytes   int64   `json:"sent_bytes"`
}

// ModelStatus is the figures of one model on one node.
type ModelStatus struct {
	Name    string   `json:"name"`
	Task    llm.Task `json:"task"`
	Kind    string   `json:"kind"` // the same where the bits are
	Healthy bool     `json:"healthy"`

	Running int64   `json:"running"`
	Waiting int64   `json:"waiting"`
	Speed   float64 `json:"prefill_tokens_per_second"`

	CacheBytes int64 `json:"cache_bytes"` // held or cached
	Budget     int64 `json:"cache_budget_bytes"`
	Prefixes   int   `json:"advertised_prefixes"`

	Requests       int64 `json:"requests"` // that it has computed, for any node's clients
	PromptTokens   int64 `json:"prompt_tokens"`
	CachedTokens   int64 `json:"cached_tokens"` // of those; pulled ones count
	PulledTokens   int64 `json:"pulled_tokens"`
	FailedPulls    int64 `json:"failed_pulls"`
	ComputedTokens int64 `json:"computed_tokens"`
}

type counters struct {
	forwarded, failovers, handedOver atomic.Int64
	tenders                          atomic.Int64
	offered                          atomic.Int64 // streams, for handover
	pulledBytes, pullTime, sentBytes atomic.Int64
}

// Status asks every node for its figures, which takes half a second. A node without a server does not list itself.
func (n *Node) Status(ctx context.Context) Status {
	s := Status{Connected: n.link.Connected(), Nodes: []NodeStatus{}}
	n.give(ctx, order{Status: true}, 2*rollCall, func(r report) bool {
		s.Nodes = append(s.Nodes, orZero(r.Status))
		return true
	})
	if n.server != nil {
		s.Nodes = append(s.Nodes, n.ownStatus(ctx))
	}
	slices.SortStableFunc(s.Nodes, func(a, b NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

func (n *Node) ownStatus(ctx context.Context) NodeStatus {
	c := &n.counters
	s := NodeStatus{
		Name: n.name, Hub: n.Address(), Leaving: n.draining.Err() != nil,
		Forwarded: c.forwarded.Load(), Failovers: c.failovers.Load(), HandedOver: c.handedOver.Load(),
		PulledBytes: c.pulledBytes.Load(), PullSeconds: time.Duration(c.pullTime.Load()).Seconds(),
		SentBytes: c.sentBytes.Load(),
	}
	for _, m := range n.models {
		engine := m.Engine.Counters()
		stats, err := m.Engine.Stats(ctx)
		s.Models = append(s.Models, ModelStatus{
			Name: m.Card.Name, Task: m.Card.Task, Kind: m.replica.Kind, Healthy: err == nil && !m.unhealthy.Load(),
			Running: engine.Running, Waiting: engine.Waiting, Speed: m.replica.Speed(),
			CacheBytes: stats.Held + stats.Evictable, Budget: stats.Budget, Prefixes: m.directory.advertisedCount(),
			Requests: m.requests.Load(), PromptTokens: m.promptTokens.Load(), CachedTokens: m.cachedTokens.Load(),
			PulledTokens: engine.ImportedTokens, FailedPulls: engine.FailedImports,
			ComputedTokens: engine.ComputedTokens,
		})
	}
	return s
}

// statusCache lets callers that ask together share one roll call.
type statusCache struct {
	mu     sync.Mutex
	begun  time.Time
	status Status
}

func (m member) Status(context.Context) any {
	asked, c := time.Now(), &m.status
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.begun.Before(asked) {
		c.begun = time.Now()
		c.status = m.Node.Status(m.ctx)
	}
	return c.status
}

func (m member) Metrics() []serving.Metric {
	s, connected := m.ownStatus(m.ctx), int64(0)
	if m.link.Connected() {
		connected = 1
	}
	own := s.Models[0]
	var metrics []serving.Metric
	add := func(name string, value int64, help string) {
		metrics = append(metrics, serving.Metric{Name: name, Help: help, Value: value})
	}
	add("connected", connected, "1 while the node reaches a hub.")
	add("streams", int64(m.link.Streams()), "Open calls and pulls, to and from other nodes.")
	add("advertised_prefixes", int64(own.Prefixes), "Prefixes that other nodes can find here.")
	add("tenders_total", m.counters.tenders.Load(), "Questions for bids, each of which has one reply.")
	add("forwarded_total", s.Forwarded, "Requests that another node began.")
	add("failovers_total", s.Failovers, "Times that a request went on elsewhere after its node had failed.")
	add("handovers_total", s.HandedOver, "Times that a request went on elsewhere as its node was leaving.")
	add("pulled_tokens_total", own.PulledTokens, "Tokens whose blocks came from other nodes.")
	add("pulled_bytes_total", s.PulledBytes, "Bytes of blocks from other nodes.")
	add("sent_bytes_total", s.SentBytes, "Bytes of blocks to other nodes.")
	add("failed_pulls_total", own.FailedPulls, "Pulls that ended early, so that tokens were computed.")
	return metrics
}
