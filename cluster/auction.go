package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/quire/quire/cluster/internal/link"
	"github.com/quire/quire/internal/routing"
	"github.com/quire/quire/internal/wire"
)

// An auction ends when every question is answered, by a bid or by NATS for a subject that nobody listens to.
// A frozen node does neither. It is waited for as long as a better bid could be worth.
const (
	shortestPatience = 100 * time.Millisecond
	longestPatience  = 500 * time.Millisecond
)

// tender asks for bids.
type tender struct {
	Model string
	Job   routing.Job
}

func (n *Node) answerTender(m link.Message) {
	var t tender
	if err := wire.Unmarshal(m.Data, &t); err != nil {
		return
	}
	if model := n.model(t.Model); model != nil {
		reply(m, model.bid(&t.Job))
	}
}

// reply answers with a value of the protocol, which can always be encoded.
func reply(m link.Message, value any) { m.Reply(encode(value)) }

func encode(value any) []byte {
	data, _ := wire.Marshal(value)
	return data
}

// auction returns the bids for a job, one for each node and its own among them. If a kind is given, it also
// asks nodes of that kind.
func (n *Node) auction(ctx context.Context, model string, job *routing.Job, kind string) (bids []bid) {
	subjects := slices.Repeat([]link.Subject{anyBidder(n.link, model)}, routing.RandomBidders)
	if kind != "" {
		subjects = append(subjects, slices.Repeat([]link.Subject{bidderOfKind(n.link, model, kind)}, 2)...)
	}
	for _, key := range job.Asked() {
		subjects = append(subjects, holderOf(n.link, model, key))
	}
	replies, stop := n.ask(subjects, encode(tender{model, *job}), len(subjects))
	defer stop()
	n.counters.tenders.Add(int64(len(subjects)))
	if own := n.model(model); own != nil {
		bids = append(bids, own.bid(job))
	}

	started := time.Now()
	timer := time.NewTimer(longestPatience)
	defer timer.Stop()
	for range subjects {
		timer.Reset(patience(job, bids, kind) - time.Since(started))
		var b bid
		select {
		case m := <-replies:
			if m.Undelivered || wire.Unmarshal(m.Data, &b) != nil {
				continue
			}
		case <-timer.C:
			return bids
		case <-ctx.Done():
			return bids
		}
		if !slices.ContainsFunc(bids, func(other bid) bool { return other.Node == b.Node }) {
			bids = append(bids, b)
		}
	}
	return bids
}

// ask returns the replies to a question, of which it drops those beyond some that are unread.
func (n *Node) ask(subjects []link.Subject, question []byte, unread int) (_ <-chan link.Message, stop func()) {
	replies := make(chan link.Message, unread)
	return replies, n.link.Ask(subjects, question, func(m link.Message) {
		select {
		case replies <- m:
		default:
		}
	})
}

// patience returns how long an auction may take, given the bids so far and the kind that it prefers.
func patience(job *routing.Job, bids []bid, kind string) time.Duration {
	offers := slices.DeleteFunc(rank(job, bids), func(o routing.Offer) bool { return kind != "" && o.Kind != kind })
	if len(offers) == 0 {
		return longestPatience
	}
	quarter := time.Duration(offers[0].Seconds / 4 * float64(time.Second))
	return min(max(quarter, shortestPatience), longestPatience)
}

func rank(job *routing.Job, bids []bid) []routing.Offer {
	plain := make([]routing.Bid, len(bids))
	for i, b := range bids {
		plain[i] = b.Bid
	}
	return routing.Rank(job, plain)
}
