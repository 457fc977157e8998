package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quire/quire/cluster/internal/link"
	"github.com/quire/quire/internal/routing"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

// model is one of the node's own.
type model struct {
	serving.Hosted
	node      *Node
	replica   *llm.Replica
	directory *directory
	tokenizer []byte // packed for nodes that lack the model; nil if it has none
	unhealthy atomic.Bool

	// The tokens of the prompts that it has computed for, and how many of those were cached or pulled.
	promptTokens, cachedTokens, requests atomic.Int64

	mu   sync.Mutex
	load routing.Load
}

// modelID is the same on the nodes that can take each other's requests for a model.
func modelID(card serving.Card) string { return card.Family + " " + card.Name }

func (n *Node) newModel(ctx context.Context, hosted serving.Hosted) (m *model, err error) {
	m = &model{Hosted: hosted, node: n}
	m.replica, err = hosted.Engine.Replica(ctx)
	if err != nil {
		return nil, err
	}
	m.Card.Family = m.replica.Family
	if t := hosted.Engine.Tokenizer(); t != nil {
		m.tokenizer, err = t.Pack()
		if err != nil {
			return nil, err
		}
	}
	m.directory = newDirectory(n.link, modelID(m.Card), routing.Stride(hosted.Engine.Config().BlockSize))
	return m, m.replica.Watch(ctx, m.directory.note)
}

// model returns the node's own model with an id, or nil.
func (n *Node) model(id string) *model {
	for _, m := range n.models {
		if modelID(m.Card) == id {
			return m
		}
	}
	return nil
}

// cardID is the same for cards that agree in everything.
func cardID(card serving.Card) string { return string(encode(card)) }

// The subjects for bids: from any node with a model, from one with a card, from one of a kind, and from one that
// holds a prefix.

func bidderWith(l *link.Link, card serving.Card) link.Subject {
	return l.Subject(bidTopic, "card "+cardID(card))
}

func anyBidder(l *link.Link, model string) link.Subject { return l.Subject(bidTopic, "model "+model) }

func bidderOfKind(l *link.Link, model, kind string) link.Subject {
	return l.Subject(bidTopic, "kind "+kind+" "+model)
}

func holderOf(l *link.Link, model string, prefix routing.Key) link.Subject {
	return l.Subject(bidTopic, fmt.Sprint("prefix ", prefix, " ", model))
}

// setListed calls Listen or Ignore for the subjects by which nodes find the model, whatever it holds.
func (m *model) setListed(set func(link.Subject, string)) {
	l, id := m.node.link, modelID(m.Card)
	set(anyBidder(l, id), oneOfMany)
	set(bidderOfKind(l, id, m.replica.Kind), oneOfMany)
	set(bidderWith(l, m.Card), oneOfMany)
	set(l.Subject(catalogTopic, ""), string(bidderWith(l, m.Card))) // A poll reaches one node for each card.
}

// bid is a node's answer to a tender.
type bid struct {
	routing.Bid
	Name   string
	Limits limits

	busy bool // it has since refused the job for a full queue or budget
}

// limits are what a node can do, or what a call needs.
type limits struct {
	Context, Sequences int
	PrefixCache        bool
}

func limitsOf(card serving.Card) limits {
	return limits{card.Context, card.MaxSequences, !card.NoPrefixCache}
}

func (l limits) cover(needs limits) bool {
	return l.Context >= needs.Context && l.Sequences >= needs.Sequences && (l.PrefixCache || !needs.PrefixCache)
}

func (m *model) bid(job *routing.Job) bid {
	m.mu.Lock()
	b := m.load.Bid(m.replica.Speed(), time.Now())
	m.mu.Unlock()
	n := m.node
	b.Node, b.Kind, b.Held = n.link.ID(), m.replica.Kind, m.directory.held(job)
	b.Unavailable = n.draining.Err() != nil || m.unhealthy.Load()

	// A pull brings windows and state, which do not grow with its length.
	fixed, perSecond := m.Engine.CacheBytes(1), n.pulls.bytesPerSecond()
	b.PullLatency = pullLatency.Seconds() + float64(fixed)/perSecond
	b.PullPerToken = float64(m.Engine.CacheBytes(max(job.Prompt, 1))-fixed) / float64(max(job.Prompt, 1)) / perSecond
	if m.Card.NoPrefixCache {
		b.PullPerToken = b.PerToken
	}
	return bid{Bid: b, Name: n.name, Limits: limitsOf(m.Card)}
}

// terms are what a node is given a job on.
type terms struct {
	Prompt, Answers routing.Work
	LongestWait     float64 // in seconds; see routing.Offer
	Source          string  // the node to pull from, if any
	Reused          int     // tokens of the prompt, after that
}

// take adds a job to the load, unless the node's wait has grown past its terms. It returns that wait.
func (m *model) take(t *terms) (wait float64, taken bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	wait = m.load.Bid(m.replica.Speed(), now).Wait
	if wait > t.LongestWait {
		return wait, false
	}
	m.load.Add(t.Prompt+t.Answers, now)
	return wait, true
}

// done takes work off the load, once.
func (m *model) done(work *routing.Work) {
	if *work == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.load.Done(*work)
	*work = 0
}

func (m *model) checkHealth(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pollInterval/10) // Without a verdict the last one stands.
	defer cancel()
	if err := m.Engine.Health(ctx); ctx.Err() == nil {
		m.unhealthy.Store(err != nil)
	}
}
