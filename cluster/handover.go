package cluster

import (
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/internal/routing"
)

// A node that leaves hands over, in this order: its streams and its most valuable prefixes, as soon as it begins
// to drain; and its pins and stored responses, once no request can add any.

const (
	handoverTimeout = 10 * time.Second // for each of the two
	// Of a model's cache, up to handedPrefixes prefixes go, with up to 1/handedShare of its budget.
	handedPrefixes = 256
	handedShare    = 4
	// linger is how long the node stays after it has offered streams, for their blocks to be pulled.
	linger = time.Second
)

func (m member) Drain() { m.beginLeaving() }

func (n *Node) beginLeaving() {
	n.leaving.Do(func() {
		n.drain()
		for _, m := range n.models {
			m.setListed(n.link.Ignore)
			n.handing.Go(m.handOverPrefixes)
		}
	})
}

func (n *Node) leave() {
	started := time.Now()
	n.beginLeaving()
	n.handing.Wait()
	if n.server != nil {
		ctx, cancel := context.WithTimeout(n.ctx, handoverTimeout)
		defer cancel()
		n.handOverResponses(ctx)
		n.movingPins.Store(true)
		n.server.MovePins(ctx)
		n.movingPins.Store(false)
		n.awaitPulls(ctx, started)
		for _, m := range n.models {
			_ = m.replica.Watch(ctx, nil) // It fails only if the model is closed.
		}
	}
	n.stop()
	n.working.Wait()
	n.link.Close()
}

// awaitPulls waits until no other node has a stream to this one, or may be about to open one.
func (n *Node) awaitPulls(ctx context.Context, since time.Time) {
	expected := func() bool { return n.counters.offered.Load() > 0 && time.Since(since) < linger }
	for ctx.Err() == nil && (n.link.Streams() > 0 || expected()) {
		time.Sleep(retryPause)
	}
}

// successors returns the other nodes that take requests for the model and have its bits.
func (m *model) successors(ctx context.Context) []routing.Offer {
	bids := m.node.auction(ctx, m.Card, &routing.Job{}, m.replica.Kind)
	bids = slices.DeleteFunc(bids, func(b bid) bool { return b.Kind != m.replica.Kind })
	return rank(&routing.Job{}, bids)
}

// handOverPrefixes has the nodes that are least busy pull the model's most valuable prefixes.
func (m *model) handOverPrefixes() {
	n := m.node
	ctx, cancel := context.WithTimeout(n.ctx, handoverTimeout)
	defer cancel()
	heirs := m.successors(ctx)
	if len(heirs) == 0 {
		return
	}
	n.catchUp(ctx)
	prompts, err := m.replica.Valuable(ctx, handedPrefixes, m.Engine.Config().CacheMemory/handedShare)
	if err != nil {
		return
	}
	var group errgroup.Group
	for i, heir := range heirs {
		group.Go(func() error {
			for next := i; next < len(prompts); next += len(heirs) {
				t := &terms{LongestWait: math.Inf(1), Source: n.link.ID(), Reused: len(prompts[next].Tokens) - 1}
				c := &call{Method: importMethod, Model: modelID(m.Card), Terms: t, Prompt: &prompts[next]}
				c.Clears = n.clears.done()
				if err := n.tell(ctx, heir.Node, c); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		n.logger.Warn("not all prefixes were handed over", "model", m.Card.Name, "error", err)
	} else if len(prompts) > 0 {
		n.logger.Info("handed prefixes over", "model", m.Card.Name, "prefixes", len(prompts), "nodes", len(heirs))
	}
}

// handOverResponses sends the stored responses to one other node, which from then on answers for their keepers.
func (n *Node) handOverResponses(ctx context.Context) {
	var heir string
	for keeper, record := range n.server.Records() {
		if heir == "" {
			heir = n.findHeir(ctx)
		}
		if heir == "" {
			n.logger.Warn("no other node has taken the stored responses")
			return
		}
		if err := n.tell(ctx, heir, &call{Method: inheritMethod, Keeper: keeper, Data: record}); err != nil {
			n.logger.Warn("not all stored responses were handed over", "error", err)
			return
		}
	}
}

// findHeir returns a node with any model that is not leaving, or "".
func (n *Node) findHeir(ctx context.Context) string {
	present, _ := member{n}.Cards()
	for _, card := range append(present, n.ownCards()...) {
		if offers := rank(&routing.Job{}, n.auction(ctx, card, &routing.Job{}, "")); len(offers) > 0 {
			return offers[0].Node
		}
	}
	return ""
}

// tell makes a call that has no result but its error.
func (n *Node) tell(ctx context.Context, node string, c *call) error {
	last, err := n.callPeer(ctx, node, c, listener{})
	if err == nil && last.Failure != nil {
		return last.Failure
	}
	return err
}
