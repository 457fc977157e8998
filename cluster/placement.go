package cluster

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/quire/quire/internal/routing"
	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

const (
	// maxOutbids is how often a call may be handed back for a node's wait, before one must take it.
	maxOutbids = 3
	// maxBreaks is how many streams may break in a row, without a token, before a call stays on its own node or fails.
	maxBreaks = 5
	// retryPause lies between auctions that find no node.
	retryPause = 50 * time.Millisecond
	// kindPatience is how long an answer waits for a node with the bits that it began with, as when all are
	// reconnecting to another hub. Then it goes on with other bits.
	kindPatience = 500 * time.Millisecond
	// absentPatience is how long a new call waits for a model that has not been heard of lately.
	absentPatience = 2 * time.Second
	// resumePatience is how long a call that has been under way waits for any node.
	resumePatience = 30 * time.Second
)

var errHandedOver = errors.New("the node is leaving, and another can take the call")

// placement finds a node for a call, and another each time that one fails.
type placement struct {
	*route
	call    *call
	job     routing.Job
	context int                  // that a node needs to answer in full
	token   func(llm.Token) bool // takes a stream's tokens

	bids   []bid     // that are left of the last auction
	winner bid       // the node that has the call, or has had it last
	given  time.Time // when it got the call
	kind   string    // of the node that gave the last token

	progressed bool // the winner has given a token
	lastResort bool // the first bid is this node's own, and is unavailable

	outbids, breaks int
	auctioned       bool
	started         time.Time
	interrupted     time.Time        // when a node last lost the call, if one has
	refusal         *serving.Failure // the last one
}

// run returns the call's last result.
func (p *placement) run(ctx context.Context) (result, error) {
	p.call.Model, p.started = p.model, time.Now()
	for ctx.Err() == nil {
		if p.bids == nil {
			p.holdAuction(ctx)
		}
		offers := p.offers()
		if len(offers) == 0 {
			if err := p.wait(ctx); err != nil {
				return result{}, err
			}
			continue
		}
		last, err := p.try(ctx, offers)
		if settled := p.judge(ctx, last, err); settled && last.Failure != nil {
			return result{}, last.Failure.Err()
		} else if settled {
			return last, nil
		}
	}
	return result{}, ctx.Err()
}

// holdAuction gets new bids. A node that is leaving or unhealthy computes its own requests if no other will.
func (p *placement) holdAuction(ctx context.Context) {
	p.bids = p.node.auction(ctx, p.model, &p.job, p.kind)
	p.auctioned = true
	p.lastResort = p.own != nil && p.bids[0].Unavailable
}

// offers returns those of the nodes that may take the call now, the best first.
func (p *placement) offers() []routing.Offer {
	self := p.node.link.ID()
	bids := slices.Clone(p.bids)
	// keep makes the other nodes unavailable, which leaves their blocks to be pulled. Unless it must, it
	// does not if that would leave no node.
	keep := func(must bool, suits func(bid) bool) {
		if must || slices.ContainsFunc(bids, func(b bid) bool { return !b.Unavailable && suits(b) }) {
			for i := range bids {
				bids[i].Unavailable = bids[i].Unavailable || !suits(bids[i])
			}
		}
	}
	keep(p.own != nil, func(b bid) bool { return b.Context >= p.context })
	keep(true, func(b bid) bool { return p.breaks < maxBreaks || b.Node == self })
	if p.kind != "" {
		busy := slices.ContainsFunc(bids, func(b bid) bool { return b.Kind == p.kind && b.busy })
		keep(busy || time.Since(p.interrupted) < kindPatience, func(b bid) bool { return b.Kind == p.kind })
	}
	if p.call.Method == explainMethod { // It reports what a node holds, and pulls nothing.
		most := 0
		for _, b := range bids {
			most = max(most, b.Held)
		}
		keep(false, func(b bid) bool { return b.Held == most })
	}
	return rank(&p.job, bids)
}

// try gives the call to the first of some offers.
func (p *placement) try(ctx context.Context, offers []routing.Offer) (result, error) {
	o := offers[0]
	t := &terms{LongestWait: math.Inf(1), Source: o.Source, Reused: o.Reused}
	if p.call.Method != explainMethod {
		t.Prompt, t.Answers = p.job.Work(o.Reused)
	}
	if len(offers) > 1 && p.outbids < maxOutbids {
		t.LongestWait = o.LongestWait(offers[1])
	}
	p.call.Terms = t
	p.winner, p.given, p.progressed = *p.bidOf(o.Node), time.Now(), false

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l := listener{token: p.take, leaving: p.onLeaving(ctx, cancel)}
	last, err := p.callWinner(ctx, l)
	if err != nil && ctx.Err() != nil {
		return result{}, context.Cause(ctx)
	}
	return last, err
}

func (p *placement) bidOf(node string) *bid {
	return &p.bids[slices.IndexFunc(p.bids, func(b bid) bool { return b.Node == node })]
}

func (p *placement) callWinner(ctx context.Context, l listener) (result, error) {
	n := p.node
	if p.winner.Node != n.link.ID() {
		return n.callPeer(ctx, p.winner.Node, p.call, l)
	}
	last, err := p.own.execute(ctx, p.own.Own, p.call, l)
	if err != nil && ctx.Err() == nil {
		return result{Failure: n.server.Describe(err)}, nil
	}
	return last, err
}

// take notes that the winner makes progress, and passes its token on.
func (p *placement) take(token llm.Token) bool {
	if p.kind == "" {
		p.noteBegun()
	}
	p.kind, p.progressed = p.winner.Kind, true
	p.breaks, p.outbids = 0, 0
	p.job.Prompt++
	return p.token(token)
}

func (p *placement) noteBegun() {
	p.route.noteBegun(p.winner.Name)
	if p.winner.Node != p.node.link.ID() && p.call.Method != explainMethod {
		p.node.counters.forwarded.Add(1)
	}
}

// onLeaving returns the function that ends the winner's call if another node can go on with the same bits.
// Otherwise the winner goes on for as long as it lives.
func (p *placement) onLeaving(ctx context.Context, cancel context.CancelCauseFunc) func() {
	n, model, kind, needed := p.node, p.model, p.winner.Kind, p.context
	suits := func(b bid) bool { return !b.Unavailable && b.Kind == kind && b.Context >= needed }
	return func() {
		if slices.ContainsFunc(n.auction(ctx, model, &routing.Job{}, kind), suits) {
			cancel(errHandedOver)
		}
	}
}

// judge reports whether a try has settled the call. If not, it prepares the next.
func (p *placement) judge(ctx context.Context, last result, err error) (settled bool) {
	n := p.node
	switch f := last.Failure; {
	case err != nil && ctx.Err() != nil:
		return false
	case errors.Is(err, errHandedOver):
		n.counters.handedOver.Add(1)
	case err != nil && !p.auctioned: // The reader is no longer there.
		p.bids = nil
		return false
	case err != nil:
		p.breaks++
		n.counters.failovers.Add(1)
		n.logger.Warn("going on with a request on another node", "from", p.winner.Name, "error", err)
	case last.Outbid > 0:
		p.outbids++
		p.bidOf(p.winner.Node).Wait = last.Outbid
		return false
	case f != nil && (f.Status == http.StatusTooManyRequests || f.Status == http.StatusServiceUnavailable):
		p.refusal = f
		refused := p.bidOf(p.winner.Node)
		refused.Unavailable, refused.busy = true, f.Status == http.StatusTooManyRequests
		if !p.progressed {
			return false
		}
	case f != nil && p.own != nil && p.winner.Node != n.link.ID():
		// The other node may be at fault, or have lower limits. If the request is, this node will say so too.
		p.breaks = maxBreaks
	default:
		if p.kind == "" && p.call.Method >= explainMethod {
			p.noteBegun()
		}
		n.catalog.noteReader(p.model, p.winner)
		return true
	}
	p.bids, p.interrupted = nil, time.Now()
	return false
}

// wait prepares another try after all bidders have refused, or returns why there will be none.
func (p *placement) wait(ctx context.Context) error {
	if p.lastResort {
		p.lastResort, p.bids[0].Unavailable = false, false
		return nil
	}
	fresh := p.interrupted.IsZero() // No node has had the call yet, so refusing it loses no work.
	switch {
	case !p.auctioned:
		p.bids = nil
		return nil
	case fresh && p.refusal != nil,
		fresh && !p.node.catalog.has(p.model) && time.Since(p.started) > absentPatience,
		time.Since(cmp.Or(p.interrupted, p.started)) > resumePatience,
		p.breaks >= maxBreaks && p.own == nil:
		return cmp.Or(p.refusal, p.errNoNode())
	}
	p.bids = nil
	select {
	case <-time.After(retryPause):
	case <-ctx.Done():
	}
	return nil
}
