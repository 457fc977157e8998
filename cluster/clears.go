package cluster

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/quire/quire/internal/serving"
)

// A node that was cut off, frozen or down must not bring back what was cleared meanwhile. So the answers to
// polls repeat the recent orders to clear, and a node carries out those that are new to it.

const (
	clearLifetime = 24 * time.Hour
	maxClears     = 256  // callers whose last order is repeated
	maxSeenClears = 8192 // orders that are known not to be new
)

type clearOrder struct {
	ID  string
	By  serving.Caller
	Age time.Duration // The nodes' clocks need not agree.
}

type clears struct {
	mu     sync.Mutex
	seen   *simplelru.LRU[string, struct{}]
	latest *simplelru.LRU[serving.Caller, givenClear]
}

type givenClear struct {
	id    string
	given time.Time
}

func (c *clears) init() {
	// The sizes are valid.
	c.seen, _ = simplelru.NewLRU[string, struct{}](maxSeenClears, nil)
	c.latest, _ = simplelru.NewLRU[serving.Caller, givenClear](maxClears, nil)
}

func (c *clears) issue(by serving.Caller) clearOrder {
	o := clearOrder{ID: rand.Text(), By: by}
	c.note(o)
	return o
}

// note remembers an order, and reports whether it is new.
func (c *clears) note(o clearOrder) (first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, seen := c.seen.Get(o.ID); seen {
		return false
	}
	c.seen.Add(o.ID, struct{}{})
	given := time.Now().Add(-o.Age)
	if last, known := c.latest.Peek(o.By); !known || given.After(last.given) {
		c.latest.Add(o.By, givenClear{o.ID, given})
	}
	return true
}

func (c *clears) recent() (orders []clearOrder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, by := range c.latest.Keys() {
		if last, _ := c.latest.Peek(by); time.Since(last.given) < clearLifetime {
			orders = append(orders, clearOrder{last.id, by, time.Since(last.given)})
		}
	}
	return orders
}

func (n *Node) clearLate(o clearOrder) {
	if err := n.server.Clear(n.ctx, o.By, time.Now().Add(-o.Age)); err != nil && n.ctx.Err() == nil {
		n.logger.Error("cannot clear what was cleared while this node was away", "error", err)
	}
}
