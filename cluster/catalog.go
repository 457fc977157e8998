package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quire/quire/cluster/internal/link"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/internal/wire"
	"github.com/quire/quire/llm/tokenizer"
)

// A node learns of the cluster's models by a poll, which NATS delivers to one node for each model. So its cost
// does not grow with the number of nodes. A new node also tells all others of its own, once.

const (
	pollInterval = time.Second
	// A model counts as absent when it has not been heard of for absentAfter.
	absentAfter = 4500 * time.Millisecond
	// firstPoll is how long a new node waits for answers before it serves.
	firstPoll = 200 * time.Millisecond
	// maxListed limits the models that are remembered.
	maxListed = 1024
)

// news is the answer to a poll.
type news struct {
	Cards  []serving.Card
	Clears []clearOrder
}

// catalog is the models of other nodes.
type catalog struct {
	mu     sync.Mutex
	listed map[string]*listed // by id
}

type listed struct {
	card  serving.Card
	heard time.Time
	// reader is the node that has last answered a call, or nil. It reads the next request without an auction.
	reader *bid

	loading   chan struct{} // holds a value while the tokenizer is being fetched
	loaded    bool
	tokenizer *tokenizer.Tokenizer
}

func (l *listed) present() bool { return time.Since(l.heard) < absentAfter }

func (n *Node) ownNews() news {
	own := news{Clears: n.clears.recent()}
	for _, m := range n.models {
		own.Cards = append(own.Cards, m.Card)
	}
	return own
}

func (n *Node) answerPoll(m link.Message) { reply(m, n.ownNews()) }

func (n *Node) hear(heard news) {
	n.catalog.note(heard.Cards)
	for _, o := range heard.Clears {
		if first := n.clears.note(o); first {
			go n.clearLate(o)
		}
	}
}

// introduce tells the other nodes of this one's models, and learns theirs.
func (n *Node) introduce(ctx context.Context) {
	n.link.Tell(n.link.Subject(orderTopic, ""), encode(order{News: new(n.ownNews())}))
	n.poll(ctx, firstPoll)
}

// poll takes answers for some time. Without any other node it returns at once.
func (n *Node) poll(ctx context.Context, patience time.Duration) {
	replies, stop := n.ask([]link.Subject{n.link.Subject(catalogTopic, "")}, nil, maxListed)
	defer stop()
	for timeout := time.After(patience); ; {
		select {
		case m := <-replies:
			var heard news
			if m.Undelivered {
				return
			} else if err := wire.Unmarshal(m.Data, &heard); err == nil {
				n.hear(heard)
			}
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

// keepLooking polls, and checks the health of the node's models, until the node has left.
func (n *Node) keepLooking() {
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ticks:
		case <-n.ctx.Done():
			return
		}
		for _, m := range n.models {
			m.checkHealth(n.ctx)
		}
		n.poll(n.ctx, pollInterval*9/10)
	}
}

func (c *catalog) note(cards []serving.Card) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listed == nil {
		c.listed = map[string]*listed{}
	}
	if len(c.listed) >= maxListed {
		maps.DeleteFunc(c.listed, func(_ string, l *listed) bool { return !l.present() })
	}
	for _, card := range cards {
		id := modelID(card)
		if c.listed[id] == nil {
			c.listed[id] = &listed{loading: make(chan struct{}, 1)}
		}
		c.listed[id].card, c.listed[id].heard = card, time.Now()
	}
}

func (c *catalog) has(model string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listed[model] != nil && c.listed[model].present()
}

func (c *catalog) noteReader(model string, node bid) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.listed[model]; l != nil {
		l.reader = &node
	}
}

// reader returns the bid of a model's reader, or nil. It forgets that until the reader has answered again, so
// a frozen one holds up a single request.
func (c *catalog) reader(model string) (bids []bid) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.listed[model]; l != nil && l.reader != nil {
		bids, l.reader = []bid{*l.reader}, nil
	}
	return bids
}

func (m member) Cards() (present, absent []serving.Card) {
	c := &m.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.listed {
		if l.present() {
			present = append(present, l.card)
		} else {
			absent = append(absent, l.card)
		}
	}
	slices.SortFunc(present, func(a, b serving.Card) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Family, b.Family))
	})
	return present, absent
}

// tokenizerOf returns the tokenizer of another node's model, which it fetches the first time. Replies need
// it for the text of tokens.
func (c *catalog) tokenizerOf(ctx context.Context, r *route) (*tokenizer.Tokenizer, error) {
	c.mu.Lock()
	l := c.listed[r.model]
	c.mu.Unlock()
	if l == nil {
		return nil, r.errNoNode()
	}
	select {
	case l.loading <- struct{}{}:
		defer func() { <-l.loading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.loaded {
		return l.tokenizer, nil
	}
	last, err := r.read(ctx, call{Method: tokenizerMethod})
	if err != nil {
		return nil, err
	}
	if len(last.Data) > 0 {
		l.tokenizer, err = tokenizer.Unpack(last.Data)
		if err != nil {
			return nil, fmt.Errorf("the tokenizer of %s: %w", r.card.Name, err)
		}
		if r.node.loaded != nil {
			r.node.loaded()
		}
	}
	l.loaded = true
	return l.tokenizer, nil
}

func (r *route) errNoNode() *serving.Failure {
	return unavailable("no node that has the model %s can be reached", r.card.Name)
}
