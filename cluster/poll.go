package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/quire/quire/cluster/internal/link"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/internal/wire"
)

// A node learns of the cluster's models by a poll, which NATS delivers to one node for each card. So its cost
// does not grow with the number of nodes. A new node also tells all others of its own, once.

const (
	pollInterval = time.Second
	// shortPoll is how long a node waits for answers before it begins to serve, and before it hands anything over.
	shortPoll = 200 * time.Millisecond
)

// news is the answer to a poll.
type news struct {
	Cards  []serving.Card
	Clears []clearOrder
}

func (n *Node) ownCards() (cards []serving.Card) {
	for _, m := range n.models {
		cards = append(cards, m.Card)
	}
	return cards
}

func (n *Node) answerPoll(m link.Message) { reply(m, news{n.ownCards(), n.clears.recent()}) }

func (n *Node) hearOf(cards []serving.Card) {
	for _, added := range n.catalog.note(cards) {
		known, _ := member{n}.Cards()
		clashes := func(c serving.Card) bool { return c.Name == added.Name && c.Family != added.Family }
		if slices.ContainsFunc(append(known, n.ownCards()...), clashes) {
			n.logger.Warn("nodes with one model's name differ in vocabulary, chat template or context shift, "+
				"and cannot take each other's requests", "model", added.Name)
		}
	}
}

// poll takes answers for some time. Without any other node it returns at once.
func (n *Node) poll(ctx context.Context, patience time.Duration) {
	replies := n.link.Ask(nil, n.link.Subject(catalogTopic, ""))
	defer replies.Close()
	for deadline := time.Now().Add(patience); ; {
		m, ok := replies.Next(ctx, deadline)
		if !ok || m.Undelivered {
			return
		}
		var heard news
		if err := wire.Unmarshal(m.Data, &heard); err != nil {
			continue
		}
		n.hearOf(heard.Cards)
		for _, o := range heard.Clears {
			n.obey(o, func(err error) {
				if err != nil && n.ctx.Err() == nil {
					n.logger.Error("cannot clear what was cleared while this node was away", "error", err)
				}
			})
		}
	}
}

// catchUp learns of the other nodes' models, and clears what they have cleared.
func (n *Node) catchUp(ctx context.Context) {
	n.poll(ctx, shortPoll)
	n.clears.await()
}

// keepLooking polls, and checks the health of the node's models, until the node has left.
func (n *Node) keepLooking() {
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ticks:
		case <-n.link.Reconnected():
		case <-n.ctx.Done():
			return
		}
		for _, m := range n.models {
			m.checkHealth(n.ctx)
		}
		n.poll(n.ctx, pollInterval*9/10)
	}
}
