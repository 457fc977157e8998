package cluster

import (
	"context"
	"maps"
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
	// maxNodes bounds the replies to an order that may be unread.
	maxNodes = 1 << 15
)

// order has one of its fields set.
type order struct {
	News   *news          `cbor:",omitempty"`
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
	if o.News != nil {
		n.hear(*o.News)
		return
	}
	r := report{Node: n.link.ID(), Name: n.name}
	reply(m, r)
	fresh := o.Clear != nil && n.clears.note(*o.Clear)
	go func() {
		switch {
		case fresh:
			if err := n.server.Clear(n.ctx, o.Clear.By, time.Now()); err != nil {
				r.Failure = n.server.Describe(err)
			}
		case o.Unpin != nil:
			r.Unpinned = n.server.Unpin(*o.Unpin)
		case o.Status:
			r.Status = new(n.ownStatus(n.ctx))
		}
		r.Done = true
		reply(m, r)
	}()
}

// give sends an order, and passes on each node's last report until take returns false. It returns the names of
// those that took the order and have not finished it in time.
func (n *Node) give(ctx context.Context, o order, timeout time.Duration, take func(report) (more bool)) []string {
	replies, stop := n.ask([]link.Subject{n.link.Subject(orderTopic, "")}, encode(o), maxNodes)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	working := map[string]string{} // names by id
	for called := time.After(rollCall); called != nil || len(working) > 0; {
		var r report
		select {
		case m := <-replies:
			if m.Undelivered {
				return nil
			} else if err := wire.Unmarshal(m.Data, &r); err != nil {
				continue
			}
		case <-called:
			called = nil
			continue
		case <-ctx.Done():
			return slices.Sorted(maps.Values(working))
		}
		working[r.Node] = r.Name
		if !r.Done {
			continue
		}
		delete(working, r.Node)
		if more := take(r); !more {
			break
		}
	}
	return nil
}

func (m member) Clear(ctx context.Context, by serving.Caller) (err error) {
	late := m.give(ctx, order{Clear: new(m.clears.issue(by))}, orderTimeout, func(r report) bool {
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
	m.give(ctx, order{Unpin: &unpin}, 2*rollCall, func(r report) bool {
		ended.Pins += r.Unpinned.Pins
		ended.Tokens += r.Unpinned.Tokens
		return unpin.All || ended.Pins == 0
	})
	return ended, ctx.Err()
}
