package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/quire/quire/cluster/internal/link"
)

// A keeper that NATS does not know may be dead, or only frozen or between two hubs. So it is looked for again for
// a moment, and its responses count as lost only once it has been missed for a while.

const (
	recallPatience = time.Second
	lostAfter      = 30 * time.Second
	maxMissing     = 1024 // keepers
)

func (n *Node) inherit(keeper string, record []byte) error {
	n.link.Listen(n.link.Subject(heirTopic, keeper), oneOfMany)
	return n.server.Inherit(record, n.clears.last)
}

func (m member) Recall(ctx context.Context, keeper string, query []byte) ([]byte, error) {
	for started := time.Now(); ; time.Sleep(2 * retryPause) {
		last, err := m.recall(ctx, keeper, &call{Method: recallMethod, Data: query})
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err == nil && last.Failure != nil:
			return nil, last.Failure.Err()
		case err == nil:
			m.missing.Remove(keeper)
			return last.Data, nil
		case errors.Is(err, link.ErrGone) && m.missedFor(keeper) > lostAfter:
			return nil, nil
		case time.Since(started) > recallPatience:
			return nil, unavailable("the node that has stored the response cannot be reached: %v", err)
		}
	}
}

// missedFor notes that a keeper is gone, and returns since when.
func (n *Node) missedFor(keeper string) time.Duration {
	if since, known, _ := n.missing.PeekOrAdd(keeper, time.Now()); known {
		return time.Since(since)
	}
	return 0
}

// recall makes a call on a keeper, or on the node that has inherited from it.
func (n *Node) recall(ctx context.Context, keeper string, c *call) (result, error) {
	last, err := n.callPeer(ctx, keeper, c, listener{})
	if !errors.Is(err, link.ErrGone) {
		return last, err
	}
	replies := n.link.Ask(nil, n.link.Subject(heirTopic, keeper))
	defer replies.Close()
	heir, ok := replies.Next(ctx, time.Now().Add(2*recallPatience))
	if !ok {
		return last, errors.New("its heir does not answer")
	} else if heir.Undelivered {
		return last, err
	}
	return n.callPeer(ctx, string(heir.Data), c, listener{})
}
