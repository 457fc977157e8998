package cluster

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/quire/quire/cluster/internal/link"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/internal/wire"
)

// An order goes to all nodes. No node knows how many there are, so each says at once that it has the order, and
// again when it is done. The sender waits for those that have spoken within the roll call.

const (
	rollCall     = 500 * time.Millisecond
	orderTimeout = 30 * time.Second
	// ordersAtOnce limits a tenant's, as each costs every node a message. Further ones wait.
	ordersAtOnce = 4
)

// order has one of its fields set.
type order struct {
	Cards  []serving.Card `cbor:",omitempty"` // of a new node; nobody replies to that
	Clear  *clearOrder    `cbor:",omitempty"`
	Unpin  *serving.Unpin `cbor:",omitempty"`
	Status bool           `cbor:",omitempty"`
}

// report is a node's reply to an order.
type report struct {
	Node, Name string
	Done       bool
	Failure    *serving.Failure `cbor:",omitempty"`
	Unpinned   serving.Unpinned
	Status     *NodeStatus `cbor:",omitempty"`
}

func (n *Node) takeOrder(m link.Message) {
	var o order
	if err := wire.Unmarshal(m.Data, &o); err != nil {
		return
	}
	if len(o.Cards) > 0 {
		n.hearOf(o.Cards)
		return
	}
	r := report{Node: n.link.ID(), Name: n.name}
	reply(m, r)
	r.Done = true
	switch {
	case o.Clear != nil:
		done := func(err error) {
			if err != nil {
				r.Failure = n.server.Describe(err)
			}
			reply(m, r)
		}
		if isNew := n.obey(*o.Clear, done); !isNew { // A poll has brought it first.
			go func() {
				n.clears.await()
				done(nil)
			}()
		}
	case o.Unpin != nil:
		r.Unpinned = n.server.Unpin(*o.Unpin)
		reply(m, r)
	case o.Status:
		go func() {
			r.Status = new(n.ownStatus(n.ctx))
			reply(m, r)
		}()
	}
}

// give sends an order, and passes on each node's last report until take returns false. It returns the names of
// those that took the order and have not finished it in time.
func (n *Node) give(ctx context.Context, o order, timeout time.Duration, take func(report) (more bool)) []string {
	replies := n.link.Ask(encode(o), n.link.Subject(orderTopic, ""))
	defer replies.Close()
	working := map[string]string{} // names by id
	for given := time.Now(); ; {
		deadline := given.Add(rollCall)
		if len(working) > 0 {
			deadline = given.Add(timeout)
		}
		m, ok := replies.Next(ctx, deadline)
		if !ok || m.Undelivered {
			return slices.Sorted(maps.Values(working))
		}
		var r report
		if err := wire.Unmarshal(m.Data, &r); err != nil {
			continue
		}
		working[r.Node] = r.Name
		if !r.Done {
			continue
		}
		delete(working, r.Node)
		if more := take(r); !more {
			return nil
		}
	}
}

// takeTurn waits until a tenant may give another order.
func (n *Node) takeTurn(ctx context.Context, tenant string) (done func(), err error) {
	stored, _ := n.ordering.LoadOrStore(tenant, make(chan struct{}, ordersAtOnce))
	underWay := stored.(chan struct{})
	select {
	case underWay <- struct{}{}:
		return func() { <-underWay }, nil
	case <-time.After(orderTimeout):
		return nil, &serving.Failure{
			Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded",
			Message: "too many requests to clear or unpin are waiting for the cluster",
		}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (m member) Clear(ctx context.Context, by serving.Caller) error {
	o, given := m.clears.issue(by), time.Now() // Polls spread it, even if it never gets its turn.
	done, err := m.takeTurn(ctx, by.Tenant)
	if err != nil {
		return err
	}
	defer done()
	o.Age = time.Since(given)
	late := m.give(ctx, order{Clear: &o}, orderTimeout, func(r report) bool {
		if r.Failure != nil {
			r.Failure.Message = "on the node " + r.Name + ": " + r.Failure.Message
			err = r.Failure
		}
		return true
	})
	if len(late) > 0 {
		return unavailable("clearing has not ended on %s", strings.Join(late, ", "))
	}
	return err
}

func (m member) Unpin(ctx context.Context, unpin serving.Unpin) (ended serving.Unpinned, err error) {
	done, err := m.takeTurn(ctx, unpin.Tenant)
	if err != nil {
		return ended, err
	}
	defer done()
	m.give(ctx, order{Unpin: &unpin}, 2*rollCall, func(r report) bool {
		ended.Pins += r.Unpinned.Pins
		ended.Tokens += r.Unpinned.Tokens
		return unpin.All || ended.Pins == 0
	})
	return ended, ctx.Err()
}
