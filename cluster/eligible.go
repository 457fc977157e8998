package cluster

import (
	"slices"
	"time"

	"github.com/quire/quire/internal/routing"
)

const (
	// A call stays on its own node, or fails, once maxBreaks streams have broken in a row without a token, or
	// maxFailures nodes have given errors. It may be what brings them down.
	maxBreaks   = 5
	maxFailures = 2
	// kindPatience is how long an answer waits for a node with the bits that it began with, as when all are
	// reconnecting to another hub. Then it goes on with other bits.
	kindPatience = 500 * time.Millisecond
)

// candidates are the bids for a call. One that is ruled out stays as unavailable, since its
// blocks can still be pulled.
type candidates []bid

// require rules out the bids that do not suit.
func (f candidates) require(suits func(bid) bool) {
	for i := range f {
		f[i].Unavailable = f[i].Unavailable || !suits(f[i])
	}
}

// prefer is require, unless that would leave no bid.
func (f candidates) prefer(suits func(bid) bool) {
	if slices.ContainsFunc(f, func(b bid) bool { return !b.Unavailable && suits(b) }) {
		f.require(suits)
	}
}

// offers returns those of the nodes that may take the call now, the best first.
func (p *placement) offers() []routing.Offer {
	offers := p.offersAmong(slices.Clone(p.bids))
	if len(offers) > 0 || p.own == nil || p.bids[0].busy || p.node.movingPins.Load() {
		return offers
	}
	// A node that is leaving or unhealthy computes its own requests if no other will.
	bids := slices.Clone(p.bids)
	bids[0].Unavailable = false
	return p.offersAmong(bids)
}

func (p *placement) offersAmong(bids candidates) []routing.Offer {
	bids.require(func(b bid) bool { return !slices.Contains(p.failed, b.Node) })
	if suspect := p.breaks >= maxBreaks || len(p.failed) >= maxFailures; suspect && !p.node.movingPins.Load() {
		bids.require(p.isOwn)
	}

	capable := func(b bid) bool { return b.Limits.cover(p.needs) }
	if p.own != nil || p.node.catalog.has(p.card) {
		bids.require(capable)
	} else { // The nodes whose limits the request was read by have gone.
		bids.prefer(capable)
	}

	sameKind := func(b bid) bool { return b.Kind == p.kind }
	worthWaiting := slices.ContainsFunc(bids, func(b bid) bool { return sameKind(b) && b.busy })
	if p.kind != "" && (worthWaiting || time.Since(p.interrupted) < kindPatience) {
		bids.require(sameKind)
	} else {
		bids.prefer(sameKind)
	}

	if p.call.Method == explainMethod { // It reports what a node holds, and pulls nothing.
		most := 0
		for _, b := range bids {
			most = max(most, b.Held)
		}
		bids.prefer(func(b bid) bool { return b.Held == most })
	}
	return rank(&p.job, bids)
}
