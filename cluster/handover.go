package cluster

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/cluster/internal/link"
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
		n.server.MovePins(ctx)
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
	bids := m.node.auction(ctx, modelID(m.Card), &routing.Job{}, m.replica.Kind)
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
				if _, err := n.callPeer(ctx, heir.Node, c, listener{}); err != nil {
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
			return
		}
		last, err := n.callPeer(ctx, heir, &call{Method: inheritMethod, Keeper: keeper, Data: record}, listener{})
		if err == nil && last.Failure != nil {
			err = last.Failure
		}
		if err != nil {
			n.logger.Warn("not all stored responses were handed over", "error", err)
			return
		}
	}
}

// findHeir returns a node with any model that is not leaving, or "".
func (n *Node) findHeir(ctx context.Context) string {
	present, _ := member{n}.Cards()
	for _, m := range n.models {
		present = append(present, m.Card)
	}
	for _, card := range present {
		if offers := rank(&routing.Job{}, n.auction(ctx, modelID(card), &routing.Job{}, "")); len(offers) > 0 {
			return offers[0].Node
		}
	}
	return ""
}

func (n *Node) inherit(keeper string, record []byte) error {
	n.link.Listen(n.link.Subject(heirTopic, keeper), oneOfMany)
	return n.server.Inherit(record)
}

func (m member) Recall(ctx context.Context, keeper string, query []byte) ([]byte, error) {
	c := &call{Method: recallMethod, Data: query}
	last, err := m.callPeer(ctx, keeper, c, listener{})
	if errors.Is(err, link.ErrGone) {
		var heir string
		heir, err = m.heirOf(ctx, keeper)
		if heir != "" {
			last, err = m.callPeer(ctx, heir, c, listener{})
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && !errors.Is(err, link.ErrGone):
		return nil, unavailable("the node that has stored the response cannot be reached: %v", err)
	case last.Failure != nil:
		return nil, last.Failure.Err()
	}
	return last.Data, nil
}

// heirOf returns the node that has inherited from a keeper, or "" if none has.
func (n *Node) heirOf(ctx context.Context, keeper string) (string, error) {
	replies, stop := n.ask([]link.Subject{n.link.Subject(heirTopic, keeper)}, nil, 1)
	defer stop()
	select {
	case m := <-replies:
		return string(m.Data), nil
	case <-time.After(2 * time.Second):
		return "", errors.New("it does not answer")
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
