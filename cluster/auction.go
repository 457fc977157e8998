package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/quire/quire/cluster/internal/link"
	"github.com/quire/quire/internal/routing"
	"github.com/quire/quire/internal/serving"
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

// auction returns the bids for a job, one for each node. Its own comes first, if it has the model, and otherwise
// it also asks a node with just that card. If a kind is given, it also asks nodes of that kind.
func (n *Node) auction(ctx context.Context, card serving.Card, job *routing.Job, kind string) (bids []bid) {
	model, started := modelID(card), time.Now()
	own := n.model(model)
	subjects := slices.Repeat([]link.Subject{anyBidder(n.link, model)}, routing.RandomBidders)
	if own == nil {
		subjects = append(subjects, bidderWith(n.link, card))
	}
	if kind != "" {
		subjects = append(subjects, slices.Repeat([]link.Subject{bidderOfKind(n.link, model, kind)}, 2)...)
	}
	for _, key := range job.Asked() {
		subjects = append(subjects, holderOf(n.link, model, key))
	}
	replies := n.link.Ask(encode(tender{model, *job}), subjects...)
	defer replies.Close()
	n.counters.tenders.Add(int64(len(subjects)))
	if own != nil {
		bids = append(bids, own.bid(job))
	}

	for range subjects {
		m, ok := replies.Next(ctx, started.Add(patience(job, bids, kind)))
		if !ok {
			break
		}
		var b bid
		if m.Undelivered || wire.Unmarshal(m.Data, &b) != nil {
			continue
		}
		if !slices.ContainsFunc(bids, func(other bid) bool { return other.Node == b.Node }) {
			bids = append(bids, b)
		}
	}
	return bids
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
